"""The statements by which one rank may have got round the call that another waits in."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

from postmortem.activity.frames import Frame, last_name
from postmortem.analysis.parting import printed
from postmortem.analysis.parting.conditions import evaluate, names_in
from postmortem.analysis.parting.pair import Pair, all_values, values_in
from postmortem.knowledge import code
from postmortem.model.parting import Printout
from postmortem.model.statements import Statement


class Fork(NamedTuple):
    statement: Statement
    depth: int
    """Of its frame among the waiting rank's, from the outermost."""
    way: str
    """`continue`, `break`, `return` or `except`. Empty for an `if` that holds the call."""
    is_proven: bool = False
    printout: Printout | None = None


def forks(pair: Pair) -> list[Fork]:
    """Those by which I may have got round their call, less those that the values or the output rule out.

    The nearest to that call comes first. A rank that is behind has got round nothing.
    """
    if (pair.lead.amount or 0) < 0:
        return []
    found = [fork for depth, frame in enumerate(pair.their_frames) for fork in _in_frame(pair, depth, frame)]
    found.sort(key=lambda fork: (-fork.depth, abs((pair.their_frames[fork.depth].line or 0) - fork.statement.line)))
    return [checked for fork in found if (checked := _checked(pair, fork))]


def _in_frame(pair: Pair, depth: int, frame: Frame) -> Iterator[Fork]:
    statements, line, my_line = pair.statements_in(frame), frame.line or 0, pair.my_line_in(depth)
    if my_line == line:
        return
    for each in statements:
        if each.kind == "except" and line in each.other:
            if my_line not in each.other:
                yield Fork(each, depth, "except")
        elif each.kind == "if" and each.holds(line):
            if not _am_in_the_same_branch(pair, depth, each):
                yield Fork(each, depth, "")
        elif each.jump and not (each.is_loop or each.holds(line)) and _jumps_past(pair, depth, each):
            yield Fork(each, depth, "except" if each.kind == "except" else each.jump)


def _am_in_the_same_branch(pair: Pair, depth: int, statement: Statement) -> bool:
    branch = statement.body if pair.their_frames[depth].line in statement.body else statement.other
    return any(last_name(frame) == statement.function and frame.line in branch for frame in pair.my_frames)


def _jumps_past(pair: Pair, depth: int, guard: Statement) -> bool:
    frame, my_line = pair.their_frames[depth], pair.my_line_in(depth)
    line = frame.line or 0
    loops = [each for each in pair.statements_in(frame) if each.is_loop and each.holds(guard.line)]
    if my_line in guard.body:
        return True
    if guard.jump == "return":
        return my_line is None and (guard.line < line or any(loop.holds(line) for loop in loops))
    if not loops or not loops[-1].holds(line) or loops[-1].holds(my_line):
        return False
    loop = loops[-1]
    if guard.jump == "break":
        return pair.lead.loop is None or pair.lead.loop.line != loop.line or pair.lead.depth != depth
    # Whoever has left the loop after fewer turns than its peers have begun, has not left it by `continue`.
    return my_line is None or (pair.difference_in(list(loop.targets), frame) or 0) >= 0


def _checked(pair: Pair, fork: Fork) -> Fork | None:
    statement = fork.statement
    sign = printed.sign_of(pair, statement) if fork.way else printed.Sign(None)
    if sign.was_taken is not None:
        return fork._replace(is_proven=True, printout=sign.printout) if sign.was_taken else None
    if statement.holds(pair.my_line_in(fork.depth)) or (fork.way and _has_counted_it(pair, fork)):
        return fork._replace(is_proven=True)
    if statement.kind == "except":
        return fork
    is_mine = _by_the_condition(pair, fork)
    return None if is_mine is False else fork._replace(is_proven=bool(is_mine))


def _has_counted_it(pair: Pair, fork: Fork) -> bool:
    """Whether a number that only this branch sets, as `skipped += 1` does, is higher on my side."""
    frame = pair.their_frames[fork.depth]
    within = (each for each in pair.statements_in(frame) if each.kind == "set" and each.line in fork.statement.body)
    return any((pair.difference_in(list(each.targets), frame) or 0) > 0 for each in within if each.adds)


def _by_the_condition(pair: Pair, fork: Fork) -> bool | None:
    """Whether it sends me another way than it has sent them."""
    statement, who = fork.statement, pair.mine.actor.ids
    frame = pair.their_frames[fork.depth]
    their_way = frame.line in statement.body
    lasting = {name: value for name, value in all_values(pair.mine).items() if _lasts(name)}
    now = {**lasting, **values_in(pair.mine, frame)}
    # A `continue` was taken in some earlier turn, and an `if` round their call in the turn that they are in.
    turns = {} if fork.way else pair.their_turns
    my_way = evaluate(statement.test, {**now, **turns}, who)
    if is_alike_everywhere(pair, statement, now):
        return False
    if my_way is not None and my_way != their_way:
        return True
    has_not_changed = pair.my_line_in(fork.depth) is not None and fork.way in ("", "break")
    if has_not_changed and my_way is not None:
        return False
    return False if evaluate(statement.test, {**lasting, **turns}, who) == their_way else None


def _lasts(name: str) -> bool:
    """Whether a variable holds now what it held some turns ago."""
    return bool(code.SETTING.search(name) or code.RANK.search(name.rpartition(".")[2]))


def is_alike_everywhere(pair: Pair, statement: Statement, mine: Mapping[str, str]) -> bool:
    """Whether a condition reads only the loop's counters, and settings that are not seen to differ."""
    theirs = all_values(pair.theirs)

    def is_alike(name: str) -> bool:
        is_equal = name not in mine or mine[name] == theirs.get(name, mine[name])
        return name in pair.their_turns or (is_equal and bool(code.SETTING.search(name)))

    return not statement.on_rank and all(map(is_alike, names_in(statement.test)))
