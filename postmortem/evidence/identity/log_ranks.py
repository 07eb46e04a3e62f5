"""Works out whom each event of a log is about. A number becomes a global rank only where the input shows that it is."""

import re
from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable
from pathlib import PurePosixPath

from msgspec.structs import replace

from postmortem.evidence.identity.index import IdentityIndex
from postmortem.evidence.uncaptured import ProcessTable, rank_in_name
from postmortem.knowledge.torch import DEFAULT_GROUP, DEFAULT_GROUP_DESCRIPTION
from postmortem.model.common import Identity, ProcessIds, Source, agree, merged
from postmortem.model.events import (
    Event,
    Member,
    Wait,
)
from postmortem.model.job import Process
from postmortem.model.reports import (
    Reporter,
)

_TORCHRUN_FOLDER = re.compile(r"(?:^|/)attempt_\d+/(\d{1,4})/[^/]+$")
_SPAWNERS = ("multiprocessing/spawn.py", "futures/process.py", "/pjrt.py", "distributed/run.py")
_IN_THE_RANKS_OUTPUT = (Reporter.SELF, Reporter.SHELL)
_MOST_LOCAL_RANKS = 16
_MOST_GAPS = 16
"""For each rank that a log mentions."""


class LogRanks:
    """The events of a job, and all that they and the other evidence say about who is who."""

    def __init__(self, events: list[Event], identities: list[Identity], captured: list[Process], files: list[str]):
        self._identities, self._captured = identities, captured
        events = _by_task(_by_group_rank([*events, *_presences(files)]))
        events = _per_file(events, _within_file)
        events = _by_sole_writer(events)
        if any(event.who.local_rank is not None for event in events) and _is_on_one_host(events):
            events = [_with(event, rank=event.who.local_rank) for event in events]
        self._events = events
        self.index = IdentityIndex()
        stated = (event.who for event in events if not event.reporter.is_host and _ties_numbers(event.who))
        for who in (*(process.who for process in captured), *(identity.who for identity in identities), *stated):
            self.index.learn(who)

    def events(self) -> list[Event]:
        return _completed(self._events, self.index)

    def add_ranks(self, table: ProcessTable, events: list[Event]) -> None:
        """Make a process of each rank that is mentioned."""
        if self._captured and not any(process.who.rank is not None for process in self._captured[:64]):
            return  # The captured ranks have no number as processes, so that a log's rank could be any of them.
        for identity in self._identities:
            if identity.who.rank is not None:
                table.process(identity.who, identity.source, identity.origin)
        known = {process.who.rank for process in table.processes}
        # The latest mention first: an earlier attempt gave the same rank another pid.
        for event in sorted(events, key=lambda event: event.who.pid is not None)[::-1]:
            for who in (event.who, *map(_only_rank, _missing(event))):
                if who.rank is not None and who.rank not in known:
                    known.add(who.rank)
                    table.process(who, event.source, "the log")
        numbers = known - {None}
        if events and len(numbers) > 1 and not any(process.samples for process in table.processes):
            highest = max(rank or 0 for rank in numbers)
            for rank in set(range(highest if highest < _MOST_GAPS * len(numbers) else 0)) - numbers:
                table.process(ProcessIds(rank=rank), events[0].source, "a gap between the ranks in the log")
        versions = dict(pair for event in events if isinstance(event, Member) for pair in event.versions)
        for process in table.processes if versions and not self._captured else ():
            process.versions = {**versions, **process.versions}

    def sizes(self, events: list[Event]) -> list[int]:
        """Each statement of the job's size that its ranks do not refute."""
        highest = max((event.who.rank or 0 for event in events), default=0)
        stated = [size for event in events if (size := _size_in(event)) and size > highest]
        return [identity.world_size for identity in self._identities if identity.world_size] or stated


def _size_in(event: Event) -> int | None:
    nodes, local_size = event.placement.nodes, event.placement.local_size
    expected = event.expected if isinstance(event, Wait) else None
    return event.placement.world or expected or (nodes and local_size and nodes * local_size)


def _only_rank(rank: int) -> ProcessIds:
    return ProcessIds(rank=rank)


def _missing(event: Event) -> tuple[int, ...]:
    return event.missing if isinstance(event, Wait) else ()


def _about(event: Event, who: ProcessIds) -> Event:
    return event if who == event.who else replace(event, who=who)


def _completed(events: list[Event], index: IdentityIndex) -> list[Event]:
    return events if index.is_empty else [_about(event, index.complete(event.who)) for event in events]


def _with(event: Event, rank: int | None) -> Event:
    return event if rank is None or event.who.rank is not None else replace(event, who=replace(event.who, rank=rank))


def _ties_numbers(who: ProcessIds) -> bool:
    return (who.host, who.pid, who.rank, who.local_rank).count(None) < 3


def _presences(files: Iterable[str]) -> list[Event]:
    """That we have a rank's own file matters even where nothing in it does."""
    return [
        Member(ProcessIds(rank=rank), Source(file), "")
        for file in files
        if file.endswith((".log", ".out", ".err")) and (rank := rank_in_name(file)) is not None
    ]


