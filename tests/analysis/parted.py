"""A hung job, from a script, the line at which each rank waits, and its variables. Nothing is run."""

import textwrap

from msgspec.structs import replace

from postmortem.activity.frames import Frame
from postmortem.analysis.diagnose import explain
from postmortem.analysis.facts.index import Facts
from postmortem.analysis.facts.outline import JobOutline
from postmortem.analysis.graph import Graph
from postmortem.analysis.views.verdict import case_of, verdict_of
from postmortem.knowledge.acts import Act
from postmortem.model.facts import FrameValues, RankOutput
from postmortem.model.progress import TrainerState
from postmortem.model.stacks import Thread
from postmortem.parsers.registry import documents
from postmortem.probe.statements import statements_of
from postmortem.schema.capture import SourceRecord, encode
from tests.analysis.facts import RANKS, SAMPLED, doing, reached

FILE = "/job/fit.py"
SITE = "/env/site-packages/torch"
CALLS = {
    "backward": ("all_reduce", Frame("backward", f"{SITE}/autograd/__init__.py", 1)),
    "all_reduce": ("all_reduce", Frame("all_reduce", f"{SITE}/distributed/distributed_c10d.py", 1)),
    "barrier": ("barrier", Frame("barrier", f"{SITE}/distributed/distributed_c10d.py", 1)),
}


class Script:
    def __init__(self, source, backend="gloo"):
        self.lines, self.backend = textwrap.dedent(source).strip().splitlines(), backend
        self.facts, self.functions = [], set()

    def waits(self, ranks, *calls, printed=(), shared=(), **values):
        """`calls` are pieces of its lines, innermost first. `values` are those of its outermost frame."""
        frames = tuple(map(self._frame, calls))
        op, library = next(CALLS[name] for name in CALLS if name in self.lines[frames[0].line - 1])
        self.functions.update(frame.function for frame in frames)
        held = {name.replace("__", "."): str(value) for name, value in values.items()}
        for rank in ranks:
            more = {
                "python": Thread("python", (library, *frames), SAMPLED.source),
                "location": frames[0],
                "variables": FrameValues(SAMPLED.source, {frames[-1].function: held}, TrainerState()),
                "output": RankOutput(SAMPLED.source, printed, shared, writers=3),
            }
            self.facts.append((rank, op, replace(doing(rank, Act.COLLECTIVE, op), **more)))
        return self

    def _frame(self, piece):
        (number,) = (number for number, line in enumerate(self.lines, 1) if piece in line)
        above = [line for line in self.lines[:number] if line[:1].isalpha()]
        function = above[-1][4:].partition("(")[0] if above[-1].startswith("def ") else "<module>"
        return Frame(function, FILE, number)

    def verdict(self):
        size, stored = len(self.facts), statements_of(tuple(self.lines), frozenset(self.functions))
        data = encode(SourceRecord({FILE: dict(enumerate(self.lines, 1))}, {FILE: stored}))
        (source,) = next(each for each in documents() if each.recognises(data)).parse(data, "source.json")
        outline = JobOutline(
            ranks=RANKS[:size],
            size=size,
            size_is_known=True,
            code={FILE: source.lines},
            code_sources={(FILE, number): source.source for number in source.lines},
            statements={FILE: source.statements},
        )
        views = [reached(rank, 9, op, shape=(), members=range(size)) for rank, op, _ in self.facts]
        views = [replace(view, group=replace(view.group, backend=self.backend)) for view in views]
        graph = Graph(Facts(outline, [*(each for _, _, each in self.facts), *views]))
        return verdict_of(case_of(graph, explain(graph)))

    def check(self, culprits, statement, proven):
        verdict = self.verdict()
        found = (verdict.parting.statement, verdict.parting.is_proven) if verdict.parting else (None, None)
        assert (list(verdict.culprits), *found) == (culprits, statement, proven), verdict.summary
        return verdict
