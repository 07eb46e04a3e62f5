"""`variables.json`: what the job's own frames held."""

from collections.abc import Iterator
from typing import Any

from postmortem.model.common import Gap, ProcessIds, Source
from postmortem.model.findings import Finding
from postmortem.model.progress import DeadTask, TrainerState, Variables
from postmortem.parsers.checked import of_type, table
from postmortem.parsers.collectives import frames_of
from postmortem.parsers.document import DocumentFormat
from postmortem.parsers.json_text import decoded
from postmortem.schema import variables


def _recognises(head: bytes) -> bool:
    return head.lstrip(b"{ \t\r\n").startswith(f'"{variables.MARK}"'.encode())


def _parse(data: bytes, name: str) -> Iterator[Finding]:
    stored, source = decoded(data, dict[str, Any]), Source(name)
    if stored[variables.MARK] != variables.VERSION:
        yield Gap(name, "It was written by another version of postmortem.", "Report with the version that collected.")
        return
    by_thread: dict[int, dict[str, dict[str, str]]] = {}
    trainers: dict[int, TrainerState] = {}
    for frame in stored["frames"]:
        thread, values = of_type(frame["thread"], int), table(frame["values"], str)
        if frame["function"] == variables.TRAINER:
            step = int(values[variables.STEP]) if variables.STEP in values else None
            trainers[thread] = TrainerState(step, has_run_out=values.get(variables.BATCHES) == "0")
        else:
            by_thread.setdefault(thread, {}).setdefault(of_type(frame["function"], str), values)
    dead = tuple(
        DeadTask(of_type(failure["exception"], str), frames_of(failure["frames"]), source, future)
        for future, failure in table(stored["failed_futures"], dict).items()
    )
    yield Variables(ProcessIds(), source, by_thread, trainers, dead)


DOCUMENT = DocumentFormat("variables", _recognises, _parse)