def _group_size(event: Event) -> int | None:
    peers = event.placement.group_peers
    return event.placement.group_size or (peers and peers + 1)


def _is_default(group: str) -> bool:
    return group == DEFAULT_GROUP or DEFAULT_GROUP_DESCRIPTION in group


def _by_group_rank(events: list[Event]) -> list[Event]:
    """A rank in a group is global if that is the default group, or if nothing shows that there are others."""
    placed = [event for event in events if event.placement.group_rank is not None]
    largest = max((_group_size(event) or 0 for event in placed), default=0)
    waits = [event for event in placed if _group_size(event) is None]
    members = [event for event in placed if _group_size(event) == largest]
    trusted = {
        False: _may_be_of_one_group(waits) and _numbers_agree(waits),
        True: _numbers_agree(members) and largest > max((event.who.rank or 0 for event in events), default=0),
    }

    def numbered(event: Event) -> Event:
        size = _group_size(event)
        if event.placement.group_rank is None or size not in (None, largest):
            return event
        if not (trusted[size is not None] or _is_default(event.placement.group or "")):
            return replace(event, missing=()) if isinstance(event, Wait) else event
        placement = replace(event.placement, is_global=True, world=size or event.placement.world)
        return replace(_with(event, placement.group_rank), placement=placement)

    return list(map(numbered, events))


def _may_be_of_one_group(waits: list[Event]) -> bool:
    """Beside the default group's, another group's numbers are global only if the writer's own rank shows that."""
    labels = {event.placement.group for event in waits if event.placement.group}
    others = {label for label in labels if not _is_default(label)}
    if len(others) == 1 and others != labels:
        return all(event.who.rank is not None for event in waits if event.placement.group in others)
    return len(others) <= 1


def _numbers_agree(events: list[Event]) -> bool:
    """Whether each rank in a group stands for one process, and for the global rank where that is known."""
    holders: dict[int | None, ProcessIds] = {}
    for event in events:
        number = event.placement.group_rank
        who = replace(event.who, pid=None) if isinstance(event, Member) and event.who.host is None else event.who
        if event.who.rank not in (None, number) or not agree(holders.setdefault(number, who), who):
            return False
    return True


def _by_task(events: list[Event]) -> list[Event]:
    """A Slurm task or an MPI rank is a rank, unless it is a launcher of several."""
    tasked = [event for event in events if event.who.task is not None]
    if not any(event.who.task for event in tasked):
        return events
    launches = any(
        event.reporter.is_agent
        or event.who.local_rank is not None
        or any((frame.file or "").endswith(_SPAWNERS) for frame in event.frames[-12:])
        for event in events
    )
    if launches or any(event.who.rank not in (None, event.who.task) for event in tasked):
        return events
    return [_with(event, event.who.task) for event in events]


def _per_file(events: list[Event], change: Callable[[str, list[Event]], list[Event]]) -> list[Event]:
    files: dict[str, list[Event]] = defaultdict(list)
    for event in events:
        files[event.source.file].append(event)
    return [event for name, of_file in files.items() for event in change(name, of_file)]


def _within_file(name: str, events: list[Event]) -> list[Event]:
    """Pids and local ranks repeat from host to host, so that each file's own statements about them come first."""
    named, folder = rank_in_name(name), _TORCHRUN_FOLDER.search(name)
    if named is not None and all(event.who.rank in (None, named) and not event.reporter.is_agent for event in events):
        events = [_with(event, named) if event.reporter in _IN_THE_RANKS_OUTPUT else event for event in events]
    elif folder:
        events = [_about(event, merged(event.who, ProcessIds(local_rank=int(folder[1])))) for event in events]
    index = IdentityIndex()
    for who in {event.who for event in events if not event.reporter.is_host and _ties_numbers(event.who)}:
        index.learn(who)
    return _by_first_rank(_completed(events, index))


def _by_first_rank(events: list[Event]) -> list[Event]:
    """Where one of a launcher's children is known by both its numbers, so are the others."""

    def launcher(who: ProcessIds) -> Hashable:
        return who.task, who.host if several_hosts else None

    if all(event.who.local_rank is None for event in events):
        return events
    several_hosts = len({event.who.host for event in events} - {None}) > 1
    firsts: dict[Hashable, set[int]] = defaultdict(set)
    ranks: dict[Hashable, set[int]] = defaultdict(set)
    writers: dict[Hashable, set[int | None]] = defaultdict(set)
    for event in events:
        who, local_size = event.who, event.placement.local_size
        if who.rank is not None:
            ranks[launcher(who)].add(who.rank)
            firsts[launcher(who)] |= {who.rank - who.local_rank} if who.local_rank is not None else set()
        elif local_size and who.node is not None:
            firsts[launcher(who)].add(who.node * local_size)
        writers[launcher(who)] |= {event.placement.launcher_pid} - {None}
    sole = {
        key: first
        for key, found in firsts.items()
        for first in found
        if len(found) == 1
        and len(writers[key]) <= 1
        and all(0 <= rank - first < _MOST_LOCAL_RANKS for rank in ranks[key])
    }
    return [
        _with(event, sole[launcher(event.who)] + event.who.local_rank)
        if event.who.local_rank is not None and launcher(event.who) in sole
        else event
        for event in events
    ]


