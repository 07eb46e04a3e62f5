"""Python's tracebacks: chained, interleaved, cut off, without their indentation, or as IPython and rich draw them."""

import re

from msgspec import Struct, field
from msgspec.structs import replace

from postmortem.activity.frames import Frame, holds
from postmortem.knowledge.torch import SPAWN_JOIN
from postmortem.model.common import ProcessIds
from postmortem.model.events import (
    Crash,
    DeviceFault,
    DeviceOom,
    Event,
    HostOom,
    Interrupt,
    Mismatch,
    Raised,
    Relay,
    StartupFailure,
    Terminated,
    TracebackContext,
    TransportError,
    recast,
)
from postmortem.model.reports import (
    Reporter,
)
from postmortem.parsers.interning import intern_stack
from postmortem.parsers.logs.rows import HOST, N

HEADER = "Traceback (most recent call last)"
_LINKS = ("During handling of the above exception", "was the direct cause of the following")
# What stands above a traceback, and what it makes of it.
_PREFACES = {
    "Exception ignored in": TracebackContext.IGNORED,
    "Exception ignored while": TracebackContext.IGNORED,
    "--- Logging error ---": TracebackContext.IGNORED,
    "Error in atexit._run_exitfuncs": TracebackContext.IGNORED,
    "Error in sys.excepthook": TracebackContext.IGNORED,
    "Exception in thread ": TracebackContext.THREAD,
    "terminated with the following error": TracebackContext.CHILD,
    "Exception in device=": TracebackContext.CHILD,
    "Error executing job with overrides": TracebackContext.TRIMMED,
}
TRIGGERS_OF_A_BLOCK = (HEADER, '", line ', *_LINKS, *_PREFACES)
TRIGGERS = (*TRIGGERS_OF_A_BLOCK, "Error: ", "Exception: ")

_MOST_FRAMES = 300
_MOST_CHAINED = 4
_FRAMES = tuple(
    re.compile(pattern)
    for pattern in (
        rf'File "(?P<file>[^"]{{1,500}})", line (?P<line>{N})(?:, in ?(?P<function>\S{{0,200}})|$)',
        rf"^File (?P<file>[^\s\"]{{1,500}}):(?P<line>{N})(?:, in (?P<function>[\w.<>]{{1,200}})|$)",
        rf"^Cell (?P<file>In ?\[{N}\]), line (?P<line>{N})(?:, in (?P<function>\w{{1,200}}))?",
        rf"^│ (?P<file>\S{{1,500}}\.py):(?P<line>{N}) in (?P<function>\S{{1,200}})",
    )
)
_RAISED = re.compile(
    r"[ |]{0,12}(?P<module>(?:[A-Za-z_]\w{0,60}\.|<locals>\.){0,12})(?P<name>\w{1,80})(?:\(\w{1,80}\))?(?P<rest>:.*|$)"
)
_USUAL_NAME = re.compile(
    r"(?:_?[A-Z]\w*(?:Error|Exception|Interrupt|Exit|Timeout|Exceeded|NotFound|Failed|Failure)|Exception"
    r"|Stop(?:Async)?Iteration|BrokenProcessPool)"
)
_NO_MESSAGE = re.compile(r":\S|: [\w.\[\], |]{1,80} = ")
"""What follows a file's name, or a variable's in an annotated assignment."""
_NAME_TWICE = re.compile(r"^([\w.]{5,80}?)(?:: )?(?:\1(?![ ])(?:: )?)+(?:: )*")
_MESSAGE_TWICE = re.compile(r"(?<=: )(.{8,400}?)\1+$")
_CHILD = re.compile(rf"Process (?P<local_rank>{N}) terminated with|Exception in device=\w{{3}}:(?P<rank>{N})")
_RAY_TASK = re.compile(rf"ray::\S{{1,200}} \(pid=(?P<pid>{N}), ip=(?P<host>{HOST})")
_RERAISED = re.compile(
    r"Caught \w+ in (?:DataLoader worker|replica|pin memory)|CheckpointException ranks:|failed to import on the worker"
)
"""An exception that only carries another, whose own traceback stands below it."""
_OF_A_LOST_ACTOR = "failed to import on the worker"
_OF_ITS_OWN = (HostOom, DeviceOom, DeviceFault, Crash, Mismatch, TransportError)
_CONTROL_FLOW = re.compile(r"[\w.]*(?:Empty|StopIteration|KeyError|AttributeError|ImportError|ModuleNotFound)")


def frame_in(text: str) -> Frame | None:
    for pattern in _FRAMES:
        if found := pattern.search(text, 0, 1000):
            return Frame(found["function"] or "<module>", found["file"], int(found["line"]))
    return None


def is_raised(text: str, in_traceback: bool, above: str = "") -> bool:
    """Whether `text` is the line that names an exception. `above` is the line before it."""
    found = _RAISED.match(text)
    if not found:
        return False
    name, module, rest = found["name"], found["module"], found["rest"]
    if _USUAL_NAME.fullmatch(name):
        return in_traceback or len(rest) > 2
    if not in_traceback or name == "_RemoteTraceback" or name.endswith("Warning") or _NO_MESSAGE.match(rest):
        return False
    qualified = bool(module) and (bool(rest) or not text.startswith(" "))
    return (qualified and (name[0].isupper() or bool(rest))) or f"raise {name}" in above


