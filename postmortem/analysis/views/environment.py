"""The environment of each host, the source around a line, and the gaps."""

from functools import lru_cache

from postmortem.activity.frames import Frame
from postmortem.analysis.facts.index import Facts
from postmortem.analysis.facts.stacks.threads import current_samples
from postmortem.model.common import Gap
from postmortem.model.job import Job
from postmortem.wording.english import sentence
from postmortem.wording.names import name_actors

_LINES_AROUND = 4
# These differ from rank to rank by right.
_PER_RANK = ("RANK", "PROCID", "LOCALID", "NODEID", "TASK_ID", "WORKER_ID", "PROCESS_ID", "PROCESS_PORT", "VISIBLE")
_MOST_COMMANDS = 4
_OURS = "POSTMORTEM_"


def environment(job: Job) -> dict[str, dict[str, str]]:
    hosts: dict[str, dict[str, str]] = {}
    for process in job.processes:
        host = process.who.host or "unknown host"
        if (
            process.role in ("rank", "driver", "actor")
            and host not in hosts
            and (process.versions or process.environment)
        ):
            variables = {name: process.environment[name] for name in _shown_among(tuple(process.environment))}
            hosts[host] = {**process.versions, **variables}
    for facts in job.hosts:
        hosts[facts.host] = {**facts.facts, **hosts.get(facts.host, {})}
    return hosts


@lru_cache(maxsize=64)
def _shown_among(variables: tuple[str, ...]) -> list[str]:
    return sorted(filter(_is_shown, variables))


def _is_shown(variable: str) -> bool:
    return not variable.startswith(_OURS) and not any(part in variable for part in _PER_RANK)


def named_hosts(job: Job) -> tuple[str, ...]:
    names = {process.who.host for process in job.processes} | {event.who.host for event in job.events}
    names.update(name for capture in job.captures for name in (capture.host, capture.address))
    names.update(name for event in (*job.earlier_events, *job.events) for name in event.named_hosts)
    return tuple(sorted(filter(None, names)))


def code_around(job: Job, frame: Frame | None) -> dict[int, str]:
    if frame is None or frame.line is None:
        return {}
    lines = job.code.get(frame.file or "", {})
    numbers = range(frame.line - _LINES_AROUND, frame.line + _LINES_AROUND + 1)
    return {number: lines[number] for number in numbers if number in lines} if frame.line in lines else {}


def gaps(job: Job, facts: Facts) -> tuple[Gap, ...]:
    found = list(job.gaps)
    unseen = [actor for actor in facts.unseen if actor.rank]
    if unseen and any(rank.process.samples for rank in job.ranks):
        found.append(
            Gap(
                sentence(name_actors(unseen, facts.job.runtime.noun)),
                "The input has no stack and no progress record of them.",
                "Run `postmortem collect --pid-all` on their hosts too, into the same folder.",
            )
        )
    return tuple(dict.fromkeys(found))


def captured(job: Job) -> tuple[float, float] | None:
    """By each process's last capture."""
    last = (current_samples(process.samples) for process in job.processes if process.samples)
    times = [sample.time for samples in last for sample in (samples[0], samples[-1]) if sample.time]
    times = times or [capture.started for capture in job.captures if capture.started]
    return (min(times), max(times)) if times else None


def commands(job: Job) -> tuple[str, ...]:
    by_role = ([each.command for each in job.processes if each.role == role] for role in ("launcher", "driver", "rank"))
    return tuple(dict.fromkeys(filter(None, next(filter(any, by_role), []))))[:_MOST_COMMANDS]
