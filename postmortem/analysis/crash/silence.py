"""The one rank that reports nothing, and whether the input is whole enough for that to mean something."""

from collections import defaultdict

from postmortem.analysis.crash.kinds import is_uncaught
from postmortem.analysis.crash.story import Story, ranks_of
from postmortem.model.events import Event


def sole_silent_rank(story: Story) -> int | None:
    """The one rank that reports no wait and no lost peer, where all the others do."""
    heard, size = ranks_of(story.victims), story.size
    # Ray hides the lines that repeat another rank's.
    if len(heard) != size - 1 or not heard or any("repeated" in event.facts for event in story.victims):
        return None
    # Ranks 1 and 2 alone are more likely a part of a bigger job's log than all but one of three.
    if not story.size_is_known and (size < 4 or size % 2):
        return None
    silent = min(set(range(size)) - heard)
    return silent if _has_output_of(story, silent) else None


def _reports_by_file(story: Story) -> dict[str, list[Event]]:
    files = defaultdict(list)
    for event in story.victims:
        files[event.source.file].append(event)
    return files


def _has_output_of(story: Story, rank: int) -> bool:
    """Whether the input has a file to which a rank writes."""
    if rank in ranks_of((*story.events, *story.earlier)):
        return True
    launched = {event.source.file for event in story.events if event.witness == "launcher"}
    return any(len(ranks_of(events)) > 1 or file in launched for file, events in _reports_by_file(story).items())


def doubt_on_silence(story: Story, rank: int) -> str | None:
    """Why a rank's silence may be the input's fault and not its own."""
    own = [event for event in (*story.events, *story.earlier) if event.who.rank == rank]
    if any(event.signal == "SIGABRT" for event in own):
        return "it was aborted, as a watchdog does to a rank that waits"
    seen = any(event.witness == "self" for event in own) or any(
        other.number == rank and other.process.samples for other in story.job.ranks
    )
    if not (story.size_is_known or seen):
        return "nothing shows how many ranks the job has"
    ended = {event.source.file for event in story.trouble if event.witness == "launcher"}
    files = _reports_by_file(story)
    if {event.source.file for event in own if event.witness == "self"} - files.keys():
        return None
    for file, reports in files.items():
        if reports[0].source.line == 1:
            return "the log begins in the midst of the timeouts"
        if not (file in ended or ended - files.keys() or _all_said_their_last(reports)):
            return "the log ends in the midst of the timeouts"
    return None


def _all_said_their_last(reports: list[Event]) -> bool:
    last = ranks_of(e for e in reports if (e.kind == "aborted" and "seq" not in e.facts) or is_uncaught(e))
    return last == ranks_of(reports)
