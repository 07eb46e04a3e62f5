"""Two ranks side by side: the frames that they share, which is further on, and what their variables hold."""

import re
from collections.abc import Iterator, Mapping
from functools import cached_property
from typing import NamedTuple

from postmortem.activity.blocks import Header, enclosing, source_line
from postmortem.activity.classify import read_python
from postmortem.activity.frames import Frame, Stack, last_name
from postmortem.activity.movement import loop_counters, whole_numbers
from postmortem.activity.ownership import user_frames
from postmortem.analysis.facts.outline import JobOutline
from postmortem.knowledge import torch
from postmortem.model.facts import Doing
from postmortem.model.parting import CodeLine
from postmortem.model.statements import Statement

_COMMENT = re.compile(r"""\s#[^"']*$""")


class Lead(NamedTuple):
    """By how much one rank is further on than the other, and what shows that."""

    amount: int | None
    """None where either may be a turn ahead."""
    depth: int = 0
    """How many of their frames, from the outermost, lie outside the one that shows it."""
    loop: Header | None = None
    """The innermost loop that they share there."""
    is_in_turns: bool = False
    """Whether that loop's counter shows it. If not, their lines do."""


class Pair:
    """`mine` is the rank that is asked about, and `theirs` the peer that it is compared with."""

    def __init__(self, job: JobOutline, mine: Doing, theirs: Doing) -> None:
        self.job, self.mine, self.theirs = job, mine, theirs
        self.my_frames = () if mine.has_ended else _frames_of_its_call(job, mine)[::-1]
        """The user's, outermost first."""
        self.their_frames = _frames_of_its_call(job, theirs)[::-1]

    def swapped(self) -> "Pair":
        return Pair(self.job, self.theirs, self.mine)

    @cached_property
    def lead(self) -> Lead:
        if self.mine.has_ended:
            return Lead(1)
        for depth, (here, there) in enumerate(zip(self.my_frames, self.their_frames, strict=False)):
            if last_name(here) != last_name(there):
                return Lead(None, depth)
            if lead := self._lead_in(depth, here, there):
                return lead
        is_sure = not any(self._turns_ahead(loop, frame) is None for frame, loop in self._shared_loops())
        return Lead(0 if is_sure else None, min(len(self.my_frames), len(self.their_frames)))

    def _lead_in(self, depth: int, here: Frame, there: Frame) -> Lead | None:
        loops = [header for header in loops_around(self.job, there) if header in loops_around(self.job, here)]
        for loop in loops:
            turns = self._turns_ahead(loop, there)
            if turns or (turns is None and here.line != there.line):
                return Lead(turns, depth, loop, is_in_turns=bool(turns))
        if here.line == there.line:
            return None
        is_known = here.line in self.job.code.get(here.file or "", {})
        lines = 0 if self.are_in_rival_branches(here, there) else (here.line or 0) - (there.line or 0)
        return Lead(lines if is_known else None, depth, loops[-1] if loops else None)

    def _shared_loops(self) -> Iterator[tuple[Frame, Header]]:
        for here, there in zip(self.my_frames, self.their_frames, strict=False):
            yield from ((here, loop) for loop in loops_around(self.job, there) if here == there)

    def _turns_ahead(self, loop: Header, frame: Frame) -> int | None:
        return self.difference_in(loop.targets, frame)

    def difference_in(self, names: list[str], frame: Frame) -> int | None:
        """Mine less theirs, for the first of `names` that is a whole number on both.

        One that is each rank's own number may be that of a loop which forked them.
        """
        mine, theirs = (whole_numbers(values_in(doing, frame)) for doing in (self.mine, self.theirs))
        pairs = ((mine[name], theirs[name]) for name in names if name in mine and name in theirs)
        ranks = self.mine.actor.number, self.theirs.actor.number
        return next((pair[0] - pair[1] for pair in pairs if pair != ranks), None)

    def are_in_rival_branches(self, here: Frame, there: Frame) -> bool:
        forks = (each for each in self.statements_in(there) if each.kind == "if")
        return any(
            each.holds(here.line) and each.holds(there.line) and (here.line in each.body) != (there.line in each.body)
            for each in forks
        )

    def my_line_in(self, depth: int) -> int | None:
        """Where I stand in their frame at this depth, if I am in the same call of that function and the same turn."""
        lead = self.lead
        is_outside = depth < lead.depth
        is_that_frame = depth == lead.depth < len(self.my_frames) and lead.amount is not None and not lead.is_in_turns
        return self.my_frames[depth].line if is_outside or is_that_frame else None

    @cached_property
    def loop_that_i_left(self) -> tuple[int, Header] | None:
        """The outermost of their loops that I have gone past, with the depth of its frame."""
        lead = self.lead
        for depth in range(lead.depth, len(self.their_frames)) if (lead.amount or 0) > 0 else ():
            after = lead.loop.line if lead.loop and depth == lead.depth else 0
            for loop in loops_around(self.job, self.their_frames[depth]):
                if loop.line > after:
                    return depth, loop
        return None

    def statements_in(self, frame: Frame) -> list[Statement]:
        return [each for each in self.job.statements.get(frame.file or "", ()) if each.function == last_name(frame)]

    @cached_property
    def their_turns(self) -> dict[str, str]:
        """The counters of the loops that they are in."""
        turns = {}
        for frame in self.their_frames:
            values = values_in(self.theirs, frame)
            targets = (name for loop in loops_around(self.job, frame) for name in loop.targets[:1])
            turns.update({name: values[name] for name in loop_counters(whole_numbers(values), targets)})
        return turns

    @property
    def may_run_ahead(self) -> bool:
        """Whether a rank goes on past a collective that has not ended, so that being further on shows little."""
        is_over_gloo = self.theirs.pending is not None and self.theirs.pending[0].backend == "gloo"
        return not (self.job.blocks_in_collectives or is_over_gloo)


