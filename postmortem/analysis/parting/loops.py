"""A loop that one rank has left while another is still in it: the user's own, or a trainer's."""

from msgspec.structs import replace

from postmortem.activity.frames import Frame
from postmortem.activity.movement import whole_numbers
from postmortem.activity.trainers import is_past_the_steps, step_on, trainer_on
from postmortem.analysis.parting.callbacks import likeliest_stop
from postmortem.analysis.parting.conditions import names_in
from postmortem.analysis.parting.pair import Pair, all_values, code_line, line_of, loops_around, values_in
from postmortem.knowledge import code
from postmortem.model.facts import Doing
from postmortem.model.parting import Parting, PartingKind, Weight


def left_loop(pair: Pair) -> Parting | None:
    parting = _own_loop(pair) or _trainers_loop(pair)
    if parting is None or parting.is_proven:
        return parting
    return _cut_short_by_its_data(pair, parting) or likeliest_stop(pair, parting) or parting


def _own_loop(pair: Pair) -> Parting | None:
    if pair.loop_that_i_left is None:
        return None
    depth, loop = pair.loop_that_i_left
    frame = pair.their_frames[depth]
    statements = pair.statements_in(frame)
    tested = next((names_in(each.test) for each in statements if each.line == loop.line), ())
    outer_turns = {name for each in loops_around(pair.job, frame) for name in each.targets}
    lengths = _lengths(pair, frame, [name for name in tested if name not in outer_turns]) if loop.targets else {}
    line = code_line(pair.job, frame._replace(line=loop.line))
    parting = Parting(PartingKind.LEFT_LOOP, pair.mine.basis.source, line, Weight.BREAKS_A_TIE, tested=tested)
    if shorter := tuple(name for name, excess in lengths.items() if _makes_it_shorter(name, excess)):
        return replace(parting, weight=Weight.CERTAIN, is_proven=True, tested=shorter)
    more_turns = pair.difference_in(loop.targets, frame) if pair.my_line_in(depth) else None
    if more_turns is None:
        return parting
    if more_turns < 0:
        return replace(parting, weight=Weight.OUTRANKS_THE_VOTE)
    # After as many turns, only a `break` can have ended it early, and the statements would show that.
    return None if more_turns or statements else parting


def _lengths(pair: Pair, frame: Frame, tested: list[str]) -> dict[str, int]:
    """Mine less theirs, for each length or bound of what a loop goes through."""
    mine, theirs = (
        whole_numbers({**all_values(doing), **values_in(doing, frame)}) for doing in (pair.mine, pair.theirs)
    )
    named = [form.format(name) for name in tested for form in ("{}", "len({})", "len({}.dataset)")]
    # A function that has returned had the loader under a name of its own.
    others = [name for name in mine if name.endswith(".dataset)")] if not any(name in mine for name in named) else []
    return {name: mine[name] - theirs[name] for name in (*named, *others) if name in mine and name in theirs}


def _makes_it_shorter(name: str, excess: int) -> bool:
    """A bound may be the loop's start as well as its end."""
    return not code.DIFFERS_BY_RIGHT.search(name) and (excess < 0 or (excess > 0 and not name.startswith("len(")))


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


def _cut_short_by_its_data(pair: Pair, parting: Parting) -> Parting | None:
    """A data set that gives out rows by the rank, or drops some, is the likeliest reason for a short epoch."""
    statements = (each for file in pair.job.statements.values() for each in file)
    in_data_sets = (each for each in statements if each.function == "__iter__" and each.kind != "set")
    uneven = sorted((each for each in in_data_sets if each.on_rank or each.jump), key=lambda each: not each.on_rank)
    return replace(parting, line=line_of(pair.job, uneven[0]), origin=parting.line) if uneven else None
