"""A callback that has told a trainer to stop, save or evaluate, on some ranks only."""

from collections.abc import Iterator

from msgspec.structs import replace

from postmortem.analysis.parting.pair import Pair, all_values, line_of
from postmortem.knowledge import code
from postmortem.model.parting import Parting, PartingKind, Weight
from postmortem.model.statements import Statement


def raised_flags(pair: Pair) -> Iterator[Parting]:
    theirs = all_values(pair.theirs)
    raised = [name for name, value in all_values(pair.mine).items() if (value, theirs.get(name)) == ("True", "False")]
    for flag in filter(code.STEERS_A_TRAINER.search, raised):
        stops = flag.endswith(code.STOP_A_TRAINER)
        for setter, condition in _setters(pair, flag.rpartition(".")[2]):
            yield Parting(
                PartingKind.END_OF_EPOCH if stops else PartingKind.OWN_CALL,
                pair.mine.basis.source,
                line_of(pair.job, condition),
                Weight.CERTAIN,
                is_proven=True,
                way="break" if stops else "",
                tested=(flag,),
                origin=line_of(pair.job, setter) if setter is not condition else None,
            )


def likeliest_stop(pair: Pair, parting: Parting) -> Parting | None:
    """Where no variable holds the trainer, so that its flags could not be read."""
    mine = all_values(pair.mine)
    for attribute in code.STOP_A_TRAINER if parting.kind is PartingKind.END_OF_EPOCH else ():
        for setter, condition in _setters(pair, attribute):
            if not any(name.endswith(f".{attribute}") for name in mine):
                return replace(
                    parting, line=line_of(pair.job, condition), origin=line_of(pair.job, setter), way="break"
                )
    return None


def _setters(pair: Pair, attribute: str) -> Iterator[tuple[Statement, Statement]]:
    """Each with the innermost `if` that holds it, or where there is none, with itself."""
    for statements in pair.job.statements.values():
        for setter in statements:
            if setter.kind == "set" and any(target.endswith(f".{attribute}") for target in setter.targets):
                around = [each for each in statements if each.kind == "if" and each.holds(setter.line)]
                yield setter, around[-1] if around else setter
