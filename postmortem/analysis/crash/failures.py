"""The first failure: which of the processes' own failures no other accounts for."""

from collections.abc import Hashable, Sequence
from functools import cached_property

from postmortem.analysis.crash.kinds import OWN_FAILURES, doing, is_bare_abort, is_kill, is_stale_start, is_uncaught
from postmortem.analysis.crash.story import Story
from postmortem.model.events import Event

_WATCHDOGS_APART = 60.0
_GRACE = 25.0
"""torchrun waits 30 seconds between SIGTERM and SIGKILL."""
_NOTICED = ("time-limit", "preempted", "cancelled", "")


def processes_of(event: Event) -> list[Hashable]:
    """The keys under which another event could be about the same process."""
    who = event.who
    if who.rank is not None:
        return [who.rank]
    launcher = event.source.file, who.task, who.node
    keys = (("pid", who.pid, event.source.file), ("local", who.local_rank, who.host, *launcher))
    return [key for key in keys if key[1] is not None]


def is_doubtful(event: Event) -> bool:
    """Whether it may have been caught, or may be a peer's failure in words that we do not know."""
    if "vague" in event.facts and event.topic != "check-failed":
        return True
    if not is_uncaught(event):
        known = event.kind != "exception" or bool(event.topic)
        return not known or "context" in event.facts or event.facts.get("level", "E")[0] in "WID"
    activity = doing(event) if event.kind == "exception" and not event.topic and "tangled" not in event.facts else None
    return bool(activity and activity.state == "in-collective")


class Precedents:
    """What happened before a failure, and may account for it."""

    def __init__(self, story: Story) -> None:
        self._story = story
        self._precedes = story.clock.precedes
        self._troubled: dict[Hashable, Event] = {}
        for event in story.events:
            if event.kind in ("cleanup", "sigterm", "transport") and event.topic != "all":
                self._note(event)
        for event in story.victims:
            if not is_stale_start(event):
                self._note(event)

    def _note(self, event: Event) -> None:
        for key in processes_of(event):
            if key not in self._troubled or self._precedes(event, self._troubled[key]):
                self._troubled[key] = event

    def _first_of(self, events: list[Event]) -> Event | None:
        return self._story.first(events) if events else None

    @cached_property
    def _wait(self) -> Event | None:
        return self._first_of(self._story.of("timeout", "startup"))

    @cached_property
    def _ending(self) -> Event | None:
        """The first time that the whole job was told to end."""
        events = self._story.of("terminated", "interrupt", "cleanup")
        return self._first_of([e for e in events if e.topic in _NOTICED and (e.kind != "cleanup" or not e.who.pid)])

    @cached_property
    def _complainers(self) -> set[Hashable]:
        """The processes that said what was wrong, with None for those that cannot be told apart."""
        events = [*self._story.victims, *self._story.of("transport", *OWN_FAILURES)]
        return {key for event in events if not is_bare_abort(event) for key in processes_of(event) or [None]}

    def _has_reason_to_abort(self, event: Event) -> bool:
        if event.who.rank is None:
            return bool(self._complainers)
        # Where a watchdog ended others, it ended this one too, though its words may be lost.
        watched = self._story.of("standing", "timeout")[:1] or [
            e for e in self._story.of("aborted")[:1] if "level" in e.facts
        ]
        if any((self._story.clock.between(event, other) or 0) < _WATCHDOGS_APART for other in watched):
            return True
        return not self._complainers.isdisjoint([None, *processes_of(event)])

    def account_for(self, event: Event) -> bool:
        own = [self._troubled[key] for key in processes_of(event) if key in self._troubled]
        if is_bare_abort(event) and (own or self._has_reason_to_abort(event)):
            return True
        if is_kill(event) and "listed" in event.facts and self._outlasted_grace(event):
            return True
        # A launcher reports a death after the process's own last words, wherever the two stand.
        if any(
            self._precedes(earlier, event) or (event.witness == "launcher" and earlier.witness == "self")
            for earlier in own
        ):
            return True
        if self._ending and self._precedes(self._ending, event) and not self._reported_late(event):
            return True
        return bool(self._wait) and self._follows_wait(event)

    @cached_property
    def _roots(self) -> dict[tuple[str, str | None], Event]:
        return {(e.source.file, e.who.host): e for e in self._story.events if "root" in e.facts}

    def _outlasted_grace(self, kill: Event) -> bool:
        """Whether torchrun itself killed it, for not heeding the SIGTERM that followed another's failure."""
        root = self._roots.get((kill.source.file, kill.who.host))
        return root is not None and (self._story.clock.between(root, kill) or 0) >= _GRACE

    @staticmethod
    def _reported_late(event: Event) -> bool:
        """Slurm tells of a kill for memory, and of a crash, only once it has ended the other tasks."""
        return event.witness == "launcher" and not is_kill(event) and not is_bare_abort(event)

    def _follows_wait(self, event: Event) -> bool:
        wait = self._wait
        if wait is None or not self._precedes(wait, event) or event.topic == "slurm-oom":
            return False
        if event.kind == "signal" or event.stamped or event.topic == "garbage-size" or is_doubtful(event):
            return True
        # A pool, or an exit hook, holds a worker's exception back until the others have given up.
        return event.who.rank is None and wait.topic == "watchdog" and event.facts.get("context") != "child"


def own_failures(story: Story) -> list[Event]:
    """The failures that follow from nothing else in the logs."""
    precedents = Precedents(story)
    return [event for event in story.of(*OWN_FAILURES) if not precedents.account_for(event)]


def weight(event: Event) -> tuple[bool, ...]:
    """Sorts the better witness first, where time does not tell."""
    return is_doubtful(event), is_bare_abort(event), is_kill(event) and event.kind == "signal", event.witness != "self"


def first_failure(story: Story, failures: Sequence[Event]) -> Event:
    ordered = sorted(failures, key=weight)
    peers = [event for event in ordered if weight(event)[:2] == weight(ordered[0])[:2]]
    first = story.first(peers)
    if first.kind == "signal" and is_kill(first):
        # A kill says nothing of its reason, which any report of memory does.
        told = (*ordered, *(event for event in story.of("host-oom") if event.witness == "launcher"))
        return next((event for event in told if event.kind == "host-oom"), first)
    if first.kind == "exception" and first.topic in ("cuda-error", "nccl-error", "loader-gone"):
        return next((event for event in ordered if event.kind in ("device-fault", "host-oom")), first)
    if first.kind == "device-fault":
        return next((event for event in ordered if event.topic == "launch-id"), first)
    return first


def sort_of(event: Event) -> Hashable:
    """What two failures that are alike have in common."""
    if event.kind == "exception":
        return event.kind, event.topic or event.text.partition(":")[0].rpartition(".")[2]
    return event.kind, event.signal if event.kind == "signal" else None
