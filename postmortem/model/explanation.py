"""Why a job is as it is: what the explainers offer, and what the wording is made from."""

import enum
from typing import Literal, NamedTuple, TypeVar

from msgspec import Struct, field

from postmortem.activity.frames import Frame
from postmortem.model.diagnosis import Confidence
from postmortem.model.facts import Actor, Doing, Fact, Value
from postmortem.model.faults import FaultKind
from postmortem.model.parting import CodeLine, Difference, Parting, Printout

_Fact = TypeVar("_Fact", bound=Fact)


class Strength(enum.IntEnum):
    NONE = 0
    """It only restates a symptom."""
    INFERRED = 1
    """By elimination, or from a sign that has other readings."""
    SEEN = 2
    """A stack or a report shows it."""
    PROVEN = 3
    """A number, or a statement by the one who knows, shows it."""


class Trouble(enum.Enum):
    """The kinds of root. `analysis/graph/consequences.py` says which of them accounts for which."""

    HOST_FAULT = enum.auto()
    FAILURE = enum.auto()
    DOUBTFUL_FAILURE = enum.auto()
    NOTICE = enum.auto()
    """A scheduler has taken the job's hosts away."""
    DISAGREEMENT = enum.auto()
    FROZEN_RANK = enum.auto()
    STUCK_RANK = enum.auto()
    """A rank is seen to be held up by its own doing."""
    STARTUP = enum.auto()
    TRANSPORT = enum.auto()
    DEAD_PEER = enum.auto()
    WAIT = enum.auto()
    LOST_PEER = enum.auto()
    WARNING = enum.auto()
    STANDSTILL = enum.auto()
    LATE_NOTICE = enum.auto()
    """A time limit or a cancellation."""
    SIGTERM = enum.auto()
    INTERRUPT = enum.auto()
    EXIT = enum.auto()
    COMPILING = enum.auto()
    STRAGGLER = enum.auto()


class Doubt(enum.Enum):
    """Each takes a grade off the confidence. Some have advice on what to collect."""

    ONE_SAMPLE = enum.auto()
    FEW_SAMPLES = enum.auto()
    RANKS_UNSEEN = enum.auto()
    SIZE_UNKNOWN = enum.auto()
    NO_STACK = enum.auto()
    """We know that the culprit is absent, but not what it does."""
    NO_NUMBER = enum.auto()
    STILL_MOVING = enum.auto()
    MAY_NEVER_END = enum.auto()
    SOME_STILL = enum.auto()
    VOTE = enum.auto()
    TIE = enum.auto()
    PATH_UNPROVEN = enum.auto()
    """The blame rests on the likeliest way through the code."""
    UNCOMPARED = enum.auto()
    """The input lacks what the peers brought to the collective."""
    WAIT_UNSEEN = enum.auto()
    """The victims are only on the CPU, where a wait for a GPU looks as work does."""
    UNTRIED_ON_HARDWARE = enum.auto()
    """The rule has met only the pretend GPU of our tests."""
    WAIT_INFERRED = enum.auto()
    """Nothing shows whom it waits for, and the culprit is the only one at work."""
    WRITER_INFERRED = enum.auto()
    NO_REASON = enum.auto()
    RECORD_UNTIED = enum.auto()
    RIVAL = enum.auto()
    ONLY_A_WARNING = enum.auto()
    NO_EXIT_STATUS = enum.auto()
    LINES_FOLDED = enum.auto()
    """Ray has printed one line for several ranks'."""


class Group(Struct, eq=False):
    name: str
    description: str = ""
    backend: str = ""
    members: list[Actor] = field(default_factory=list)
    is_default: bool = False
    is_listed: bool = False
    """Whether `members` is the group's own list, in its order, and not just those seen to use it."""
    size_is_known: bool = False
    unseen: int = 0
    """How many more members it may have."""
    has_p2p: bool = False


Phase = Literal["work", "startup", "shutdown"]


class Op(Struct, eq=False):
    """Something that needs other ranks: a collective, a send or a receive, a rendezvous."""

    name: str = ""
    """Empty where it is only known to be some collective."""
    group: Group | None = None
    seq: int | None = None
    phase: Phase = "work"
    peer: Actor | None = None
    """The other end of a send or a receive."""
    barrier: str | None = None

    @property
    def may_be_on_device(self) -> bool:
        return self.group is not None and self.group.backend != "gloo"


class Side(NamedTuple):
    """The actors that agree on a value."""

    actors: tuple[Actor, ...]
    value: Value
    """The first one's, as is `doing`."""
    doing: Doing | None = None


