"""A core with its ring."""

from msgspec import Struct

from postmortem.model.facts import Actor
from postmortem.model.recorded import CoreLog, RingEntry

STEPS_AHEAD = 1
"""A core launches a graph and goes on, so it stops up to this many steps after the graph that cannot finish."""
_KEPT_ENTRIES = 4


class CoreRing(Struct, frozen=True, eq=False):
    actor: Actor
    log: CoreLog

    def up_to(self, entry: RingEntry) -> tuple[RingEntry, ...]:
        """`entry`, after a few of those before it."""
        end = self.log.entries.index(entry) + 1
        return self.log.entries[max(0, end - _KEPT_ENTRIES) : end]
