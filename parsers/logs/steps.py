"""Lines that show training to go on. They are looked for only around a failure and at the end of a log."""

import re

from postmortem.model.events import Event
from postmortem.parsers.logs.meaning import with_own_rank
from postmortem.parsers.text.scanner import Line

_STEP = re.compile(
    r"(?i)(?<![a-z])(?:step|iter|iteration|batch|epoch)s?['\"]?[ :=#\[]{1,12}\d"
    r"|(?<![a-z])loss['\"]?[ :=]{1,4}-?\d|\| {0,6}\d{1,9}/\d{1,9} \[\d"
)
_NO_STEP = re.compile(r"(?i)error|fail|exception|warn|traceback|resum|load|restor|slurm|srun|\bFile |^\s*#")
_COUNT = re.compile(r"(?i)(?<![a-z])(?:step|iter|iteration|batch)['\"]?[ :=#\[]{1,12}(\d{1,12})|\| {0,6}(\d{1,9})/")
_READ = 300


def step_in(line: Line) -> Event | None:
    text = line.text[:_READ]
    if not _STEP.search(text) or _NO_STEP.search(text):
        return None
    count = _COUNT.search(text)
    facts = {"step": count[1] or count[2]} if count else {}
    stamps = line.stamps
    time = stamps[-1] if stamps else None
    if len(stamps) > 1:
        facts["collected"] = str(int(stamps[0].seconds))
    return Event("step", with_own_rank(line.who, text), line.source, text.strip(), (), time, bool(time), facts=facts)
