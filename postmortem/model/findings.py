"""What a parser may yield."""

from msgspec import Struct

from postmortem.model.common import Gap, Identity
from postmortem.model.events import Event
from postmortem.model.progress import Counters, PoolResult, Progress, Uncaught, Variables
from postmortem.model.recorded import CoreLog, MemoryCurve, Run
from postmortem.model.stacks import StackDump
from postmortem.model.system import Capture, HostFacts, OutputTail, ProcessFacts, ProcessState, SourceLines
from postmortem.model.waits import ClusterStatus, ProcessWaits

Finding = (
    Capture
    | ClusterStatus
    | CoreLog
    | Counters
    | Event
    | Gap
    | HostFacts
    | Identity
    | MemoryCurve
    | OutputTail
    | PoolResult
    | ProcessFacts
    | ProcessState
    | ProcessWaits
    | Progress
    | Run
    | SourceLines
    | StackDump
    | Uncaught
    | Variables
)


class ParsedFile(Struct):
    name: str
    """As in `Source.file`: `/`-separated, and starting with the last part of the PATH that the user gave."""
    findings: list[Finding]
    readable: bool = True
    """False where not one byte of it could be used; `findings` then holds the gap that says why."""
