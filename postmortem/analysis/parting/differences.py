"""The variables that a condition tests, and those that differ from rank to rank and should not."""

from collections.abc import Collection, Iterator, Sequence

from msgspec.structs import replace

from postmortem.activity.movement import loop_counters
from postmortem.analysis.facts.outline import JobOutline
from postmortem.analysis.parting.pair import Pair, all_values, line_of
from postmortem.knowledge import code
from postmortem.model.facts import Actor, Doing
from postmortem.model.parting import Difference, Parting, PartingKind
from postmortem.model.statements import Statement

_AT_A_BRANCH = (PartingKind.OWN_CALL, PartingKind.SKIPPED_CALL)
_MOST_SHOWN = 6
_MOST_VALUES = 4
"""A variable that takes more values than this, and is not tested, differs by right."""


def differences(
    job: JobOutline, odd: Sequence[Doing], rest: Sequence[Doing], tested: Collection[str]
) -> list[Difference]:
    """Those that are tested come first. Of the others, only such as set the ranks of `odd` apart from the rest."""
    values = {doing: all_values(doing) for doing in (*odd, *rest) if doing.variables}
    mine, theirs = (next((values[doing] for doing in side if doing in values), {}) for side in (odd, rest))
    asked = [name for name in dict.fromkeys(_forms(tested)) if _tells(mine.get(name), theirs.get(name))]
    by_right = {name for each in _assignments(job) if each.is_by_right for name in each.targets}
    differing = [name for name in mine if mine[name] != theirs.get(name, mine[name]) and name not in by_right]
    others = [name for name in differing if name not in asked and _should_agree(name, mine[name], theirs[name])]
    odd_ones = {doing.actor for doing in odd}
    found = [difference_in(name, values) for name in asked]
    found += [each for name in others if _sets_apart(each := difference_in(name, values), odd_ones)]
    return [each for each in found if not _is_the_rank(each)][:_MOST_SHOWN]


def difference_in(name: str, values: dict[Doing, dict[str, str]]) -> Difference:
    holders: dict[str, list[Doing]] = {}
    for doing, own in values.items():
        if name in own:
            holders.setdefault(own[name], []).append(doing)
    rarest_first = sorted(holders.items(), key=lambda item: len(item[1]))
    first = rarest_first[0][1][0]
    source = first.variables.source if first.variables else first.basis.source
    return Difference(name, {value: tuple(each.actor for each in same) for value, same in rarest_first}, source)


def _forms(tested: Collection[str]) -> Iterator[str]:
    """`tokens.numel` is a method, whose object may have a length."""
    for name in tested:
        yield from (name, f"len({name})", f"len({name}.dataset)", f"len({name.rpartition('.')[0]})")


def _tells(mine: str | None, theirs: str | None) -> bool:
    """That both hold a tensor says nothing."""
    known = [value for value in (mine, theirs) if value is not None]
    return any(not value.startswith("<") for value in known)


def _should_agree(name: str, mine: str, theirs: str) -> bool:
    """A loss or a time is a float, and a counter differs because the ranks have parted."""
    last = name.removeprefix("len(").removesuffix(")").rpartition(".")[2]
    is_private = "." in name and last.startswith("_")
    is_float = any("." in value or value in ("nan", "inf", "-inf") for value in (mine, theirs))
    is_counter = last == "_" or (bool(loop_counters([last.lstrip("_")], ())) and not last.endswith("s"))
    return not (is_private or is_float or is_counter or code.DIFFERS_BY_RIGHT.search(last)) and _tells(mine, theirs)


def _sets_apart(difference: Difference, odd: set[Actor]) -> bool:
    holders = difference.holders.values()
    is_aligned = all(odd.issuperset(actors) or odd.isdisjoint(actors) for actors in holders)
    others_agree = sum(odd.isdisjoint(actors) for actors in holders) == 1
    return is_aligned and others_agree and len(holders) <= _MOST_VALUES


def _is_the_rank(difference: Difference) -> bool:
    may_be = len(difference.holders) > 2 or code.DIFFERS_BY_RIGHT.search(difference.name.rpartition(".")[2])
    return bool(may_be) and all(value == str(actors[0].number) for value, actors in difference.holders.items())


def _assignments(job: JobOutline) -> Iterator[Statement]:
    return (each for statements in job.statements.values() for each in statements if each.kind == "set")


def assignments_to(job: JobOutline, name: str) -> list[Statement]:
    return [each for each in _assignments(job) if name in each.targets]


def sole_setting(job: JobOutline, name: str) -> Statement | None:
    """The one assignment to a variable, if it stands in no loop."""
    setters = assignments_to(job, name)
    return setters[0] if len(setters) == 1 and not _loops_around(job, setters[0]) else None


def with_origin(pair: Pair, parting: Parting) -> Parting:
    """Follow a tested variable that differs back to where it is set.

    Where that is under an `if` in the loop, and it is a flag or a handle, the ranks parted at that `if`.
    """
    mine, theirs = all_values(pair.mine), all_values(pair.theirs)
    differing = (name for name in parting.tested if mine.get(name) != theirs.get(name) and name not in pair.their_turns)
    for name in differing if parting.line and parting.origin is None and not parting.is_on_rank else ():
        setters = assignments_to(pair.job, name)
        is_flag = not {"None", "True", "False"}.isdisjoint((mine.get(name), theirs.get(name)))
        deciding = [found for each in setters if is_flag and (found := _branch_in_a_loop(pair.job, each))]
        if len(deciding) == 1:
            return replace(parting, line=line_of(pair.job, deciding[0]), origin=parting.line, jump="")
        if len(setters) == 1:
            is_set_once = not is_flag and sole_setting(pair.job, name) and parting.kind in _AT_A_BRANCH
            kind = PartingKind.SETTING if is_set_once else parting.kind
            return replace(parting, kind=kind, origin=line_of(pair.job, setters[0]))
    return parting


def _loops_around(job: JobOutline, setter: Statement) -> list[Statement]:
    return [each for each in job.statements[setter.file] if each.is_loop and each.holds(setter.line)]


def _branch_in_a_loop(job: JobOutline, setter: Statement) -> Statement | None:
    around = [each for each in job.statements[setter.file] if each.holds(setter.line)]
    return around[-1] if _loops_around(job, setter) and not around[-1].is_loop else None
