"""The report as Markdown that fits in an issue. Whatever came from the job goes through `_text` or `_fenced`."""

import html
import re
from collections.abc import Iterable, Iterator

from postmortem.model.diagnosis import Claim, Diagnosis, JobView, Moment, ProgressView, RunComparison, StackGroup
from postmortem.report import excerpts, wording
from postmortem.report.context import Cohort, ReportContext
from postmortem.report.graph_words import links_in_words
from postmortem.report.memory_chart import memory_story
from postmortem.report.stack_views import shortened
from postmortem.wording import english

_MARKER = "<!-- postmortem report -->"
_LIMIT = 60_000
"""Bytes. An issue holds 65,536 characters, and its author wants to say something too."""
_ROOM = 4_000
_MARKUP = re.compile(r"[\\`*\[\]|~$]|(?<![A-Za-z0-9])_|_(?![A-Za-z0-9])")
_BLOCK_START = re.compile(r"^(\d*)((?<!\d)[#+=-]|(?<=\d)[.)](?!\S))")
# What GitHub turns into a link, a mention or a picture even when it is escaped; only a code span stops it.
_LIVE_WORD = re.compile(r"@\w|#\d|://|www\.|(?i:gh)-\d|:[a-z_+-][\w+-]{0,40}:")


def render(context: ReportContext) -> str:
    diagnosis = context.diagnosis
    steps = [f"{n}. {_advice(step)}" for n, step in enumerate(diagnosis.verdict.next_steps, 1)]
    gaps = [f"- {_text(gap.what)}: {_text(gap.why)} {_advice(gap.remedy)}" for gap in excerpts.folded_gaps(diagnosis)]
    moments = list(map(_moment, excerpts.timeline_around_first(diagnosis, 20)))
    claims = list(map(_claim, diagnosis.verdict.evidence[:40]))
    before = [
        _MARKER,
        *_opening(context),
        _section("What to do", steps),
        _section("Beside the good run", list(_against(diagnosis.against)) if diagnosis.against else []),
        _section("Jobs that were alive together", list(map(_job, diagnosis.jobs))),
        _section("What happened", moments, len(diagnosis.timeline)),
        _section("Evidence", claims, len(diagnosis.verdict.evidence), 2 * _ROOM),
        _cohorts(context),
        _section("Who waits for whom", list(_waits(diagnosis)), len(diagnosis.edges), _ROOM // 2),
        _section(
            "Progress", list(map(_progress, diagnosis.progress[:8])), len(diagnosis.progress) + diagnosis.more_progress
        ),
        _section("Memory", [_text(story)] if (story := memory_story(context)) else []),
    ]
    after = [_environment(diagnosis), _section("Not seen", gaps), _footer(context)]
    room = _LIMIT - _bytes("\n\n".join(before + after))
    return "\n\n".join(filter(None, [*before, _stacks(context, room), *after])) + "\n"


def bundle_contents(context: ReportContext, files: int, left_out: list[str]) -> str:
    """The note in a bundle that says what it holds and what it lacks."""
    job = f" --job {context.diagnosis.job}" if context.diagnosis.other_jobs else ""
    parts = [
        _MARKER,
        "## What this bundle holds",
        f"The report, as `report.html` and `report.md`, and {english.counted(files, 'file')} of evidence."
        f" {_code(f'postmortem report BUNDLE.zip{job}')} reads the evidence again. {context.privacy}",
        "Where lines of a log were left out, empty ones stand for them, so that line numbers hold." if left_out else "",
        _section("Left out", [f"- {_code(line)}" for line in left_out], room=_LIMIT),
    ]
    return "\n\n".join(filter(None, parts)) + "\n"


def _text(text: str, most: int = 500) -> str:
    words = wording.clip(text.strip(), most).split(" ")
    return _BLOCK_START.sub(r"\1\\\2", " ".join(map(_word, words)))


def _word(word: str) -> str:
    if _LIVE_WORD.search(word):
        stem = word.rstrip(".,;:)")
        return _code(stem) + word[len(stem) :]
    return html.escape(_MARKUP.sub(r"\\\g<0>", word), quote=False)


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str, most: int = 500) -> str:
    text = wording.clip(text, most)
    fence, space = _fence(text, 1), " " * ("`" in text)
    return f"{fence}{space}{text}{space}{fence}" if text else ""


