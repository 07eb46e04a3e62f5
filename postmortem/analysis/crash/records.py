"""Which entries of the kernel's and the scheduler's records are about this job. They cover other jobs too."""

import re
from dataclasses import dataclass

from postmortem.analysis.crash.clock import DAY
from postmortem.analysis.crash.kinds import is_kill
from postmortem.analysis.crash.story import Story
from postmortem.model.events import Event

_TRAINING_PROCESS = re.compile(r"python|^pt_|^ray::|torchrun|deepspeed|accelerate|train|\.py", re.IGNORECASE)
_BEFORE = 900.0
"""How long before a job's first complaint its cause may lie, besides the timeouts that the job states."""
_AFTER = 300.0


@dataclass(frozen=True, slots=True)
class Record:
    event: Event
    same_process: bool
    """Whether it names a pid of the job."""
    same_time: bool
    """Whether it is stamped with the time of the job's trouble. One that is stamped with another is no `Record`."""

    @property
    def is_tied(self) -> bool:
        return self.same_process or self.same_time


def records_of(story: Story) -> list[Record]:
    """The entries that may be about this job, the latest of each file first."""
    events = story.events
    pids = {event.who.pid for event in events} | {event.number("victim") for event in events}
    pids |= {process.who.pid for process in story.job.processes if process.samples or process.command}
    hosts = {event.who.host for event in events if event.who.pid} | {capture.host for capture in story.job.captures}
    jobs = {event.facts["job"] for event in events if "job" in event.facts} or _job_in_names(story)
    window = _window(story)
    siblings = _gaps_between([rank.process.who.pid for rank in story.job.ranks if rank.process.samples])
    siblings |= _gaps_between([event.who.pid for event in story.of("sigterm")]) if story.of("relay") else set()
    short_hosts = {(host or "").partition(".")[0] for host in hosts}
    found = []
    for event in reversed(story.records):
        when = story.clock.when(event) if event.stamped else None
        # A container's name differs from its host's by right, so that one name alone proves nothing.
        host = (event.who.host or "").partition(".")[0]
        elsewhere = bool(host) and len(hosts) > 1 and None not in hosts and host not in short_hosts
        same_process = (
            event.who.pid is not None and (event.who.pid in pids or event.who.pid in siblings) and not elsewhere
        )
        slack = DAY if same_process and story.started is None else 0.0
        if when is not None and window and not window[0] - slack <= when <= window[1] + slack:
            continue
        foreign = "name" in event.facts and not _TRAINING_PROCESS.search(event.facts["name"])
        if (foreign and not same_process) or (jobs and "job" in event.facts and event.facts["job"] not in jobs):
            continue
        found.append(Record(event, same_process, (when is not None and window is not None) or "during" in event.facts))
    return found


def _gaps_between(pids: list[int | None]) -> set[int]:
    """The pids that a launcher, which starts its ranks one after the other, gave to a rank that is no longer there."""
    known = {pid for pid in pids if pid is not None}
    if len(known) < 2 or max(known) - min(known) > len(known):
        return set()
    return set(range(min(known) - 1, max(known) + 2)) - known


def _job_in_names(story: Story) -> set[str]:
    names = {event.source.file for event in story.events}
    return {found[1] for name in names if (found := re.search(r"slurm-(\d+)[^/]*$", name))}


def _window(story: Story) -> tuple[float, float] | None:
    """When the cause of the job's trouble can have been."""
    if story.started is not None:
        return story.started, float("inf")
    telling = story.trouble or story.of("step")[-1:]
    times = [(when, event) for event in telling if (when := story.clock.when(event)) is not None]
    if not times:
        return None
    waited = max((event.number("millis") or 0 for event in story.trouble), default=0) / 1000
    # With no stamp of its own, the trouble may be any time after the last stamp above it.
    exact = bool(story.trouble) and any(event.stamped for _, event in times)
    end = max(when for when, _ in times) + (_AFTER if exact else DAY)
    return min(when for when, _ in times) - waited - _BEFORE, end


def memory_kills(story: Story, records: list[Record], failures: list[Event]) -> list[Event]:
    """The kills for memory that ended this job. `failures` are those that it reports itself."""
    kills = [record for record in records if record.event.kind == "host-oom"]
    killed = [event for event in failures if is_kill(event)]
    if ours := [record.event for record in kills if record.same_process]:
        return sorted(ours, key=lambda event: ("constraint=" in event.text, event.source.line or 0))
    if failures and not killed:
        return []
    known_pids = any(event.who.pid or "victim" in event.facts for event in killed)
    ended = bool(killed or story.of("lost-peer", "relay", "exit", "sigterm"))
    alone = not story.trouble and not any(process.samples for process in story.job.processes)
    gone = any(rank.process.status == "gone" for rank in story.job.ranks)
    in_kernel = any(event.kind == "host-oom" and event.who.pid for event in story.records)
    in_cgroup = {event.who for event in story.records if event.topic == "cgroup-oom"}
    crashes = [record.event for record in records if record.event.kind == "signal"]
    for record in kills:
        event = record.event
        if not killed and any(story.clock.precedes(event, crash) for crash in crashes[:20]):
            continue  # Of two deaths that may be the job's, the later one is.
        if event.topic == "oom-counter":
            fits = (record.same_time and (ended or gone)) or (bool(killed) and not in_kernel)
        elif event.who.pid is None or record.same_time:
            fits = bool(story.trouble) or alone or gone
        else:
            # In a container the job knows its processes by other pids than the kernel does.
            in_container = event.who in in_cgroup
            fits = alone or (ended and (in_container or not known_pids))
        if fits:
            return (
                [other.event for other in reversed(kills) if "pod" in other.event.facts]
                if "pod" in event.facts
                else [event]
            )
    return []


def device_faults(story: Story, records: list[Record], failures: list[Event]) -> list[Event]:
    """The faults of hardware that account for the job's trouble."""
    faults = [record for record in records if record.event.kind == "device-fault"]
    on_device = all(event.topic in ("cuda-error", "nccl-error") or event.signal == "SIGABRT" for event in failures)
    looked = any(process.samples and not process.fatal_signal for process in story.job.processes)
    fitting = [
        record.event
        for record in faults
        if record.same_process or (on_device and (record.same_time or bool(failures) or not looked))
    ]
    return sorted(fitting, key=lambda event: "reason" in event.facts)[::-1]


def tied(records: list[Record], kind: str, *, same_process: bool = False) -> list[Event]:
    return [r.event for r in records if r.event.kind == kind and (r.same_process if same_process else r.is_tied)]
