"""Work side by side, where any one piece may block for ever in the kernel."""

from __future__ import annotations

import threading
import time
from collections import deque
from typing import Callable, Generic, Iterator, Sequence, TypeVar

_Item = TypeVar("_Item")
_Answer = TypeVar("_Answer")


class Abandoned(Exception):
    """The work did not come back in time."""


def side_by_side(
    work: Callable[[_Item], _Answer], items: Sequence[_Item], workers: int, plan: float, deadline: float
) -> Iterator[tuple[_Item, _Answer | Exception]]:
    """Each item with its answer, or with what it raised, as they come.

    An item that takes over `plan` seconds, or is not done by the monotonic `deadline`, is answered `Abandoned`.
    Its thread is left behind and replaced, and does not hold up our exit.
    """
    pool = _Pool(work, items)
    try:
        for _ in range(min(workers, len(items))):
            pool.add_worker()
        for _ in items:
            index, answer = pool.next_answer(plan, deadline)
            yield items[index], answer
    finally:
        pool.cancel()


def within(seconds: float, work: Callable[[], _Answer]) -> _Answer | Exception:
    return meanwhile(seconds, work)()


def meanwhile(seconds: float, work: Callable[[], _Answer]) -> Callable[[], _Answer | Exception]:
    """Begins `work`. What it gives is to be called once, and waits for the answer."""
    pool, deadline = _Pool(lambda _: work(), [None]), time.monotonic() + seconds
    pool.add_worker()
    return lambda: pool.next_answer(seconds, deadline)[1]


class _Pool(Generic[_Item, _Answer]):
    def __init__(self, work: Callable[[_Item], _Answer], items: Sequence[_Item]) -> None:
        self._work, self._items = work, items
        self._changed = threading.Condition()
        self._waiting = deque(range(len(items)))
        self._began: dict[int, float] = {}
        self._answers: deque[tuple[int, _Answer | Exception]] = deque()

    def add_worker(self) -> None:
        threading.Thread(target=self._serve, name="postmortem-probe", daemon=True).start()

    def cancel(self) -> None:
        with self._changed:
            self._waiting.clear()

    def next_answer(self, plan: float, deadline: float) -> tuple[int, _Answer | Exception]:
        with self._changed:
            while not self._answers:
                now = time.monotonic()
                oldest = next(iter(self._began), None)
                due = min(deadline, self._began.get(oldest, now) + plan if oldest is not None else now + plan)
                if now >= deadline and self._waiting:
                    return self._waiting.pop(), Abandoned()
                if oldest is not None and now >= due:
                    del self._began[oldest]
                    self.add_worker()
                    return oldest, Abandoned()
                self._changed.wait(due - now)
            return self._answers.popleft()

    def _serve(self) -> None:
        while True:
            with self._changed:
                if not self._waiting:
                    return
                index = self._waiting.popleft()
                self._began[index] = time.monotonic()
            answer: _Answer | Exception
            try:
                answer = self._work(self._items[index])
            except Exception as error:
                answer = error
            with self._changed:
                if self._began.pop(index, None) is None:
                    return
                self._answers.append((index, answer))
                self._changed.notify()
