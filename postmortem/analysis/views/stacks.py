"""Merges the threads that have the same stack, across processes and hosts."""

from collections import defaultdict

from msgspec import Struct, field

from postmortem.activity.classify import idle_loop_in, is_background, is_idle_native
from postmortem.activity.frames import Stack
from postmortem.activity.ownership import user_indexes
from postmortem.analysis.facts.index import Facts
from postmortem.analysis.views.ranks import shown
from postmortem.model.diagnosis import Blame, StackGroup
from postmortem.model.facts import Actor, Doing
from postmortem.model.job import Job, Process
from postmortem.model.stacks import StackKind, Thread

_MOST_NAMES = 6


class _Tally(Struct):
    count: int = 0
    actors: dict[Actor, None] = field(default_factory=dict)
    names: dict[str, None] = field(default_factory=dict)
    at_work: bool = False
    """Whether it is the stack of some rank's working thread."""
    of_launchers: bool = True


_Tallies = dict[tuple[StackKind, Stack, bool], _Tally]
"""The last part of the key is whether they are asyncio's tasks."""


def stack_groups(job: Job, facts: Facts, blame: dict[Actor, Blame]) -> tuple[StackGroup, ...]:
    in_process: dict[Process, list[Doing]] = defaultdict(list)
    for actor in facts.ranks:
        if actor.rank and actor.rank.process.samples:
            in_process[actor.rank.process].append(facts.doing(actor))
    others: dict[tuple[str | None, int | None], list[Doing]] = defaultdict(list)
    for doing in facts.others:
        others[doing.actor.ids.host_and_pid].append(doing)
    tallies: _Tallies = defaultdict(_Tally)
    for process in job.processes:
        if not (process.samples and (threads := _latest_threads(process))):
            continue
        own = others.get(process.who.host_and_pid, [])
        owners = {doing.actor.process for doing in (*in_process[process], *own)}
        at_work = [doing for doing in own if doing.actor.is_driver or doing.actor.is_call or doing.actor in blame]
        at_work = [*in_process[process], *(doing for doing in at_work if not doing.is_idle)]
        sole_owner = owners.pop() if len(owners) == 1 else None
        _count_threads(threads, process.role in ("launcher", "helper"), at_work, sole_owner, tallies)

    def telling(item: tuple[StackGroup, _Tally]) -> tuple[bool, bool, bool, bool, int]:
        group, tally = item
        is_guilty = tally.at_work and "culprit" in map(blame.get, tally.actors)
        return group.idle, group.kind != "python", not tally.at_work, not is_guilty, -group.count

    groups = [(_group(*key, tally), tally) for key, tally in tallies.items()]
    return tuple(group for group, _ in sorted(groups, key=telling))


def _identity(thread: Thread) -> int:
    return thread.tid or thread.pthread or id(thread)


def _count_threads(
    threads: list[tuple[Thread, bool]],
    is_launcher: bool,
    at_work: list[Doing],
    sole_owner: Actor | None,
    tallies: _Tallies,
) -> None:
    workers = {
        _identity(thread): doing.actor.process for doing in at_work for thread in (doing.python, doing.native) if thread
    }
    for thread, is_task in threads:
        tally = tallies[thread.kind, thread.frames, is_task]
        tally.count += 1
        tally.of_launchers &= is_launcher
        worker = workers.get(_identity(thread))
        tally.at_work |= worker is not None
        if owner := worker or sole_owner:
            tally.actors[owner] = None
        if thread.name and len(tally.names) < _MOST_NAMES:
            tally.names[thread.name] = None


def _latest_threads(process: Process) -> list[tuple[Thread, bool]]:
    """With whether each is a task."""
    threads = [(thread, False) for thread in (*process.python_threads, *process.native_threads)]
    if waits := process.samples[-1].waits:
        threads += [(task.thread, True) for task in waits.tasks.values() if task.thread.frames]
    return threads


def _group(kind: StackKind, stack: Stack, of_tasks: bool, tally: _Tally) -> StackGroup:
    if of_tasks:
        is_idle = not user_indexes(stack)
    else:
        is_idle = is_background(stack) or bool(idle_loop_in(stack)) if kind == "python" else is_idle_native(stack)
    return StackGroup(
        kind,
        tally.count,
        tuple(sorted([actor.number for actor in tally.actors if actor.number is not None])),
        tuple([actor.id for actor in tally.actors]),
        shown(stack),
        not tally.at_work and (tally.of_launchers or is_idle),
        tuple(tally.names),
        of_tasks,
    )
