"""Asks the user's code where one rank went another way than another, and whose fault that is. Nothing is run."""

from dataclasses import replace

from postmortem.analysis.facts.outline import JobOutline
from postmortem.analysis.parting import branches
from postmortem.analysis.parting.differences import with_origin
from postmortem.analysis.parting.forks import is_alike_everywhere
from postmortem.analysis.parting.loops import left_loop
from postmortem.analysis.parting.pair import Pair, all_values
from postmortem.analysis.parting.unused_parameters import unused_parameters
from postmortem.knowledge import code
from postmortem.model.facts import Doing
from postmortem.model.parting import Parting, PartingKind, Weight


def parting_of(job: JobOutline, mine: Doing, theirs: Doing) -> Parting | None:
    """The likeliest way by which `mine` has left the path of `theirs`."""
    pair = Pair(job, mine, theirs)
    skips = list(branches.skipped_calls(pair))
    candidates = [*branches.own_calls(pair), *skips, branches.rank_condition(job, mine, theirs)]
    if _has_entered_their_loops(pair, skips):
        candidates.append(left_loop(pair))
    if not any(each.is_proven or each.weight for each in skips):
        candidates.append(unused_parameters(pair))
    best = max(filter(None, candidates), key=_merit, default=None)
    return best and with_origin(pair, _with_caution(pair, best))


def _merit(parting: Parting) -> tuple[bool, bool]:
    """Among equals the first wins: a branch says more than the loop that it is in."""
    return parting.is_proven, parting.weight > Weight.NONE


def _has_entered_their_loops(pair: Pair, skips: list[Parting]) -> bool:
    """Not if they are in a branch of their own, as the master is that evaluates alone."""
    theirs = branches.rank_condition(pair.job, pair.theirs, pair.mine)
    return not (theirs and theirs.weight) and not any(each.is_proven and not each.way for each in skips)


def _with_caution(pair: Pair, parting: Parting) -> Parting:
    """A path that is only likely counts for less where something else would put the ranks in the same places."""
    if parting.is_proven or parting.kind is PartingKind.OWN_CALL:
        return parting
    if parting.kind is PartingKind.SKIPPED_CALL and pair.lead.is_in_turns and pair.may_run_ahead:
        return replace(parting, weight=Weight.NONE)
    is_rivalled = _may_have_made_more_calls(pair)
    return replace(parting, weight=min(parting.weight, Weight.BREAKS_A_TIE)) if is_rivalled else parting


def _may_have_made_more_calls(pair: Pair) -> bool:
    """Whether they may lag because of a collective under a condition, which they took in some earlier turn."""
    mine = all_values(pair.mine)
    for frame in pair.their_frames:
        statements = pair.statements_in(frame)
        loops = [each for each in statements if each.is_loop and each.holds(frame.line)]
        branches_in_loop = (each for each in statements if each.kind == "if" and loops and loops[0].holds(each.line))
        calling = (each for each in branches_in_loop if any(map(code.COLLECTIVE.search, each.calls)))
        if any(not (each.holds(frame.line) or is_alike_everywhere(pair, each, mine)) for each in calling):
            return True
    return False


def weight_against(job: JobOutline, mine: Doing, theirs: Doing) -> Weight:
    """What the code holds against `mine`, in view of what it holds against `theirs`."""
    own, other = (parting_of(job, *pair) for pair in ((mine, theirs), (theirs, mine)))
    if own is None or (other and other.weight >= own.weight):
        return Weight.NONE
    is_contested = other is not None and other.weight > Weight.NONE and own.weight is not Weight.CERTAIN
    return Weight.NONE if is_contested else own.weight
