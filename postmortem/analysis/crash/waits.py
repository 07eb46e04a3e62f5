"""The timeouts of a job, as the rules on them see them."""

from collections import Counter
from dataclasses import dataclass, replace

from postmortem.analysis.crash.story import Conclusion, Story, as_whos
from postmortem.analysis.crash.words import claim, location, writers
from postmortem.model.diagnosis import Cause, Claim, Confidence
from postmortem.model.events import Event

MOST_SUSPECTS = 64


@dataclass(slots=True)
class Waits:
    story: Story
    events: list[Event]
    works: dict[int, Event]
    """By rank: the first collective in which it timed out, where the watchdog describes one."""
    one_group: bool
    """Whether all of those are of one group, whose ranks are the global ones."""

    @property
    def title(self) -> str:
        calls = Counter((work.facts["op"], work.facts.get("seq")) for work in self.works.values())
        op, seq = calls.most_common(1)[0][0] if calls else ("the collective", None)
        barrier = next((event.facts["barrier"] for event in self.events if "barrier" in event.facts), None)
        return f"barrier {barrier}" if barrier else f"{op} #{seq}" if seq else op

    def conclude(
        self, cause: Cause, confidence: Confidence, summary: str, culprits: set[int], *claims: Claim
    ) -> Conclusion:
        told = sorted(self.events, key=lambda event: "op" not in event.facts)
        arrived = claim(f"{writers(told)} timed out, and so had arrived.", told)
        where = (
            None
            if culprits
            else next(filter(None, (location(e) for e in told if e.frames and not e.frames[0].native)), None)
        )
        topics = [self.events[0].topic, f"logged-{cause}", cause]
        found = Conclusion("hang", cause, confidence, summary, self.events, as_whos(culprits), topics=topics)
        return replace(found, claims=[*claims, *arrived], location=where, meeting=self.title)
