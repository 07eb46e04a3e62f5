"""The diagnosis: all that a report shows, decided in advance."""

import re
from collections.abc import Mapping
from typing import Literal, NamedTuple

from msgspec import Struct, field

from postmortem.activity.frames import Frame
from postmortem.knowledge.acts import State
from postmortem.knowledge.framework import Noun
from postmortem.model.common import Gap, Source
from postmortem.model.recorded import MemoryCurve
from postmortem.model.stacks import StackKind

Outcome = Literal["hang", "crash", "slow", "healthy", "unknown"]
Confidence = Literal["high", "medium", "low"]
Cause = Literal[
    "missed-collective",
    "mismatched-collective",
    "early-exit",
    "data-stall",
    "io-stall",
    "lock-deadlock",
    "stuck-task",
    "wait-cycle",
    "unschedulable",
    "compiling",
    "slow",
    "startup",
    "shutdown",
    "stopped",
    "fabric",
    "signal",
    "exception",
    "host-oom",
    "device-oom",
    "terminated",
    "device-fault",
    "undetermined",
    "none",
]
Action = Literal["fix", "restart", "restart-elsewhere", "wait", "investigate", "none"]
Blame = Literal["culprit", "suspect", "victim", "none"]

_REPORT_START = re.compile(
    rb'(?:<!doctype html>\s*)?<!-- postmortem report -->|\{\s*"schema": \d+,\s*"generator": "postmortem '
    rb"|postmortem verdict: "
)


def is_report(head: bytes) -> bool:
    """Whether a file that starts so is a rendered diagnosis, and therefore no evidence."""
    return _REPORT_START.match(head) is not None


class Claim(Struct, frozen=True):
    text: str
    source: Source
    quote: tuple[str, ...] = ()
    """The lines that it rests on."""


class HeldValue(NamedTuple):
    value: str
    ranks: tuple[int, ...]
    holders: str
    """Ready to show: "ranks 0-2"."""


class VariableView(NamedTuple):
    name: str
    by_value: tuple[HeldValue, ...]
    """The rarest first."""


class PartingView(Struct, frozen=True):
    """The statement at which the ranks went apart."""

    frame: Frame
    statement: str
    is_proven: bool
    values: tuple[VariableView, ...] = ()


class Verdict(Struct, frozen=True):
    outcome: Outcome
    cause: Cause
    confidence: Confidence
    summary: str
    culprits: tuple[int, ...] = ()
    culprit_ids: tuple[str, ...] = ()
    suspect_ids: tuple[str, ...] = ()
    hosts: tuple[str, ...] = ()
    location: Frame | None = None
    evidence: tuple[Claim, ...] = ()
    next_steps: tuple[str, ...] = ()
    known_failure: str | None = None
    """The id of its entry in the catalogue."""
    parting: PartingView | None = None
    action: Action = "investigate"
    """What a scheduler should do."""
    label: str = ""
    """A few words for the cause, where its usual ones would mislead."""
    located: str = ""
    """Whose line `location` is, where that is not simply the culprits'."""


class ShownFrame(NamedTuple):
    function: str
    file: str | None
    line: int | None
    native: bool
    user: bool
    """Whether it is the user's own code."""


class RankView(Struct, frozen=True):
    id: str
    number: int | None
    host: str | None
    pid: int | None
    state: State
    blame: Blame = "none"
    detail: str = ""
    """What it is doing, in a few words: "in all_reduce #1042"."""
    location: Frame | None = None
    origin: str = ""
    """Where its number came from."""
    python: tuple[ShownFrame, ...] = ()
    """The stack of the thread that does its work. Equal stacks are one object."""
    native: tuple[ShownFrame, ...] = ()
    title: str = ""
    """What it is called, where it has no number."""
    broader: tuple[str, ...] = ()
    """Ever vaguer forms of `detail`, for when it is told together with others."""


