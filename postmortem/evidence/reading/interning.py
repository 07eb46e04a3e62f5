"""Carries findings from a worker to its parent, where equal stacks and member lists become one object again."""

import pickle

from msgspec.structs import replace

from postmortem.activity.frames import Stack
from postmortem.model.findings import ParsedFile
from postmortem.model.progress import GroupProgress, Progress
from postmortem.model.stacks import StackDump
from postmortem.parsers.interning import Memo, intern_stack

_members: Memo[tuple[int, ...], tuple[int, ...]] = Memo(4 << 20)


def pickled(batch: list[ParsedFile]) -> bytes:
    return pickle.dumps(batch, pickle.HIGHEST_PROTOCOL)


class _Originals:
    """Within one pickle equal things are one object already, so each is looked up once, by its id.

    Each copy is kept beside its original, or its id could pass to another object.
    """

    def __init__(self) -> None:
        self._stacks: dict[int, tuple[Stack, Stack]] = {}
        self._members: dict[int, tuple[tuple[int, ...], tuple[int, ...]]] = {}
        self._groups: dict[int, tuple[tuple[GroupProgress, ...], tuple[GroupProgress, ...]]] = {}

    def stack(self, copy: Stack) -> Stack:
        if id(copy) not in self._stacks:
            self._stacks[id(copy)] = copy, intern_stack(copy)
        return self._stacks[id(copy)][1]

    def members(self, copy: tuple[int, ...]) -> tuple[int, ...]:
        if id(copy) not in self._members:
            self._members[id(copy)] = copy, _members.get(copy) or _members.keep(copy, copy, len(copy))
        return self._members[id(copy)][1]

    def groups(self, copies: tuple[GroupProgress, ...]) -> tuple[GroupProgress, ...]:
        if id(copies) not in self._groups:
            self._groups[id(copies)] = copies, tuple(map(self._group, copies))
        return self._groups[id(copies)][1]

    def _group(self, group: GroupProgress) -> GroupProgress:
        recent = [replace(entry, frames=self.stack(entry.frames)) if entry.frames else entry for entry in group.recent]
        return replace(group, members=group.members and self.members(group.members), recent=tuple(recent))


def share(batch: list[ParsedFile]) -> list[ParsedFile]:
    originals = _Originals()
    for parsed in batch:
        for index, finding in enumerate(parsed.findings):
            if isinstance(finding, StackDump):
                for thread in finding.threads:
                    thread.frames = originals.stack(thread.frames)
            elif isinstance(finding, Progress):
                parsed.findings[index] = replace(finding, groups=originals.groups(finding.groups))
    return batch
