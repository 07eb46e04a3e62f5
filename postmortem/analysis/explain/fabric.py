"""The network, or a device, and not the code."""

from collections.abc import Iterator

from postmortem.analysis.explain import hangs
from postmortem.analysis.explain.mismatch import compare_calls
from postmortem.analysis.facts.index import earliest, hosts_named_by, hosts_of
from postmortem.analysis.graph import Graph, reports
from postmortem.knowledge import torch
from postmortem.model.explanation import Doubt, Explanation, Op, Point, Strength, Support, Trouble
from postmortem.model.facts import Failed, Reason, Signature, Value
from postmortem.model.faults import FaultKind
from postmortem.model.reports import FailureKind


def stuck_fabric(graph: Graph) -> Iterator[Explanation]:
    """A collective that all its members entered, with the same operation and size, and that does not finish."""
    if graph.waits.awaited or graph.waits.overtaken or graph.waits.laggards:
        return
    for op in graph.waits.ops:
        if call := _call_of_all(graph, op):
            waiters = tuple(graph.waits.waiters(op))
            is_counted = op.group is not None and op.group.is_default and not graph.job.size_is_stated
            yield Explanation(
                kind=FaultKind.FABRIC,
                root=Trouble.WAIT,
                strength=Strength.SEEN,
                facts=(call,),
                onset=graph.first_timeout,
                victims=waiters,
                place=graph.facts.doing(waiters[0]).place,
                op=op,
                support=(Support(Point.SAME_CALL, (call,), about=waiters), *hangs.standing(graph)),
                doubts=hangs.doubts(graph, Doubt.NO_REASON, Doubt.SIZE_UNKNOWN if is_counted else None),
            )
            return


def _call_of_all(graph: Graph, op: Op) -> Value | None:
    """The call that every member is shown to wait in, as its oldest. None where the input lacks a member or a size."""
    group = op.group
    if group is None or not group.size_is_known or group.unseen or len(group.members) < 2:
        return None
    if any(graph.waits.oldest_op(member) is not op for member in group.members):
        return None
    entries = {graph.facts.reached(actor)[group.name]: entry for actor, entry in graph.waits.entries_in(op).items()}
    split = compare_calls(graph, entries)
    if len(split) != 1 or len(split[0].actors) != len(group.members):
        return None
    call = split[0].value.value
    is_compared = isinstance(call, Signature) and (call.elements is not None or call.op in torch.WITHOUT_DATA)
    return split[0].value if is_compared else None


def broken_network(graph: Graph) -> Iterator[Explanation]:
    """An error of the transport that came before any timeout."""
    errors = sorted(graph.roots(reports.transport_errors(graph.facts)), key=lambda fact: fact.is_generic)
    links = _links_down(graph) if errors or graph.facts.gave_up(Reason.TIMEOUT) else []
    is_vague = not links and all(error.is_generic for error in errors)
    # A peer that died gives the vaguest errors too.
    if not (errors or links) or (is_vague and graph.sole_silent):
        return
    yield Explanation(
        kind=FaultKind.NETWORK_ERROR,
        root=Trouble.TRANSPORT,
        strength=Strength.INFERRED,
        facts=(*errors, *links),
        onset=earliest(errors or links),
        hosts=hosts_of(fact.actor for fact in links) or hosts_named_by(errors),
        support=(Support(Point.TRANSPORT_ERROR, tuple(errors)), Support(Point.HOST_RECORD, tuple(links))),
        doubts=frozenset([Doubt.NO_REASON] if is_vague else []),
    )


def _links_down(graph: Graph) -> list[Failed]:
    records = graph.roots(graph.facts.records(Failed))
    return [fact for fact in records if fact.kind is FailureKind.TRANSPORT and (fact.same_process or fact.same_time)]