def _cell(markdown: str) -> str:
    """In a table, a bar ends the cell even within a code span."""
    return re.sub(r"(\\*)\|", lambda found: found[1] + "\\" * (len(found[1]) % 2 == 0) + "|", markdown)


def _fenced(lines: Iterable[str], indent: str = "", language: str = "text") -> str:
    rows = [wording.clip(line, 240) for line in lines]
    fence = _fence("\n".join(rows), 3)
    return "\n".join(indent + row for row in [fence + language, *rows, fence])


def _advice(advice: str) -> str:
    pieces = wording.prose_and_code(wording.clip(advice, 1000))
    return "".join(
        _code(piece, 1000) if is_code else " " * piece.startswith(" ") + _text(piece, 1000) + " " * piece.endswith(" ")
        for piece, is_code in pieces
    )


def _bytes(text: str) -> int:
    return len(text.encode())


def _fitting(blocks: Iterable[str], room: int) -> list[str]:
    kept = []
    for block in blocks:
        room -= _bytes(block) + 2
        if room < 0:
            break
        kept.append(block)
    return kept


def _section(title: str, blocks: list[str], total: int = 0, room: int = _ROOM, head: str = "") -> str:
    if not blocks:
        return ""
    kept = _fitting(blocks, room)
    return f"### {title}\n\n{head}" + "\n".join(kept) + _rest(max(total, len(blocks)) - len(kept))


def _rest(count: int) -> str:
    return f"\n\n*And {count:,} more, left out to fit.*" if count > 0 else ""


def _folded(summary: str, body: str) -> str:
    return f"<details><summary>{summary}</summary>\n\n{body}\n\n</details>"


def _opening(context: ReportContext) -> Iterator[str]:
    verdict = context.diagnosis.verdict
    yield f"## {verdict.outcome.capitalize()}: {wording.cause(verdict)}"
    yield _text(verdict.summary, 1000)
    rows = {
        "Culprit": _text(context.introduce(context.blamed("culprit")), 300),
        "Suspect": _text(context.introduce(context.blamed("suspect")), 300),
        "Hosts at fault": _text(wording.listed(verdict.hosts), 300),
        "At": _code(wording.located(verdict.location), 300) if verdict.location else "",
        "That line is of": _text(verdict.located, 300),
        "Known failure": _code(verdict.known_failure, 100) if verdict.known_failure else "",
        "Confidence": verdict.confidence,
        "Action": verdict.action,
        "Captured": wording.span(context.diagnosis.captured) if context.diagnosis.captured else "",
    }
    yield "\n".join(f"- **{label}:** {value}" for label, value in rows.items() if value)
    if code := excerpts.code_around(context.diagnosis, 3):
        yield _fenced(f"{'>' if line.is_here else ' '} {line.number:>4} | {line.text[:160]}" for line in code)
    yield _text(context.hidden_note)
    if parting := verdict.parting:
        where = _code(wording.short_place(parting.frame), 200)
        values = (f"- {_code(each.name, 100)}: {_text(wording.by_value(each))}" for each in parting.values)
        yield "\n".join((f"**{wording.parting_label(parting)}:** {where} {_code(parting.statement, 200)}", *values))


def _against(against: RunComparison) -> Iterator[str]:
    for label, bad, good in against.changes:
        yield f"- {_text(label, 80)}: {_code(bad, 200)}, was {_code(good, 200)}"
    yield from (f"- {_text(note)}" for note in against.notes)
    for lead, messages in (("Only now", against.only_bad), ("Only then", against.only_good)):
        yield from (f"- {lead}: {_code(each.text, 240)} ({_code(str(each.source), 120)})" for each in messages)


def _job(job: JobView) -> str:
    return f"- {_code(job.id, 120)} {_code(wording.short_command(job.command))} {_text(wording.job_line(job))}"


