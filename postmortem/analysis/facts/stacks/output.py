"""Shares out the last lines of the job's output among the ranks that wrote them."""

from collections import defaultdict
from collections.abc import Sequence

from postmortem.model.facts import Actor, RankOutput
from postmortem.model.job import Job
from postmortem.model.system import OutputTail


def output_by_rank(job: Job, ranks: Sequence[Actor]) -> dict[Actor, RankOutput]:
    """A line is a rank's own by its label, or because no other rank writes to its file."""
    if not job.output_tails:
        return {}
    of_this_job = {(process.who.host, process.who.pid) for process in job.processes}
    by_process: dict[tuple[str | None, int | None], list[Actor]] = defaultdict(list)
    for actor in ranks:
        by_process[actor.ids.host, actor.ids.pid].append(actor)
    found: dict[Actor, RankOutput] = {}
    for tail in _of_last_captures(job.output_tails):
        writers = [actor for pid in tail.writers for actor in by_process.get((tail.host, pid), ())]
        is_of_this_job = all((tail.host, pid) in of_this_job for pid in tail.writers)
        is_shared = len(writers) > 1 or not is_of_this_job
        shared = tuple(line.text for line in tail.lines if line.rank is None) if is_shared else ()
        labelled = _by_label(tail) if is_of_this_job else {}
        for actor in writers:
            own = tuple(labelled.get(actor.number, ()) if is_shared else (line.text for line in tail.lines))
            output = RankOutput(tail.source, own, shared, len(writers), tail.dead_threads)
            found[actor] = _joined(found[actor], output) if actor in found else output
    return found


def _by_label(tail: OutputTail) -> dict[int | None, list[str]]:
    lines: dict[int | None, list[str]] = defaultdict(list)
    for line in tail.lines:
        if line.rank is not None:
            lines[line.rank].append(line.text)
    return lines


def _of_last_captures(tails: Sequence[OutputTail]) -> list[OutputTail]:
    last = {tail.host: tail.source.file.rpartition("/")[0] for tail in tails}
    return [tail for tail in tails if tail.source.file.rpartition("/")[0] == last[tail.host]]


def _joined(output: RankOutput, errors: RankOutput) -> RankOutput:
    """Where the two streams go to two files, a claim can cite only one: the one with more that is the rank's own."""
    fuller = max(output, errors, key=lambda each: len(each.own))
    return fuller._replace(dead_threads=output.dead_threads + errors.dead_threads)