class StackGroup(Struct, frozen=True):
    """The threads that share one stack, in the last sample."""

    kind: StackKind
    count: int
    ranks: tuple[int, ...]
    rank_ids: tuple[str, ...]
    frames: tuple[ShownFrame, ...]
    idle: bool
    """A background thread with nothing to do, or a launcher that waits for its children."""
    thread_names: tuple[str, ...] = ()
    of_tasks: bool = False
    """Whether they are asyncio's tasks, and no threads."""


class Node(Struct, frozen=True):
    """A node of the wait-for graph, with what is alike already folded into it."""

    id: str
    kind: Literal["ranks", "collective", "lock", "worker", "file"]
    label: str
    detail: str = ""
    blame: Blame = "none"
    rank_ids: tuple[str, ...] = ()
    claim: int | None = None
    """Which of the verdict's claims bears it out, counting from 1."""


class Edge(Struct, frozen=True):
    """`waiter` waits for `awaited`; both are node ids."""

    waiter: str
    awaited: str
    on_path: bool = False
    """Whether it leads to a culprit."""
    in_cycle: bool = False


class Position(Struct, frozen=True):
    value: int
    ranks: str
    """Ready to show: "ranks 0-4, 6-127"."""
    count: int
    behind: bool
    detail: str = ""


class ProgressView(Struct, frozen=True):
    """Who stands at which number, furthest first."""

    title: str
    """A group, or a loop variable."""
    unit: str
    positions: tuple[Position, ...]


class Moment(Struct, frozen=True):
    """One entry of a crash's timeline, its repeats folded."""

    time: str
    """Ready to show; empty where the input has none."""
    who: str
    text: str
    role: Literal["earlier", "first", "alike", "consequence"]
    """One moment at most is the first. `alike` is another report of the same trouble."""
    source: Source
    repeats: int = 1
    """How often the thing happened, however many lines tell of it."""
    others: str = ""
    """Who else reported the same, in words of their own."""


class JobView(Struct, frozen=True):
    id: str
    command: str
    outcome: Outcome
    cause: Cause
    summary: str


class Discrepancy(NamedTuple):
    """Something that is not as it was in a good run."""

    label: str
    bad: str
    good: str


class OddMessage(NamedTuple):
    text: str
    source: Source
    times: int


class RunComparison(Struct, frozen=True):
    """The job beside a good run."""

    changes: tuple[Discrepancy, ...] = ()
    only_bad: tuple[OddMessage, ...] = ()
    only_good: tuple[OddMessage, ...] = ()
    notes: tuple[str, ...] = ()
    """What could not be compared, or was left out."""


class Diagnosis(Struct, frozen=True):
    verdict: Verdict
    noun: Noun = "rank"
    """What this job's users call a rank."""
    job: str = ""
    other_jobs: tuple[str, ...] = ()
    jobs: tuple[JobView, ...] = ()
    """This one and those that were alive together with it, the worst first. Empty where it was alone."""
    named_hosts: tuple[str, ...] = ()
    """Every host that the evidence names, with a rank or without, so that anonymizing misses none."""
    ranks: tuple[RankView, ...] = ()
    actors: tuple[RankView, ...] = ()
    """The drivers, actors and engines that are no ranks."""
    stack_groups: tuple[StackGroup, ...] = ()
    """The most telling first, the idle last."""
    nodes: tuple[Node, ...] = ()
    edges: tuple[Edge, ...] = ()
    progress: tuple[ProgressView, ...] = ()
    """Those on the way to a culprit first."""
    more_progress: int = 0
    """How many more groups and variables there are."""
    timeline: tuple[Moment, ...] = ()
    code: Mapping[int, str] = field(default_factory=dict)
    """The source around `verdict.location`, by line number."""
    environment: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    """By host, then by label: versions, hardware, memory, variables."""
    memory_curves: tuple[MemoryCurve, ...] = ()
    gaps: tuple[Gap, ...] = ()
    captured: tuple[float, float] | None = None
    """When the first and the last sample that it rests on were taken."""
    commands: tuple[str, ...] = ()
    """The distinct command lines of its launchers, or else of its drivers or ranks."""
    against: RunComparison | None = None
