"""Asks the user's code where one rank went another way than another, and whose fault that is. Nothing is run."""

from msgspec.structs import replace

from postmortem.analysis.facts.outline import JobOutline
from postmortem.analysis.parting import branches
from postmortem.analysis.parting.callbacks import raised_flags
from postmortem.analysis.parting.differences import with_origin
from postmortem.analysis.parting.loops import left_loop
from postmortem.analysis.parting.pair import Pair
from postmortem.analysis.parting.unused_parameters import unused_parameters
from postmortem.model.facts import Doing
from postmortem.model.parting import Parting, PartingKind, Weight


def parting_of(job: JobOutline, mine: Doing, theirs: Doing) -> Parting | None:
    """The likeliest way by which `mine` has left the path of `theirs`."""
    pair = Pair(job, mine, theirs)
    skips = list(branches.skipped_calls(pair))
    own = sorted((*branches.earlier_calls(pair), *branches.own_calls(pair)), key=lambda each: not each.weight)
    candidates = [*raised_flags(pair), *own, *skips, branches.rank_condition(job, mine, theirs)]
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
    if parting.is_proven or not (parting.kind is PartingKind.SKIPPED_CALL or parting.way == "break"):
        return parting
    may_have_run_ahead = pair.lead.is_in_turns and pair.may_run_ahead
    is_rivalled = may_have_run_ahead or any(branches.earlier_calls(pair.swapped()))
    return replace(parting, weight=Weight.NONE) if is_rivalled else parting


def weight_against(job: JobOutline, mine: Doing, theirs: Doing) -> Weight:
    """What the code holds against `mine`, in view of what it holds against `theirs`."""
    own, other = (parting_of(job, *pair) for pair in ((mine, theirs), (theirs, mine)))
    if own is None or (other and other.weight >= own.weight):
        return Weight.NONE
    is_contested = other is not None and other.weight > Weight.NONE and own.weight is not Weight.CERTAIN
    return Weight.NONE if is_contested else own.weight