class Point(enum.Enum):
    """What some facts are cited for. Each has its words in `wording/claims/`."""

    WHEREABOUTS = enum.auto()
    STILL = enum.auto()
    AWAITS = enum.auto()
    SCHEDULED = enum.auto()
    BEHIND = enum.auto()
    OTHER_TURN = enum.auto()
    OVERTAKEN = enum.auto()
    NOT_STARTED = enum.auto()
    STARTED = enum.auto()
    SENT_AND_EXPECTED = enum.auto()
    SAME_CALL = enum.auto()
    SAME_PROGRAM = enum.auto()
    IN_FLIGHT = enum.auto()
    NAMED_MISSING = enum.auto()
    RECORDED = enum.auto()
    ADVANCED = enum.auto()
    COMPILED = enum.auto()
    SEEN_COMPILING = enum.auto()
    RECOMPILES = enum.auto()
    LAGGED = enum.auto()
    WATCHED = enum.auto()

    FIRST_FAILURE = enum.auto()
    OTHER_FAILURE = enum.auto()
    FAILURES_REASON = enum.auto()
    HOST_RECORD = enum.auto()
    ONLY_FAILED_CHILD = enum.auto()
    ALONE_AT_SHUTDOWN = enum.auto()
    ALL_OTHERS_GAVE_UP = enum.auto()
    ONLY_ONE_WITHOUT_STACK = enum.auto()
    MISLEADING_ROOT_CAUSE = enum.auto()

    TIMED_OUT = enum.auto()
    LOST_PEER = enum.auto()
    TRIED_TO_JOIN = enum.auto()
    TRANSPORT_ERROR = enum.auto()
    RUNTIME_REPORTS = enum.auto()
    RUNTIME_WARNS = enum.auto()
    LAUNCHER_REPORTS = enum.auto()
    SCHEDULER_REPORTS = enum.auto()
    SIGNALLED = enum.auto()
    INTERRUPTED = enum.auto()
    ENDED_IN_ORDER = enum.auto()
    NOT_LISTED = enum.auto()
    LAST_STEP = enum.auto()
    LAST_LINE = enum.auto()
    STILL_AT_WORK = enum.auto()
    THEN_ENDED = enum.auto()
    UNKILLABLE = enum.auto()

    OUTLIVED = enum.auto()
    UNRELATED = enum.auto()


class Support(NamedTuple):
    """One link of an explanation, with the facts that bear it out."""

    point: Point
    facts: tuple[Fact, ...]
    about: tuple[Actor, ...] = ()
    """Whom it is about, where that is not those whose facts they are."""


class Explanation(Struct, frozen=True, kw_only=True):
    kind: FaultKind
    root: Trouble | None
    """None where it finds no trouble."""
    strength: Strength
    facts: tuple[Fact, ...] = ()
    """Those of the root. The first leads."""
    onset: Fact | None = None
    """The report with which the trouble began, if it began with one."""

    culprits: tuple[Actor, ...] = ()
    suspects: tuple[Actor, ...] = ()
    victims: tuple[Actor, ...] = ()
    hosts: tuple[str, ...] = ()
    place: Frame | None = None

    op: Op | None = None
    """What the victims wait in."""
    unfinished: Op | None = None
    """What the culprit alone has not finished."""
    chain: tuple[Actor | Op, ...] = ()
    """The waits that lead to the trouble, from the outermost. A cycle ends with a member that it has had before."""
    missed: tuple[Actor, Op] | None = None
    """A rank on that chain, and the collective that lacks it meanwhile."""
    sides: tuple[Side, ...] = ()
    """Of a disagreement. Where some are blamed, the side that is not comes last."""
    parting: Parting | None = None
    differences: tuple[Difference, ...] = ()
    last_words: Printout | None = None
    """What a culprit printed and its peers did not."""
    polling_loop: CodeLine | None = None
    """The `while` in which a culprit sleeps."""
    lock_holder: Actor | Doing | None = None
    """Who holds the file lock that the culprit waits for: a rank, with what it does, or some other process."""
    count: int = 0
    """How many failed alike, have joined, or lagged, as the kind has it."""
    total: int = 0
    """Out of how many."""
    seconds: float = 0.0

    support: tuple[Support, ...] = ()
    doubts: frozenset[Doubt] = frozenset()

    @property
    def confidence(self) -> Confidence:
        """High, less a grade for each doubt and for a root that is only inferred."""
        grades = len(self.doubts) + (self.strength is Strength.INFERRED)
        if self.strength is Strength.NONE or grades > 1:
            return "low"
        return "medium" if grades else "high"

    def lead(self, kind: type[_Fact]) -> _Fact:
        """The first of its facts that is of this class. Each kind of fault is known to have certain ones."""
        return next(fact for fact in self.facts if isinstance(fact, kind))
