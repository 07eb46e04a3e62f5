"""The report as JSON. `report.schema.json`, beside this file, describes it."""

import json
from collections.abc import Mapping, Sequence

from msgspec.structs import asdict

from postmortem.activity.frames import Frame
from postmortem.model.diagnosis import OddMessage, PartingView, RunComparison, ShownFrame, StackGroup, Verdict
from postmortem.report.context import ReportContext

SCHEMA = 1


def render(context: ReportContext) -> str:
    diagnosis = context.diagnosis
    ranks = [
        {"id": rank.id, "rank": rank.number, "host": rank.host, "pid": rank.pid, "state": rank.state}
        for rank in diagnosis.ranks
    ]
    actors = [
        {"id": actor.id, "name": actor.title, "host": actor.host, "pid": actor.pid, "state": actor.state}
        for actor in diagnosis.actors
    ]
    members = {
        "schema": json.dumps(SCHEMA),
        "generator": json.dumps(context.generator),
        "verdict": json.dumps(_verdict(diagnosis.verdict), indent=2).replace("\n", "\n  "),
        "job": json.dumps(diagnosis.job or None),
        "other_jobs": json.dumps(diagnosis.other_jobs),
        "jobs": _one_a_line([asdict(job) for job in diagnosis.jobs]),
        "captured": json.dumps(diagnosis.captured),
        "against": json.dumps(diagnosis.against and _against(diagnosis.against), indent=2).replace("\n", "\n  "),
        "redacted": json.dumps(context.removed),
        "ranks": _one_a_line(ranks),
        "actors": _one_a_line(actors),
        "stack_groups": _one_a_line(list(map(_stack_group, diagnosis.stack_groups))),
        "gaps": _one_a_line([{"what": gap.what, "why": gap.why, "remedy": gap.remedy} for gap in diagnosis.gaps]),
    }
    return "{\n" + ",\n".join(f'  "{key}": {value}' for key, value in members.items()) + "\n}\n"


def _verdict(verdict: Verdict) -> dict[str, object]:
    return {
        "outcome": verdict.outcome,
        "cause": verdict.cause,
        "known_failure": verdict.known_failure,
        "action": verdict.action,
        "culprits": sorted(verdict.culprits),
        "culprit_ids": verdict.culprit_ids,
        "suspect_ids": verdict.suspect_ids,
        "hosts": verdict.hosts,
        "confidence": verdict.confidence,
        "summary": verdict.summary,
        "location": _frame(verdict.location) if verdict.location else None,
        "parting": _parting(verdict.parting) if verdict.parting else None,
        "evidence": [{"text": claim.text, "source": str(claim.source)} for claim in verdict.evidence],
        "next_steps": verdict.next_steps,
    }


def _against(against: RunComparison) -> dict[str, object]:
    def messages(odd: Sequence[OddMessage]) -> list[dict[str, object]]:
        return [{"text": each.text, "source": str(each.source), "times": each.times} for each in odd]

    return {
        "changes": [change._asdict() for change in against.changes],
        "only_bad": messages(against.only_bad),
        "only_good": messages(against.only_good),
        "notes": against.notes,
    }


def _stack_group(group: StackGroup) -> dict[str, object]:
    frames = list(map(_frame, group.frames))
    return {"kind": group.kind, "count": group.count, "ranks": group.ranks, "tasks": group.of_tasks, "frames": frames}


def _parting(parting: PartingView) -> dict[str, object]:
    values = [
        {"name": name, "by_value": [{"value": held.value, "ranks": held.ranks} for held in by_value]}
        for name, by_value in parting.values
    ]
    return {**_frame(parting.frame), "statement": parting.statement, "proven": parting.is_proven, "values": values}


def _frame(frame: Frame | ShownFrame) -> dict[str, object]:
    return {"function": frame.function, "file": frame.file, "line": frame.line}


def _one_a_line(rows: Sequence[Mapping[str, object]]) -> str:
    """Thousands of ranks stay readable, and can be searched with grep. No object within a row begins as a row does."""
    if not rows:
        return "[]"
    start = f'{{"{next(iter(rows[0]))}": '
    return "[\n    " + json.dumps(rows)[1:-1].replace(f"}}, {start}", f"}},\n    {start}") + "\n  ]"
