"""One thread at one moment, as each tool saw it."""

from collections.abc import Mapping
from functools import lru_cache

from msgspec import Struct, field

from postmortem.activity.classify import Activity, native_call
from postmortem.activity.frames import Stack
from postmortem.activity.movement import whole_numbers
from postmortem.knowledge.python import GIL_WAIT
from postmortem.model.common import Source
from postmortem.model.facts import SideThread
from postmortem.model.job import Sample
from postmortem.model.stacks import Thread
from postmortem.model.system import Task


@lru_cache(maxsize=1 << 14)
def _native_among(stack: Stack) -> Stack:
    return tuple(frame for frame in stack if frame.native)


class ThreadSample(Struct, frozen=True):
    sample: Sample
    python: Thread | None = None
    native: Thread | None = None
    task: Task | None = None
    activities: dict[bool, Activity] = field(default_factory=dict)
    """What `activity_of` has answered."""

    @property
    def frames(self) -> Stack:
        return self.python.frames if self.python else ()

    @property
    def native_frames(self) -> Stack:
        if self.native:
            return self.native.frames
        return _native_among(self.frames)

    @property
    def tid(self) -> int | None:
        return next((part.tid for part in (self.task, self.python, self.native) if part and part.tid), None)

    @property
    def source(self) -> Source | None:
        part = self.python or self.native or self.sample.state
        return part.source if part else None

    @property
    def is_on_cpu(self) -> bool:
        return self.task.state == "R" if self.task else bool(self.python and self.python.active)

    @property
    def owns_gil(self) -> bool:
        return bool(self.python and self.python.owns_gil)

    @property
    def waits_for_gil(self) -> bool:
        return any(GIL_WAIT.match(frame.function) for frame in native_call(self.native_frames))

    def numbers_in(self, index: int) -> Mapping[str, int]:
        """The whole numbers among one frame's variables."""
        if self.frames[index].function == "<module>":
            return {name: value for counters in self.sample.counters for name, value in counters.variables.items()}
        return whole_numbers(self.python.locals.get(index, {})) if self.python else {}

    def as_side_thread(self, activity: Activity, pid: int | None = None) -> SideThread:
        name = self.python.name if self.python else None
        return SideThread(activity, self.frames or self.native_frames, self.source or Source(""), name, self.tid, pid)
