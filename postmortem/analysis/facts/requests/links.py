"""Finds who is to give what a thread or a task awaits, in its own process or on any host."""

import re
from collections import defaultdict
from collections.abc import Iterable, Sequence

from msgspec.structs import replace

from postmortem.activity.classify import delegation_in
from postmortem.activity.ownership import user_indexes
from postmortem.analysis.facts.requests.workers import Worker
from postmortem.knowledge.acts import Act
from postmortem.model.facts import Actor, Awaits, Unanswered
from postmortem.model.job import Process
from postmortem.model.waits import Key, PlacementGroup, RayResult

_SAY_MORE_THAN_THE_WAIT = (Act.COLLECTIVE, Act.EMPTY_QUEUE, Act.FULL_QUEUE)
"""Ray builds these on actors of its own, which are never at fault."""


class Givers:
    def __init__(self, workers: Sequence[Worker]) -> None:
        self._by_key: dict[tuple[Process | None, Key], list[Worker]] = defaultdict(list)
        self._by_process: dict[Process, list[Worker]] = defaultdict(list)
        for worker in workers:
            self._by_process[worker.process].append(worker)
            for key in worker.links.gives:
                self._by_key[_scoped(worker, key)].append(worker)
        self._actors = {process.ray.actor: process for process in self._by_process if process.ray}

    def awaited_by(self, worker: Worker) -> Awaits | None:
        doing = worker.doing
        if doing.is_frozen or doing.has_ended:
            return None
        if delegation := delegation_in(doing.stack):
            return self._delegated(worker, delegation.title)
        keys = () if doing.activity.act in _SAY_MORE_THAN_THE_WAIT and not worker.is_task else worker.links.awaits
        waits = worker.process.samples[-1].waits
        if not keys or waits is None:
            return self._of_an_idle_rank(worker)
        exact = self._past_wrappers(worker, keys)
        keys += tuple(key for giver in exact if _is_a_wrapper(giver) for key in giver.links.awaits)
        givers = [giver for giver in exact if not _is_a_wrapper(giver)]
        rest = [key for key in keys if _scoped(worker, key) not in self._by_key]
        # Of several results some may be in already, so an actor's other work counts only where nothing else does.
        queued = [] if givers else [busy for key in rest for busy in self._busy_calls(key)]
        unanswered = self._unanswered(rest, is_explained=bool(givers or queued))
        on = _actors(giver for giver in givers or queued if _is_worth_an_arrow(worker, giver))
        basis = replace(doing.basis, source=waits.source, lines=())
        is_loop_held = worker.is_task and any(giver.holds_a_loop for giver in givers)
        return Awaits(doing.actor, basis, on, bool(queued), unanswered, is_loop_held) if on or unanswered else None

    def _past_wrappers(self, worker: Worker, keys: Iterable[Key]) -> list[Worker]:
        """Those that give these, and what the wrappers among them await in turn."""
        found = list(dict.fromkeys(giver for key in keys for giver in self._by_key.get(_scoped(worker, key), ())))
        seen = set(found)
        for giver in found:
            for key in giver.links.awaits if _is_a_wrapper(giver) else ():
                further = [each for each in self._by_key.get(_scoped(giver, key), ()) if each not in seen]
                seen.update(further)
                found += further
        return found

    def _busy_calls(self, key: Key) -> list[Worker]:
        """A suspended task leaves its actor free for the next call, and a thread does not."""
        process = self._actors.get(key.actor) if isinstance(key, RayResult) and key.actor else None
        threads = (worker for worker in self._by_process[process] if not worker.is_task) if process else ()
        return [worker for worker in threads if worker.holds_a_loop or _is_in_a_call(worker)]

    def _unanswered(self, keys: list[Key], is_explained: bool) -> Unanswered | None:
        results = [key for key in keys if isinstance(key, RayResult)]
        if PlacementGroup() in keys and not is_explained:
            return Unanswered.PLACEMENT
        if any(key.actor and key.actor not in self._actors for key in results):
            return Unanswered.ACTOR
        return Unanswered.TASK if results and not is_explained else None

    def _delegated(self, worker: Worker, title: str) -> Awaits:
        """The processes with that title: its own children, if it has such."""
        titled = [process for process in self._by_process if re.match(title, process.command or "")]
        own = [process for process in titled if process in worker.process.children] or titled
        mains = (
            next(each for each in self._by_process[process] if each.doing.stack)
            for process in own
            if process.python_threads
        )
        on = _actors(main for main in mains if not main.doing.is_idle)
        return Awaits(worker.doing.actor, worker.doing.basis, on, unanswered=None if on else Unanswered.TASK)

    def _of_an_idle_rank(self, worker: Worker) -> Awaits | None:
        """An async actor's work is in its tasks."""
        if worker.doing.actor.rank is None or not worker.doing.is_idle:
            return None
        calls = [each for each in self._by_process[worker.process] if each.doing.actor.is_call]
        return Awaits(worker.doing.actor, calls[0].doing.basis, _actors(calls)) if calls else None


def _scoped(worker: Worker, key: Key) -> tuple[Process | None, Key]:
    return None if isinstance(key, RayResult) else worker.process, key


def _is_a_wrapper(worker: Worker) -> bool:
    """A library's task that only awaits something else, such as those that `gather` makes."""
    doing = worker.doing
    is_own = doing.actor.is_call or user_indexes(doing.stack) or delegation_in(doing.stack)
    return worker.is_task and bool(worker.links.awaits) and not is_own


def _is_in_a_call(worker: Worker) -> bool:
    doing = worker.doing
    return doing.actor.is_call or (doing.actor.rank is not None and not doing.is_idle)


def _is_worth_an_arrow(waiter: Worker, giver: Worker) -> bool:
    """A rank that joins a thread of its own is explained as that, unless the thread's wait leads further."""
    is_plain_thread = giver.process is waiter.process and not (giver.is_task or giver.links.awaits)
    return waiter.doing.actor.rank is None or not is_plain_thread


def _actors(workers: Iterable[Worker]) -> tuple[Actor, ...]:
    return tuple(dict.fromkeys(worker.doing.actor for worker in workers))
