"""What sets the culprits of a hang apart from their peers: the values that differ, and what they alone printed."""

from msgspec.structs import replace

from postmortem.analysis.graph import Graph
from postmortem.analysis.parting.differences import differences, sole_setting
from postmortem.analysis.parting.pair import code_line, line_of, loops_around
from postmortem.analysis.parting.printed import last_words
from postmortem.model.explanation import Explanation
from postmortem.model.facts import Doing
from postmortem.model.parting import CodeLine, Difference, Parting, PartingKind

_ENOUGH_PEERS = 64
_LINES_OF_A_POLL = 5


def with_contrast(graph: Graph, explanation: Explanation) -> Explanation:
    sides, parting = explanation.sides, explanation.parting
    odd = explanation.culprits or (sides[-1].actors if sides else ())
    if explanation.kind.outcome != "hang" or not odd:
        return explanation
    mine, blamed = list(map(graph.facts.doing, odd)), set(odd)
    peers = [doing for doing in graph.facts.seen if doing.actor not in blamed]
    # A rank that is merely held up differs from its peers in whatever they have set since.
    values = differences(graph.job, mine, peers, parting.tested if parting else ()) if sides or parting else []
    printed = (parting and parting.printout) or last_words(mine[0], peers[:_ENOUGH_PEERS])
    return replace(
        explanation,
        parting=parting or _likeliest_setting(graph, values),
        differences=tuple(values),
        last_words=printed if explanation.culprits else None,
        polling_loop=_polling_loop(graph, mine[0]),
    )


def _likeliest_setting(graph: Graph, values: list[Difference]) -> Parting | None:
    """Where no branch explains a disagreement: a variable that differs, and is set once."""
    for difference in values:
        if setter := sole_setting(graph.job, difference.name):
            return Parting(
                PartingKind.SETTING, difference.source, line_of(graph.job, setter), tested=(difference.name,)
            )
    return None


def _polling_loop(graph: Graph, doing: Doing) -> CodeLine | None:
    """`while True` says nothing of what it waits for."""
    frame = doing.location
    if frame is None or doing.activity.state != "sleeping":
        return None
    for loop in loops_around(graph.job, frame)[-1:]:
        is_short = (frame.line or 0) - loop.line <= _LINES_OF_A_POLL
        if is_short and loop.text.startswith("while ") and not loop.text.startswith("while True"):
            return code_line(graph.job, frame._replace(line=loop.line))
    return None
