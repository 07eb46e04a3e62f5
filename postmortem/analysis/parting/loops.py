"""A loop that one rank has left while another is still in it: the user's own, or a trainer's."""

from collections.abc import Iterator
from dataclasses import replace

from postmortem.activity.frames import Frame
from postmortem.activity.movement import whole_numbers
from postmortem.activity.trainers import is_past_the_steps, step_on, trainer_on
from postmortem.analysis.parting.conditions import names_in
from postmortem.analysis.parting.pair import Pair, all_values, code_line, line_of, values_in
from postmortem.knowledge import code
from postmortem.model.facts import Doing
from postmortem.model.parting import CodeLine, Parting, PartingKind, Weight


def left_loop(pair: Pair) -> Parting | None:
    parting = _own_loop(pair) or _trainers_loop(pair)
    if parting is None or parting.is_proven:
        return parting
    return _steered_by_a_flag(pair, parting) or _cut_short_by_its_data(pair, parting) or parting


def _own_loop(pair: Pair) -> Parting | None:
    if pair.loop_that_i_left is None:
        return None
    depth, loop = pair.loop_that_i_left
    frame = pair.their_frames[depth]
    more_turns = pair.difference_in(loop.targets, frame) if pair.my_line_in(depth) else None
    if (more_turns or 0) > 0:
        return None
    tested = next((names_in(each.test) for each in pair.statements_in(frame) if each.line == loop.line), ())
    shorter = () if more_turns == 0 else _shorter(pair, frame, tested)
    weight = Weight.CERTAIN if shorter else Weight.BREAKS_A_TIE if pair.may_run_ahead else Weight.OUTRANKS_THE_VOTE
    line = code_line(pair.job, frame._replace(line=loop.line))
    return Parting(PartingKind.LEFT_LOOP, pair.mine.basis.source, line, weight, bool(shorter), tested=shorter or tested)


def _shorter(pair: Pair, frame: Frame, tested: tuple[str, ...]) -> tuple[str, ...]:
    """The lengths and counts, of what a loop goes through, that are smaller on my side."""
    mine, theirs = (
        whole_numbers({**all_values(doing), **values_in(doing, frame)}) for doing in (pair.mine, pair.theirs)
    )
    named = [form.format(name) for name in tested for form in ("{}", "len({})", "len({}.dataset)")]
    # A function that has returned had the loader under a name of its own.
    others = [name for name in mine if name.endswith(".dataset)")] if not any(name in mine for name in named) else []
    counted = (name for name in (*named, *others) if name not in pair.their_turns and name in mine and name in theirs)
    return tuple(name for name in counted if mine[name] < theirs[name] and not code.DIFFERS_BY_RIGHT.search(name))


def _trainers_loop(pair: Pair) -> Parting | None:
    mine = pair.mine
    if _has_run_out(mine) and step_on(pair.theirs.stack) and not _has_run_out(pair.theirs):
        return Parting(PartingKind.END_OF_EPOCH, mine.basis.source, weight=Weight.OUTRANKS_THE_VOTE)
    has_returned = (pair.lead.amount or 0) > 0 and not pair.lead.is_in_turns and trainer_on(mine.stack) is None
    is_at_the_end = not mine.is_elsewhere and is_past_the_steps(mine.stack)
    if (has_returned or is_at_the_end) and _is_in_a_later_step(pair.theirs):
        return Parting(PartingKind.END_OF_EPOCH, mine.basis.source, weight=Weight.BREAKS_A_TIE)
    return None


def _has_run_out(doing: Doing) -> bool:
    return doing.variables is not None and doing.variables.trainer.has_run_out


def _is_in_a_later_step(doing: Doing) -> bool:
    """At step 0 a rank is not behind its peer, but an epoch ahead."""
    if (found := step_on(doing.stack)) is None or not found[1].step_variables:
        return False
    index, trainer = found
    numbers = {**doing.numbers.get(index + 1, {}), **doing.numbers.get(index, {})}
    return all(numbers.get(name) != 0 for name in trainer.step_variables)


def _steered_by_a_flag(pair: Pair, parting: Parting) -> Parting | None:
    """A callback has told the trainer to stop, on my side only."""
    theirs = all_values(pair.theirs)
    raised = [name for name, value in all_values(pair.mine).items() if (value, theirs.get(name)) == ("True", "False")]
    for flag in filter(code.STEERS_A_TRAINER.search, raised):
        for setter, condition in _conditional_setters(pair, flag.rpartition(".")[2]):
            proven = replace(parting, is_proven=True, weight=Weight.CERTAIN, tested=(flag,))
            return replace(proven, line=condition, origin=setter, way="break")
    return None


def _conditional_setters(pair: Pair, attribute: str) -> Iterator[tuple[CodeLine | None, CodeLine | None]]:
    for statements in pair.job.statements.values():
        for setter in statements:
            if setter.kind == "set" and any(target.endswith(f".{attribute}") for target in setter.targets):
                around = [each for each in statements if each.kind == "if" and each.holds(setter.line)]
                yield line_of(pair.job, setter), line_of(pair.job, around[-1] if around else setter)


def _cut_short_by_its_data(pair: Pair, parting: Parting) -> Parting | None:
    """A data set that gives out rows by the rank, or drops some, is the likeliest reason for a short epoch."""
    statements = (each for file in pair.job.statements.values() for each in file)
    in_data_sets = (each for each in statements if each.function == "__iter__" and each.kind != "set")
    uneven = sorted((each for each in in_data_sets if each.on_rank or each.jump), key=lambda each: not each.on_rank)
    return replace(parting, line=line_of(pair.job, uneven[0]), origin=parting.line) if uneven else None
