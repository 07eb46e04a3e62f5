"""Whose fault a fork is: that of the rank which got round the call, or of the one which makes it."""

from collections.abc import Iterator

from postmortem.activity.blocks import Header, enclosing
from postmortem.activity.classify import read_python
from postmortem.activity.frames import Frame, last_name
from postmortem.activity.ownership import user_frames
from postmortem.activity.trainers import call_that_all_must_make
from postmortem.analysis.facts.outline import JobOutline
from postmortem.analysis.parting.conditions import evaluate, names_in
from postmortem.analysis.parting.forks import Fork, forks, is_alike_everywhere
from postmortem.analysis.parting.pair import (
    Pair,
    all_values,
    code_line,
    is_held_by_gradients,
    line_of,
    stack_of_its_call,
)
from postmortem.knowledge import code, torch
from postmortem.model.facts import Doing
from postmortem.model.parting import Parting, PartingKind, Weight


def skipped_calls(pair: Pair) -> Iterator[Parting]:
    for fork in forks(pair):
        kind = PartingKind.LEFT_LOOP if fork.way == "break" else PartingKind.SKIPPED_CALL
        yield _parting(pair, fork, kind, _weights(pair, fork)[0])


def own_calls(pair: Pair) -> Iterator[Parting]:
    other = pair.swapped()
    for fork in forks(other):
        yield _parting(other, fork, PartingKind.OWN_CALL, _weights(other, fork)[1])


def earlier_calls(pair: Pair) -> Iterator[Parting]:
    """The collectives under a condition that I may have made alone in some earlier turn, and lag by since."""
    theirs, other = all_values(pair.theirs), pair.swapped()
    for frame in pair.my_frames if (pair.lead.amount or 0) < 0 else ():
        statements = pair.statements_in(frame)
        loop = next((each for each in statements if each.is_loop and each.holds(frame.line)), None)
        for each in (each for each in statements if each.kind == "if" and loop and loop.holds(each.line)):
            is_in_question = not (each.holds(frame.line) or is_alike_everywhere(other, each, theirs))
            if is_in_question and any(map(code.COLLECTIVE.search, each.calls)):
                line, tested = line_of(pair.job, each), names_in(each.test)
                yield Parting(
                    PartingKind.OWN_CALL, pair.mine.basis.source, line, is_on_rank=each.on_rank, tested=tested
                )


def _parting(pair: Pair, fork: Fork, kind: PartingKind, weight: Weight) -> Parting:
    statement = fork.statement
    names = () if statement.kind == "except" else names_in(statement.test)
    return Parting(
        kind,
        pair.theirs.basis.source,
        line_of(pair.job, statement),
        Weight.CERTAIN if fork.is_proven and weight is Weight.OUTRANKS_THE_VOTE else weight,
        fork.is_proven,
        statement.on_rank,
        fork.way,
        jump=statement.jump if fork.way else "",
        skipped=_name_of_call(pair.theirs),
        tested=tuple(name for name in names if name not in pair.their_turns),
        printout=fork.printout,
        call=pair.their_frames[fork.depth],
    )


def _name_of_call(doing: Doing) -> str:
    if is_held_by_gradients(doing):
        return torch.BACKWARD
    call = read_python(stack_of_its_call(doing)).call
    return (call.name if call else "") or doing.activity.name


def _weights(pair: Pair, fork: Fork) -> tuple[Weight, Weight]:
    """Against the rank that got round the call, and against the one that makes it.

    What every step does must be done by all, and what is done now and then is begun by mistake. Of any other call the
    code does not show which it is, so its form decides only where the vote cannot.
    """
    statement = fork.statement
    if statement.kind == "if" and statement.holds(pair.my_line_in(fork.depth)) and not fork.way:
        return Weight.NONE, Weight.NONE  # each stands in a branch of its own
    strong = Weight.BREAKS_A_TIE if statement.on_rank else Weight.OUTRANKS_THE_VOTE
    is_the_masters = fork.way == "return" and _turns_away_all_but_the_master(pair, fork)
    if not is_the_masters and (fork.way in ("except", "break") or code.CHECKS_A_BATCH.search(statement.test)):
        return strong, Weight.NONE
    functions = _functions_called(pair, fork)
    if is_the_masters or any(map(code.NOW_AND_THEN.search, functions)) or call_that_all_must_make(pair.theirs.stack):
        return Weight.NONE, strong if makes_a_call(pair.theirs) else Weight.NONE
    if any(map(code.EVERY_STEP.search, functions)):
        return strong, Weight.NONE
    if fork.way:
        return Weight.BREAKS_A_TIE, Weight.NONE
    return Weight.NONE, Weight.BREAKS_A_TIE if makes_a_call(pair.theirs) else Weight.NONE


def _turns_away_all_but_the_master(pair: Pair, fork: Fork) -> bool:
    """As `if rank != 0: return` does."""
    is_turned_away = evaluate(fork.statement.test, {}, pair.mine.actor.ids)
    return fork.statement.on_rank and pair.theirs.actor.number == 0 and (is_turned_away or not fork.is_proven)


def _functions_called(pair: Pair, fork: Fork) -> list[str]:
    """The names of what the waiting rank does beyond the fork, and the other does not."""
    frames = pair.their_frames[fork.depth + (fork.way != "return") :]
    names = [*map(last_name, frames), _name_of_call(pair.theirs)]
    if fork.way == "continue":
        statements = pair.statements_in(pair.their_frames[fork.depth])
        loops = (each for each in statements if each.is_loop and each.holds(fork.statement.line))
        is_in_a_model = last_name(pair.their_frames[fork.depth]) in code.RUN_THE_MODEL
        trains = is_in_a_model or any(torch.BACKWARD in loop.calls for loop in loops)
        return [*names, torch.BACKWARD] if trains else names
    return names if fork.way else [*names, *fork.statement.calls]


def makes_a_call(doing: Doing) -> bool:
    """Whether its line needs the other ranks. One that only reads a result may be held by an earlier collective."""
    stack = stack_of_its_call(doing)
    call = read_python(stack).call
    is_collective = call is not None and (call.state == "in-collective" or call.name == torch.BACKWARD)
    is_through_a_thread = doing.on is not None and doing.activity.state == "in-collective"
    return is_collective or is_through_a_thread or bool(doing.call_source or call_that_all_must_make(stack))


def calls_as_master(doing: Doing) -> bool:
    return doing.actor.number in (0, None) and call_that_all_must_make(doing.stack) is not None


def rank_condition(job: JobOutline, doing: Doing, other: Doing | None = None) -> Parting | None:
    """The `if` on the rank that lets `doing` come to where it is, unless `other` stands under it too.

    It needs no more than the lines above a frame, which every dump has.
    """
    mine, theirs = _block_on_rank(job, doing), other and _block_on_rank(job, other)
    if mine is None or (theirs and theirs[1] == mine[1]):
        return None
    frame, header = mine
    line = code_line(job, frame._replace(line=header.line))
    weight = Weight.BREAKS_A_TIE if calls_as_master(doing) else Weight.NONE
    return Parting(PartingKind.OWN_CALL, doing.basis.source, line, weight, is_on_rank=True)


def _block_on_rank(job: JobOutline, doing: Doing) -> tuple[Frame, Header] | None:
    frames = user_frames(doing.stack)
    blocks = ((frame, header) for frame in frames for header in reversed(enclosing(frame, job.code)))
    return next((block for block in blocks if block[1].tests_the_rank), None)