def stack_of_its_call(doing: Doing) -> Stack:
    """A GPU's host goes on after a collective, and only the recorder still knows where that was called."""
    return doing.pending[1].frames if doing.pending and doing.call_source else doing.stack


def _frames_of_its_call(job: JobOutline, doing: Doing) -> Stack:
    """Gradients are reduced by a thread that has no frames, on behalf of the last `backward` above the rank's line."""
    frames = (*user_frames(stack_of_its_call(doing)), *user_frames(doing.awaited_from))
    for index, frame in enumerate(frames if is_held_by_gradients(doing) else ()):
        calls = (each for each in job.statements.get(frame.file or "", ()) if each.kind == torch.BACKWARD)
        above = [each.line for each in calls if each.function == last_name(frame) and each.line < (frame.line or 0)]
        if above:
            return (frame._replace(line=above[-1]), *frames[index + 1 :])
    return frames


def is_held_by_gradients(doing: Doing) -> bool:
    """Whether its oldest unfinished operation is a reduction from no known line, and it has gone on to another call."""
    if doing.pending is None or user_frames(doing.pending[1].frames):
        return False
    op, call = doing.pending[1].op, read_python(doing.stack).call
    is_in_another = call is not None and call.state == "in-collective" and not call.name.startswith(op)
    return is_in_another and op in torch.REDUCE_GRADIENTS


def loops_around(job: JobOutline, frame: Frame) -> list[Header]:
    return [header for header in enclosing(frame, job.code) if header.is_loop]


def values_in(doing: Doing, frame: Frame) -> Mapping[str, str]:
    """Empty for a function that the rank is not in. A paste, or a dump without variables, has the whole numbers."""
    function = last_name(frame)
    indexes = (index for index in doing.numbers if last_name(doing.stack[index]) == function)
    numbers = next((doing.numbers[index] for index in indexes), {})
    stored = doing.variables.by_function.get(function, {}) if doing.variables else {}
    return {**{name: str(number) for name, number in numbers.items()}, **stored}


def all_values(doing: Doing) -> dict[str, str]:
    """Of all its frames. Where several have a name, the innermost one's."""
    frames = doing.variables.by_function.values() if doing.variables else ()
    return {name: value for values in reversed(list(frames)) for name, value in values.items()}


def code_line(job: JobOutline, frame: Frame) -> CodeLine | None:
    text = _COMMENT.sub("", source_line(frame, job.code)).strip()
    source = job.code_sources.get((frame.file or "", frame.line or 0))
    return CodeLine(frame, text, source) if text and source else None


def line_of(job: JobOutline, statement: Statement) -> CodeLine | None:
    return code_line(job, Frame(statement.function, statement.file, statement.line))
