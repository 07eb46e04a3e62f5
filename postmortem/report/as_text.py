"""The verdict for a terminal: wrapped and coloured there, and plain, one statement a line, anywhere else."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TextIO

from postmortem.model.diagnosis import Diagnosis, PartingView, RunComparison
from postmortem.report import wording
from postmortem.report.context import ReportContext
from postmortem.report.excerpts import code_around, folded_gaps, timeline_around_first
from postmortem.report.memory_chart import memory_story

_OUTCOME_COLOURS = {"hang": "red", "crash": "red", "slow": "yellow", "healthy": "green", "unknown": "yellow"}
_BLAME_STYLES = {"culprit": "bold red", "suspect": "yellow"}
_WIDEST = 110
_MOST = 8


class StyledLine(NamedTuple):
    text: str = ""
    lead: str = ""
    """Stands before the text, which wraps beside it."""
    style: str = ""


def render(context: ReportContext) -> str:
    return "".join(f"{line.lead}{line.text}".rstrip() + "\n" for line in _lines(context))


def show(context: ReportContext, terminal: TextIO) -> None:
    from rich.console import Console
    from rich.text import Text

    console = Console(file=terminal, highlight=False, markup=False, emoji=False)
    width = min(console.width, _WIDEST)
    for line in _lines(context):
        for index, row in enumerate(_wrap(line.text, max(20, width - len(line.lead)))):
            lead = line.lead if index == 0 else " " * len(line.lead)
            console.print(Text.assemble((lead, line.style), (row, line.style)), soft_wrap=True)


def _wrap(text: str, width: int) -> list[str]:
    """Breaks at spaces, but never within a command, so that it can be copied."""
    import textwrap

    glued = "".join(
        f"`{piece.replace(' ', chr(0))}`" if is_code else piece for piece, is_code in wording.prose_and_code(text)
    )
    rows = textwrap.wrap(glued, width, break_long_words=False, break_on_hyphens=False)
    return [row.replace("\0", " ") for row in rows] or [""]


def _lines(context: ReportContext) -> Iterator[StyledLine]:
    diagnosis, verdict = context.diagnosis, context.diagnosis.verdict
    headline = f"{verdict.outcome.upper()}, {wording.cause(verdict)} ({verdict.confidence} confidence)"
    yield StyledLine(f"postmortem verdict: {headline}", style=f"bold {_OUTCOME_COLOURS[verdict.outcome]}")
    yield StyledLine()
    yield StyledLine(verdict.summary, style="bold")
    yield from _section("", list(_who_and_where(context)))
    yield from _section("", list(_code(context)))
    if verdict.parting:
        yield from _section(wording.parting_label(verdict.parting), list(_parting(verdict.parting)))
    yield from _section("What to do", [StyledLine(step, f"  {n}. ") for n, step in enumerate(verdict.next_steps, 1)])
    if diagnosis.against:
        yield from _section("Beside the good run", list(_against(diagnosis.against)))
    yield from _section(context.extent, list(_cohorts(context)))
    yield from _section("What happened", list(_timeline(diagnosis)))
    if context.turns_on_memory and (story := memory_story(context)):
        yield from _section("Memory", [StyledLine(story, "  ")])
    yield from _section("Evidence", list(_evidence(diagnosis)))
    yield from _section("Not seen", list(_gaps(diagnosis)))
    yield from _section("Jobs that were alive together", list(_jobs(diagnosis)))
    yield from _section("", list(_notes(context)))


def _section(title: str, lines: list[StyledLine]) -> Iterator[StyledLine]:
    if lines:
        yield StyledLine()
        if title:
            yield StyledLine(title, style="bold")
        yield from lines


def _rest(items: Sequence[object], most: int = _MOST) -> Iterator[StyledLine]:
    if len(items) > most:
        yield StyledLine(f"and {len(items) - most:,} more", "  ... ", "dim")


def _who_and_where(context: ReportContext) -> Iterator[StyledLine]:
    verdict = context.diagnosis.verdict
    if culprits := context.blamed("culprit"):
        yield StyledLine(context.introduce(culprits), "  Culprit  ", _BLAME_STYLES["culprit"])
    if suspects := context.blamed("suspect"):
        yield StyledLine(context.introduce(suspects), "  Suspect  ", _BLAME_STYLES["suspect"])
    if verdict.hosts:
        yield StyledLine(wording.listed(verdict.hosts), "  Bad host ")
    if verdict.location:
        yield StyledLine(
            wording.located(verdict.location) + f" ({verdict.located})" * bool(verdict.located), "  At       "
        )
    if verdict.known_failure:
        yield StyledLine(f"`postmortem explain {verdict.known_failure}`", "  Known    ")
    if verdict.action != "none":
        yield StyledLine(f"{verdict.action}: {wording.ACTIONS[verdict.action]}", "  Action   ")


def _against(against: RunComparison) -> Iterator[StyledLine]:
    for label, bad, good in against.changes[: 2 * _MOST]:
        yield StyledLine(f"{wording.clip(bad, 200)}, was {wording.clip(good, 200)}", f"  {wording.clip(label, 40)}: ")
    yield from _rest(against.changes, 2 * _MOST)
    for lead, messages, most in (("  only now:  ", against.only_bad, _MOST), ("  only then: ", against.only_good, 3)):
        yield from (StyledLine(f"{wording.clip(each.text, 200)} ({each.source})", lead) for each in messages[:most])
        yield from _rest(messages, most)
    if not (against.changes or against.only_bad or against.only_good):
        yield StyledLine("Nothing that was compared differs.", "  ")
    yield from (StyledLine(note, "  ", "dim") for note in against.notes)


def _code(context: ReportContext) -> Iterator[StyledLine]:
    for number, text, is_here in code_around(context.diagnosis, 2):
        # The indentation goes in the lead, where wrapping leaves it alone.
        lead = f"  {'>' if is_here else ' '} {number:>5} | " + " " * min(40, len(text) - len(text.lstrip()))
        yield StyledLine(wording.clip(text.strip(), 200), lead, "bold" if is_here else "dim")
    if context.hidden_note:
        yield StyledLine(context.hidden_note, "  ", "dim")


def _parting(parting: PartingView) -> Iterator[StyledLine]:
    yield StyledLine(wording.clip(parting.statement, 200), f"  {wording.short_place(parting.frame)}  ", "bold")
    for variable in parting.values:
        yield StyledLine(wording.by_value(variable), f"  {wording.clip(variable.name, 40)}: ")


def _jobs(diagnosis: Diagnosis) -> Iterator[StyledLine]:
    for job in diagnosis.jobs:
        mark = ">" if job.id == diagnosis.job else " "
        yield StyledLine(f"{job.id}  `{wording.short_command(job.command)}`  {wording.job_line(job)}", f"  {mark} ")


def _cohorts(context: ReportContext) -> Iterator[StyledLine]:
    shown = context.leading_cohorts(_MOST)
    names = [context.name(cohort.ranks, 3) for cohort in shown]
    width = min(28, max(map(len, names), default=0))
    for name, cohort in zip(names, shown, strict=True):
        rank, text = cohort.first, wording.clip(cohort.doing, 200)
        if rank.location and rank.location.file and wording.place(rank.location).rpartition("/")[2] not in text:
            text += f", at {wording.short_place(rank.location)}"
        mark = {"culprit": ">", "suspect": "?"}.get(rank.blame, " ")
        yield StyledLine(text, f"  {mark} {name:<{width}}  ", _BLAME_STYLES.get(rank.blame, ""))
    yield from _rest(context.cohorts)


def _timeline(diagnosis: Diagnosis) -> Iterator[StyledLine]:
    moments = timeline_around_first(diagnosis, _MOST)
    for moment in moments:
        text = f"{moment.who}: " * bool(moment.who) + wording.clip(moment.text, 200)
        asides = filter(None, (str(moment.source) * (moment.role == "first"), wording.likewise(moment)))
        text += "".join(f" ({aside})" for aside in asides)
        lead = f"  {'>' if moment.role == 'first' else ' '} " + f"{moment.time}  " * bool(moment.time)
        yield StyledLine(text, lead, "bold red" if moment.role == "first" else "")
    yield from _rest(diagnosis.timeline, len(moments))


def _evidence(diagnosis: Diagnosis) -> Iterator[StyledLine]:
    for claim in diagnosis.verdict.evidence[:_MOST]:
        yield StyledLine(wording.clip(claim.text, 500), "  - ")
        yield StyledLine(str(claim.source), "    ", "dim")
    yield from _rest(diagnosis.verdict.evidence)


def _gaps(diagnosis: Diagnosis) -> Iterator[StyledLine]:
    gaps = folded_gaps(diagnosis)
    for gap in gaps[:_MOST]:
        yield StyledLine(f"{gap.what}: {gap.why}", "  - ")
        if gap.remedy:
            yield StyledLine(gap.remedy, "    ", "dim")
    yield from _rest(gaps)


def _notes(context: ReportContext) -> Iterator[StyledLine]:
    diagnosis = context.diagnosis
    if diagnosis.other_jobs:
        others = wording.listed(diagnosis.other_jobs)
        yield StyledLine(f"This is job {diagnosis.job}. The input also holds {others}; choose with --job ID.")
    if context.captured:
        yield StyledLine(f"{context.captured}.", style="dim")
    if context.removed:
        yield StyledLine(context.privacy, style="dim")
