"""What `run` and the torch_xla recorder add to the verdict on the stacks, and what they tell where there are none."""

from dataclasses import replace

from postmortem.analysis.recordings import Core, cores_of
from postmortem.analysis.rules import recorded_cores as rules
from postmortem.analysis.scene import Ruling, Scene
from postmortem.analysis.wording import duration
from postmortem.model.diagnosis import Claim
from postmortem.model.recorded import Run

_FAILURES = ("exception", "signal", "host-oom", "device-oom", "device-fault")


def refine(scene: Scene, ruling: Ruling) -> Ruling:
    """Sharpens or replaces the ruling on the stacks. It never moves the blame on weaker evidence."""
    runs = list({run.id: run for run in sorted(scene.job.runs, key=lambda run: run.written)}.values())
    stalled = [run for run in runs if run.stalled]
    if runs and not stalled and not _was_collected_too(scene) and ruling.outcome != "crash":
        ruling = _as_it_ran(scene, runs, ruling)
    elif stalled and ruling.outcome in ("hang", "unknown"):
        longest = max(stalled, key=lambda run: run.still_seconds)
        text = f"On {longest.host} the job had made no progress for {duration(longest.still_seconds)}."
        topics = ["watched-hang" if topic == "undetermined" else topic for topic in ruling.topics]
        ruling = replace(ruling, outcome="hang", claims=[*ruling.claims, Claim(text, longest.source)], topics=topics)
    cores = cores_of(scene)
    return _by_rings(scene, cores, ruling) if cores else ruling


def _was_collected_too(scene: Scene) -> bool:
    """Whether someone has captured the job by hand, with samples enough to judge by."""
    ours = {run.source.file.rpartition("/")[0] for run in scene.job.runs}
    return any(
        capture.processes and capture.source.file.rpartition("/")[0] not in ours for capture in scene.job.captures
    )


def _has_failed(scene: Scene) -> bool:
    return any(event.kind in _FAILURES and event.witness != "host" for event in scene.job.events)


def _as_it_ran(scene: Scene, runs: list[Run], ruling: Ruling) -> Ruling:
    """A look at a job that advances catches some rank behind its peers, and shows no hang. The logs tell its end."""
    ranks = {(rank.process.who.host, rank.process.who.pid) for rank in scene.job.ranks}
    exits = [e for e in scene.job.events if e.kind == "exit" and e.stamped and (e.who.host, e.who.pid) in ranks]
    failed = any(e.signal or e.status for e in exits) or any(process.fatal_signal for process in scene.job.processes)
    is_known = all(run.exit_status == 0 for run in runs) or (bool(exits) and not any(run.exit_status for run in runs))
    if all(run.ended and not run.signal for run in runs) and is_known and not failed:
        claims = [
            Claim(f"On {run.host} it ran for {duration(run.written - run.started)}.", run.source) for run in runs[:1]
        ]
        return Ruling("healthy", "none", "high", "The job ran to its end.", claims=claims, topics=["ran-to-its-end"])
    last = runs[-1]
    if any(run.ended or run.signal for run in runs):
        summary = "The job was advancing until it ended, and nothing in the input says why it did."
    else:
        summary = (
            "The job was advancing when its record was last written. It still runs, or was killed with its watcher."
        )
    claims = [
        Claim(f"On {last.host} it had run for {duration(last.written - last.started)} with no stall.", last.source)
    ]
    return Ruling("unknown", "undetermined", "low", summary, claims=claims, topics=["record-ends"])


def _by_rings(scene: Scene, cores: list[Core], ruling: Ruling) -> Ruling:
    if raised := rules.hidden_exception(scene, cores):
        return _merged(ruling, raised, is_proof=True)
    # A ring alone shows a process that is gone, or was not looked at, as one that has left early.
    seen_stuck = ruling.outcome == "hang" and any(
        core.subject.look.frames and core.subject.activity.state != "gone" for core in cores
    )
    if ruling.outcome == "hang" and not seen_stuck:
        ruling = Ruling(
            "unknown", "undetermined", "low", "The rings show no core waiting for another.", topics=["record-ends"]
        )
    if ruling.outcome in ("hang", "unknown"):
        stuck = seen_stuck or rules.have_stood_still(cores)
        if parted := rules.recorded_divergence(scene, cores, stuck):
            return _merged(ruling, parted, is_proof=parted.confidence == "high")
        if stuck and (found := rules.core_behind(scene, cores) or rules.lone_compile(scene, cores)):
            return _merged(ruling, found, is_proof=False, keep_wording=seen_stuck)
        if stuck:
            ruling = ruling if seen_stuck else rules.all_waiting(scene, cores)
            return replace(ruling, claims=[*ruling.claims, *rules.last_entries(scene, cores)])
    if ruling.outcome != "crash" and not _has_failed(scene) and (compiling := rules.recompiling(scene, cores)):
        return compiling
    return (
        replace(ruling, claims=[*ruling.claims, *rules.last_entries(scene, cores)])
        if ruling.outcome == "unknown"
        else ruling
    )


def _merged(ruling: Ruling, recorded: Ruling, is_proof: bool, keep_wording: bool = False) -> Ruling:
    """Where both blame the same cores, each adds to the other. Where they differ, the rings win only with a proof."""
    agree = set(recorded.culprits) == set(ruling.culprits)
    if ruling.culprits and (not recorded.culprits or (not agree and not is_proof) or (agree and keep_wording)):
        return replace(ruling, claims=[*ruling.claims, *recorded.claims])
    if not (agree and ruling.culprits):
        return recorded
    if ruling.cause == "early-exit" and recorded.cause == "mismatched-collective":
        return replace(ruling, claims=[*recorded.claims, *ruling.claims])  # the source shows that it has left the loop
    confidence = "high" if "high" in (ruling.confidence, recorded.confidence) else recorded.confidence
    topics = ruling.topics if ruling.cause == recorded.cause and not recorded.topics else recorded.topics
    return replace(recorded, confidence=confidence, claims=[*recorded.claims, *ruling.claims], topics=topics)