def undoubled(text: str) -> str:
    """An exception's line, where several processes wrote each of its parts in turn."""
    once = _NAME_TWICE.sub(r"\1: ", text, count=1)
    return text if once == text or len(text) > 2000 else _MESSAGE_TWICE.sub(r"\1", once).strip()


def is_link(text: str) -> bool:
    return any(link in text for link in _LINKS)


def preface_in(text: str) -> tuple[TracebackContext, ProcessIds] | None:
    """What a line says of the traceback below it, and whose it says that is."""
    for words, context in _PREFACES.items():
        if words in text:
            found = _CHILD.search(text)
            numbers = {name: int(value) for name, value in found.groupdict().items() if value} if found else {}
            return context, ProcessIds(rank=numbers.get("rank"), local_rank=numbers.get("local_rank"))
    return None


def relayed_from(text: str) -> ProcessIds | None:
    """The worker whose frames follow, with no header, below Ray's line about it."""
    found = _RAY_TASK.search(text, 0, 500)
    return ProcessIds(found["host"], int(found["pid"])) if found else None


def most_telling(earlier: Event, later: Event) -> Event:
    """Of two exceptions in a chain, the one that says what went wrong."""
    if isinstance(later, _OF_ITS_OWN) and not isinstance(earlier, _OF_ITS_OWN):
        return later
    plain = isinstance(earlier, Raised) and earlier.trait is None
    handled = isinstance(later, Raised | StartupFailure | Interrupt | Terminated) or _CONTROL_FLOW.match(earlier.text)
    if plain and handled and earlier.text != later.text:
        return later
    if isinstance(earlier, Relay) or (isinstance(later, StartupFailure) and not isinstance(earlier, Raised)):
        return later
    # A caught exception's frames start at its handler. Those of the later one show the way there.
    outer = later.frames[-1:] if later.frames[-1:] != earlier.frames[-1:] else ()
    return replace(earlier, frames=intern_stack(earlier.frames + outer))


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip(" "))


class Traceback(Struct):
    """The tracebacks that are open in one stream. Without prefixes, several processes may write theirs at once."""

    heard: int
    """The number of its last line."""
    context: TracebackContext | None = None
    about: ProcessIds = field(default_factory=ProcessIds)
    open: int = 0
    interleaved: bool = False
    frames: list[Frame] = field(default_factory=list)
    cause: Event | None = None
    above: str = ""
    indent: int = 0
    """Of its last frame."""

    def is_source(self, text: str) -> bool:
        """Whether a line is a frame's source, which Python indents further than the frame. An exception it does not."""
        return bool(self.open and self.frames) and not self.interleaved and _indent(text) > self.indent > 0

    @property
    def awaits_original(self) -> bool:
        return self.open > 0 and isinstance(self.cause, Relay) and bool(_RERAISED.search(self.cause.text))

    def begin(self) -> None:
        self.interleaved |= self.open > 0 and bool(self.frames or self.open > 1 or HEADER in self.above)
        self.open += 1

    def add(self, frame: Frame, text: str) -> None:
        self.open, self.indent = self.open or 1, _indent(text) if text.lstrip().startswith("File ") else 0
        if self.interleaved and frame in self.frames:
            return
        if len(self.frames) >= _MOST_FRAMES:
            del self.frames[_MOST_FRAMES // 2]
        self.frames.append(frame)

    def end(self, raised: Event) -> Event | None:
        """The whole exception, given its last line; None where the worker's own traceback is still to come."""
        self.open = max(self.open - 1, 0)
        frames = dict.fromkeys(self.frames) if self.interleaved else self.frames
        event = replace(
            raised, frames=intern_stack(reversed(list(frames))), context=self.context, interleaved=self.interleaved
        )
        if raised.text == "Exception:" and holds(event.frames[:1], SPAWN_JOIN):
            # There an older mp.spawn raises a bare `Exception`, above its child's.
            event = recast(event, Relay, reporter=Reporter.SPAWN)
        if _RERAISED.search(raised.text) and self.cause is None:
            self.cause, self.open = recast(event, Relay), self.open + 1
            if not event.is_fatal and _OF_A_LOST_ACTOR in raised.text:
                self.context = TracebackContext.CHILD
            return None
        if self.cause and not self.interleaved:
            chain = (*(self.cause.lines or (self.cause.text,)), *(event.lines or (event.text,)))[-_MOST_CHAINED:]
            event = most_telling(self.cause, event)
            event = replace(event, lines=tuple(dict.fromkeys((*(event.lines or (event.text,))[:1], *chain))))
        self.cause = None
        return event

    def unfinished(self) -> Event | None:
        """What is known of it, if its stream ends here."""
        if self.cause and self.awaits_original:
            return recast(self.cause, Raised)
        return self.cause