def _moment(moment: Moment) -> str:
    first = "**The failure:** " * (moment.role == "first")
    asides = _code(str(moment.source), 200) * (moment.role == "first"), _text(wording.likewise(moment), 200)
    when = _text(" ".join(filter(None, [moment.time, moment.who])), 200)
    return f"- {first}{when} {_code(moment.text, 240)}" + "".join(f" ({aside})" for aside in asides if aside)


def _claim(claim: Claim) -> str:
    quote = "\n" + _fenced(claim.quote[:6], "  ") if claim.quote else ""
    return f"- {_text(claim.text)} ({_code(str(claim.source), 200)}){quote}"


def _cohorts(context: ReportContext) -> str:
    def row(cohort: Cohort) -> str:
        rank = cohort.first
        blame = f" **({rank.blame})**" * (rank.blame in ("culprit", "suspect"))
        where = _code(wording.short_place(rank.location), 120) if rank.location else ""
        return _row(_text(cohort.names, 200) + blame, _text(cohort.doing, 200), where)

    head = "| Who | Doing | Where |\n|---|---|---|\n"
    return _section(context.extent, list(map(row, context.leading_cohorts(16))), len(context.cohorts), head=head)


def _row(*cells: str) -> str:
    return f"| {' | '.join(map(_cell, cells))} |"


def _waits(diagnosis: Diagnosis) -> Iterator[str]:
    for link in links_in_words(diagnosis.nodes, diagnosis.edges)[:16]:
        yield f"- {_text(link.text, 360)}"


def _progress(view: ProgressView) -> str:
    positions = [
        f"  - {_text(view.unit, 40)} {position.value}: {_text(position.ranks, 120)}" + " **(behind)**" * position.behind
        for position in excerpts.both_ends(view, 6)
    ]
    between = len(view.positions) - len(positions)
    return "\n".join([f"- {_text(view.title, 120)}" + f" ({between:,} more between these)" * bool(between), *positions])


def _stacks(context: ReportContext, room: int) -> str:
    def block(group: StackGroup) -> str:
        ranks = context.members(group)
        title = f"{group.kind.capitalize()}: {context.describe(group.count, ranks, group.of_tasks)}"
        title += " (culprit)" * (bool(ranks) and all(rank.blame == "culprit" for rank in ranks))
        frames = (
            f"{frame.function[:150]}  {wording.short_place(frame)}".rstrip() for frame in shortened(group.frames, 40)
        )
        # No Markdown is read in a summary, but mentions are, unless they are code.
        return _folded(f"<code>{html.escape(wording.clip(title, 200))}</code>", _fenced(frames)) + "\n"

    groups = sorted((g for g in context.diagnosis.stack_groups if not g.idle), key=lambda g: g.kind == "native")
    head = "Innermost call first. Idle threads are left out.\n\n"
    return _section("Stacks", list(map(block, groups[:24])), len(groups), room - 200, head)


def _environment(diagnosis: Diagnosis) -> str:
    def value(fact: excerpts.EnvironmentRow) -> str:
        if len(fact.variants) == 1:
            return _code(fact.variants[0].value, 160)
        shown = [f"{_code(one.value, 80)} on {_text(wording.listed(one.hosts, 3), 120)}" for one in fact.variants[:3]]
        return "; ".join(shown) + f"; and {len(fact.variants) - 3:,} more" * (len(fact.variants) > 3)

    facts = excerpts.environment_facts(diagnosis)
    if not facts:
        return ""
    rows = _fitting((_row(_text(f.label, 80) + " **(differs)**" * f.differs, value(f)) for f in facts), 2 * _ROOM)
    differing = sum(fact.differs for fact in facts)
    summary = "Versions, hardware and variables" + f": hosts differ in {differing:,}" * bool(differing)
    table = "\n".join(["| Name | Value |", "|---|---|", *rows]) + _rest(len(facts) - len(rows))
    return f"### Environment\n\n{_folded(summary, table)}"


def _footer(context: ReportContext) -> str:
    diagnosis = context.diagnosis
    job = f" Job {_code(diagnosis.job, 120)}." if diagnosis.job else ""
    others = (
        f" The input also holds {_code(wording.listed(diagnosis.other_jobs), 300)}." if diagnosis.other_jobs else ""
    )
    return f"<sub>Made by {context.generator}.{job}{others} {context.privacy}</sub>"
