"""Completes a partial `ProcessIds` from all that the input says about the same process."""

from collections.abc import Hashable, Iterator

from msgspec.structs import astuple

from postmortem.model.common import ProcessIds, agree, merged

_MOST_NAMESAKES = 64
"""In a pod of containers thousands of processes share a pid, which then singles out none."""


def _keys(who: ProcessIds) -> Iterator[Hashable]:
    """The parts of `who` that single out a process, the surest first. A local rank does so only with its host."""
    if who.pid is not None:
        yield ("pid", who.pid) if who.host is None else ("pid", who.pid, who.host)
    if who.rank is not None:
        yield ("rank", who.rank)
    if who.local_rank is not None and who.host is not None:
        yield ("local", who.local_rank, who.host)
    if who.local_rank is not None and who.node is not None:
        yield ("node", who.local_rank, who.node)
    if who.pid is not None and who.host is not None:
        yield ("pid", who.pid)


class IdentityIndex:
    """Where two statements could each be the one meant, it adds nothing: a wrong number is worse than none."""

    def __init__(self) -> None:
        self._statements: dict[Hashable, set[ProcessIds]] = {}
        self._unfiled: list[ProcessIds] = []
        self._completed: dict[ProcessIds, ProcessIds] = {}

    def learn(self, who: ProcessIds) -> None:
        self._unfiled.append(who)

    @property
    def is_empty(self) -> bool:
        return not (self._statements or self._unfiled)

    def complete(self, who: ProcessIds) -> ProcessIds:
        if self._unfiled:
            self._file()
        if not self._statements:
            return who
        if who not in self._completed:
            known, grown = None, who
            while grown != known:
                known, grown = grown, self._grow(grown)
            self._completed[who] = grown
        return self._completed[who]

    def _file(self) -> None:
        """Not before it is asked, which for a folder of captures alone it never is."""
        self._completed.clear()
        for who in self._unfiled:
            for key in _keys(who):
                self._statements.setdefault(key, set()).add(who)
        self._unfiled.clear()

    def _grow(self, who: ProcessIds) -> ProcessIds:
        for key in _keys(who):
            statements = self._statements.get(key, ())
            if not 0 < len(statements) <= _MOST_NAMESAKES:
                continue
            candidates = [other for other in statements if agree(who, other)]
            values = [
                {value for value in column if value is not None}
                for column in zip(*map(astuple, candidates), strict=True)
            ]
            if candidates and all(len(column) <= 1 for column in values):
                for candidate in candidates:
                    who = merged(who, candidate)
        return who
