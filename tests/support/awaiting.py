"""The jobs whose waits are for results, on Ray and on asyncio: how each is run, and the verdict that it should get."""

from dataclasses import dataclass

from tests.support import ray_cluster
from tests.support.launch import LOG, PATIENCE, await_stillness
from tests.support.polling import wait_for
from tests.support.scenario import JOBS


@dataclass(frozen=True)
class Answer:
    verdict: str
    """Its outcome and cause."""
    named: tuple[str, ...] = ()
    """The culprits, by their names in `actors`, or as `rank N`. A program with no rank is `rank None`."""
    says: tuple[str, ...] = ()
    """What the summary must hold."""


ITSELF = ("rank None",)
HEALTHY = Answer("healthy none")
ON_RAY = {
    "cycle": Answer(
        "hang wait-cycle",
        ("actor Learner.step", "actor Sampler.sample"),
        ("driver waits for actor Learner.step, which waits for actor Sampler.sample, which waits for actor Learner",),
    ),
    "stuck_reward": Answer("hang io-stall", ("actor Reward.score",), ("driver waits for actor Trainer.fit",)),
    "stuck_task": Answer("hang stuck-task", ("task preprocess",)),
    "awaits": Answer("hang stuck-task", ("actor Tool.call",), ("actor Agent.rollout", "task turn()")),
    "dead_filler": Answer("hang data-stall", ("actor Buffer.take",), ("KeyError: prompt",)),
    "placement": Answer("hang unschedulable", says=("'GPU': 1.0", "} * 2 (PACK)", "4 CPU", "0 GPU")),
    "no_free_cpu": Answer("hang unschedulable", says=("{'CPU': 1.0}", "2 CPU (2 taken)")),
    "healthy": HEALTHY,
    "healthy_long_call": HEALTHY,
    "train sleeps": Answer("hang missed-collective", ("rank 1",), ("driver waits for actor TrainController",)),
    "train loader": Answer("hang data-stall", ("rank 1",), ("loader worker", "driver waits for")),
    "train reports": Answer("hang mismatched-collective", ("rank 0",), ("ray.train.report",)),
    "train none": HEALTHY,
    "ranks buffer": Answer("hang lock-deadlock", ("actor Buffer.sample",), ("keeps rank 1 from all_reduce #2",)),
    "ranks in_turn": Answer("hang missed-collective", ("rank 1",), ("no call to run",)),
    "ranks rollout": HEALTHY,
}
"""By a script of tests/jobs/ray_jobs, and its argument."""
ON_ASYNCIO = {
    "dead_task": Answer("hang data-stall", ITSELF, ("ValueError: bad batch", "consumer")),
    "dropped_task": Answer("hang data-stall", ITSELF, ("ValueError: bad batch",)),
    "retrieved": Answer("hang data-stall", ITSELF, ("empty queue",)),
    "unset_event": Answer("hang stuck-task", ITSELF, ("40 of task collect()", "event")),
    "lock_order": Answer("hang lock-deadlock", ITSELF, ("task ab", "task ba", "again")),
    "silent_server": Answer("hang io-stall", ITSELF, ("2 of task ask()",)),
    "in_a_thread": Answer("hang stuck-task", ITSELF, ("sleeping",)),
    "blocked_loop": Answer("hang stuck-task", ITSELF, ("event loop",)),
    "in_a_group": Answer("hang stuck-task", ITSELF, ("awaiting a future",)),
    "healthy": HEALTHY,
}
"""By a coroutine of tests/jobs/asyncio_jobs/stuck.py."""


def ray_dump(sandbox, name, runtime="ray", options=()):
    ray_cluster.start_job(sandbox, *name.split(), runtime=runtime)
    if "unschedulable" in ON_RAY[name].verdict:
        ray_cluster.await_pending_demand(sandbox)
    sandbox.postmortem("collect", "--pid-all", *options, cwd="/srv/run", check=True)
    return sandbox.folder / "dumps"


def asyncio_dump(sandbox, name, runtime, *options):
    command = [sandbox.python(runtime), "/srv/train/asyncio_jobs/stuck.py", name, *options]
    job = sandbox.start(command, log=LOG, cwd="/srv/run")
    wait_for((sandbox.folder / "ready").exists, job.output, timeout=PATIENCE)
    await_stillness(sandbox)
    sandbox.postmortem("collect", "--pid", job.pid, "--native", "none", cwd="/srv/run", check=True)
    return sandbox.folder / "dumps"


def expected(name):
    """The right answer on Ray, in the form that a scenario gives it."""
    answer = ON_RAY[name]
    outcome, cause = answer.verdict.split()
    culprits = [int(each.removeprefix("rank ")) for each in answer.named if each.startswith("rank ")]
    verdict = {"outcome": outcome, "cause": cause, "also_acceptable": [], "culprits": culprits}
    return {**verdict, "location": None, "mentions": list(answer.says)}


def marked_line(name):
    """The line that is marked `BUG`, with this job's name where a script has several."""
    script, _, fault = name.partition(" ") if name in ON_RAY and name != "healthy" else ("", "", name)
    path = JOBS / "ray_jobs" / f"{script}.py" if script else JOBS / "asyncio_jobs" / "stuck.py"
    marks = (line.partition("# BUG")[1:] for line in path.read_text().splitlines())
    return next((n for n, (mark, names) in enumerate(marks, 1) if mark and fault in (*names.split(), "")), None)


def mistakes(report, name, answer):
    """In words, each way in which a report departs from the right answer."""
    verdict, found = report["verdict"], []
    names = {rank["id"]: f"rank {rank['rank']}" for rank in report["ranks"]}
    names |= {actor["id"]: actor["name"] for actor in report["actors"]}
    if f"{verdict['outcome']} {verdict['cause']}" != answer.verdict:
        found.append("says {outcome} {cause}".format_map(verdict))
    if (named := sorted(names[each] for each in verdict["culprit_ids"])) != sorted(answer.named):
        found.append(f"blames {named}")
    if verdict["suspect_ids"]:
        found.append(f"suspects {[names[each] for each in verdict['suspect_ids']]}")
    lines = [place["line"] for place in (verdict["location"], verdict["parting"]) if place]
    if answer is not HEALTHY and marked_line(name) not in lines:
        found.append(f"points to {lines}, not to line {marked_line(name)}")
    return found + [f"does not say {words}" for words in answer.says if words not in verdict["summary"]]