def _by_sole_writer(events: list[Event]) -> list[Event]:
    """Where each rank has a file of its own, all in that file is its, and so is the pod that the file is named for."""
    if all(event.who.host is None for event in events) and len({event.source.file for event in events}) < 2:
        return events
    voices: dict[str, set[int]] = defaultdict(set)
    shared = {event.source.file for event in events if event.reporter.is_agent}
    for event in events:
        if event.reporter is Reporter.SELF and event.who.rank is not None:
            voices[event.source.file].add(event.who.rank)
    sole = {file: min(ranks) for file, ranks in voices.items() if len(ranks) == 1 and file not in shared}
    if len(set(sole.values())) < 2:
        sole = {}
    by_stem = {PurePosixPath(file).stem: rank for file, rank in sole.items()}
    by_host: dict[str | None, set[int]] = defaultdict(set)
    for event in events:
        by_host[event.who.host] |= {event.who.rank} if event.who.rank is not None else set()
    one_a_pod = len(by_host) > 2 and all(len(ranks) <= 1 for host, ranks in by_host.items() if host) and not shared

    # A pod's RANK is that of its launcher, if it has one.
    stated = {e.who.host: e.pod_rank for e in events if isinstance(e, Member) and e.pod_rank is not None and not shared}

    def rank_of(event: Event) -> int | None:
        pod = event.who.host
        if (
            pod
            and one_a_pod
            and by_host[pod]
            and (event.reporter is Reporter.SELF or event.reporter is Reporter.KUBERNETES)
        ):
            return min(by_host[pod])
        if pod and event.reporter is Reporter.KUBERNETES:
            return by_stem.get(pod, by_stem.get(pod.rpartition("-")[0], stated.get(pod) if sole or one_a_pod else None))
        return sole.get(event.source.file) if event.reporter in _IN_THE_RANKS_OUTPUT else None

    return [_with(event, rank_of(event)) for event in events]


def _is_on_one_host(events: list[Event]) -> bool:
    own = [event for event in events if not event.reporter.is_host]
    nodes = {event.placement.nodes for event in own} - {None}
    places = ({event.who.host for event in own}, {event.who.node or None for event in own})
    if (
        nodes - {1}
        or any(event.placement.several_nodes for event in own)
        or len(places[0] - {None}) > 1
        or places[1] - {None}
    ):
        return False
    if any(event.who.local_rank is not None and event.who.rank not in (None, event.who.local_rank) for event in own):
        return False
    if any("torch_xla/" in (frame.file or "") for event in own for frame in event.frames):
        return False  # Its ordinals follow the chips.
    children = {event.who.pid for event in own if event.reporter.is_agent} - {None}
    sizes = {size for event in own if (size := _size_in(event))}
    if not nodes and (child := _spawned_child(own)):
        return _spawn_runs_all(child, own, len(children) + 1, sizes)
    if nodes or sizes:
        return bool(nodes) or (sizes == {len(children)} and len({event.source.file for event in own}) == 1)
    # A launcher that lists local ranks 0 to N once each, with no sign of a second one, is taken to run the whole job.
    spawned = sorted(event.who.local_rank or 0 for event in own if _announces_child(event))
    return (
        len(spawned) > 1
        and spawned == list(range(len(children)))
        and all((e.who.rank or 0) < len(spawned) for e in own)
    )


def _announces_child(event: Event) -> bool:
    return isinstance(event, Member) and event.reporter is Reporter.DEEPSPEED and event.who.local_rank is not None


def _spawned_child(events: list[Event]) -> Event | None:
    """The one child whose failure mp.spawn reports. It gives that one's index, and the pids of all the others."""
    reported = [e for e in events if e.who.local_rank is not None and (e.reporter is Reporter.SPAWN or e.context)]
    spawns = [event for event in events if event.reporter is Reporter.SPAWN]
    return reported[0] if len(spawns) == 1 and reported else None


def _spawn_runs_all(child: Event, events: list[Event], children: int, sizes: set[int]) -> bool:
    """Whether the ranks that write to mp.spawn's own output are the whole job."""
    # Under a scheduler, every host writes to one file.
    scheduled = any(event.who.task is not None or event.placement.job for event in events)
    beside = [event for event in events if event.source.file == child.source.file]
    ranks = {event.who.rank for event in beside} - {None} | {child.who.local_rank}
    if scheduled or len(sizes) > 1 or "slurm-" in child.source.file:
        return sizes == {children}
    if sizes:
        return sizes == {children} or (children == 1 and ranks == set(range(min(min(sizes), _MOST_LOCAL_RANKS + 1))))
    return len(ranks) > 1 and ranks == set(range(max(children, len(ranks))))
