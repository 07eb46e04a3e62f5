"""DDP reduces a bucket of gradients once all of them are there. A rank that left a parameter unused never does."""

from postmortem.activity.classify import read_python
from postmortem.analysis.parting.conditions import evaluate, names_in
from postmortem.analysis.parting.forks import is_alike_everywhere
from postmortem.analysis.parting.pair import Pair, all_values, line_of
from postmortem.knowledge import code, torch
from postmortem.model.parting import Parting, PartingKind, Weight
from postmortem.model.statements import Statement


def unused_parameters(pair: Pair) -> Parting | None:
    """I have got through the same backward that they still wait in."""
    if not (_are_in_backward(pair) and _am_past_it(pair) and _reduces_only_whole_buckets(pair)):
        return None
    statements = (each for file in pair.job.statements.values() for each in file)
    in_models = [each for each in statements if each.kind == "if" and each.function in code.RUN_THE_MODEL]
    ways = {each: _ways(pair, each) for each in in_models if _may_turn_on_the_batch(pair, each)}
    proven = [each for each, (mine, theirs) in ways.items() if None not in (mine, theirs) and mine != theirs]
    likeliest = next(iter(proven or [each for each, way in ways.items() if None in way]), None)
    return Parting(
        PartingKind.UNUSED_PARAMETERS,
        pair.mine.basis.source,
        line_of(pair.job, likeliest) if likeliest else None,
        Weight.CERTAIN if proven else Weight.OUTRANKS_THE_VOTE,
        is_proven=bool(proven),
        tested=names_in(likeliest.test) if likeliest else (),
    )


def _are_in_backward(pair: Pair) -> bool:
    call = read_python(pair.theirs.stack).call
    return call is not None and call.name == torch.BACKWARD and not pair.may_run_ahead


def _am_past_it(pair: Pair) -> bool:
    """In the same turn of the same loop."""
    lead = pair.lead
    return (lead.amount or 0) > 0 and lead.loop is not None and not lead.is_in_turns and not pair.loop_that_i_left


def _reduces_only_whole_buckets(pair: Pair) -> bool:
    values = all_values(pair.mine)
    wrappers = [name for name, value in values.items() if value == torch.DDP]
    return any(values.get(f"{name}.{torch.DDP_FINDS_UNUSED}") != "True" for name in wrappers)


def _may_turn_on_the_batch(pair: Pair, statement: Statement) -> bool:
    is_of_the_module = all(name.startswith("self.") for name in names_in(statement.test))
    return not is_of_the_module and not is_alike_everywhere(pair, statement, all_values(pair.mine))


def _ways(pair: Pair, statement: Statement) -> tuple[bool | None, bool | None]:
    """The model has returned, but its caller most often has the arguments under the same names."""
    mine, theirs = (evaluate(statement.test, all_values(doing), doing.actor.ids) for doing in (pair.mine, pair.theirs))
    return mine, theirs
