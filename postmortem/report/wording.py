"""The small phrases that all formats share."""

import re
from collections.abc import Sequence
from datetime import datetime, timezone

from postmortem.activity.frames import Frame
from postmortem.knowledge.acts import State
from postmortem.model.diagnosis import (
    Action,
    Cause,
    JobView,
    Moment,
    PartingView,
    RankView,
    ShownFrame,
    VariableView,
    Verdict,
)
from postmortem.wording.labels import shared_phrase

CAUSES: dict[Cause, str] = {
    "missed-collective": "missed collective",
    "mismatched-collective": "mismatched collective",
    "early-exit": "early exit",
    "data-stall": "data stall",
    "io-stall": "I/O stall",
    "lock-deadlock": "lock deadlock",
    "stuck-task": "stuck task",
    "wait-cycle": "cycle of waits",
    "unschedulable": "cannot be scheduled",
    "compiling": "compiling",
    "slow": "straggler",
    "startup": "stuck in start-up",
    "shutdown": "stuck in shutdown",
    "stopped": "stopped from outside",
    "fabric": "network or interconnect",
    "signal": "fatal signal",
    "exception": "exception",
    "host-oom": "host out of memory",
    "device-oom": "device out of memory",
    "terminated": "ended from outside",
    "device-fault": "device fault",
    "undetermined": "cause undetermined",
    "none": "no fault found",
}
ACTIONS: dict[Action, str] = {
    "fix": "the same run would fail again",
    "restart": "the fault may pass",
    "restart-elsewhere": "a host is at fault",
    "wait": "the job still advances",
    "investigate": "the evidence does not say whether a restart would help",
    "none": "nothing is wrong",
}
_STATES: dict[State, str] = {
    "in-collective": "in a collective",
    "waiting-for-device": "waiting for the device",
    "waiting-for-io": "waiting for I/O",
    "waiting-for-lock": "waiting for a lock",
    "unknown": "state unknown",
}
_LATEST_DATE = 2e11
_CODE_SPAN = re.compile(r"(?<![^\s(])`([^`]+)`(?![^\s.,;:)])")
_DIGITS = re.compile(r"(\d{1,18})")
_LIBRARY_ROOT = re.compile(r".*/(?:(?:site|dist)-packages|lib/python\d[\d.t]*)/")


def cause(verdict: Verdict) -> str:
    return verdict.label or CAUSES[verdict.cause]


def state_name(state: State) -> str:
    return _STATES.get(state, state.replace("-", " "))


def clip(text: str, length: int) -> str:
    return text if len(text) <= length else text[: length - 3] + "..."


def listed(items: Sequence[str], most: int = 6) -> str:
    rest = len(items) - most
    return ", ".join(items[:most]) + (f" and {rest:,} more" if rest > 0 else "")


def whereabouts(rank: RankView) -> str:
    return ", ".join(f"{label} {value}" for label, value in (("host", rank.host), ("pid", rank.pid)) if value)


def doing(rank: RankView) -> str:
    return rank.detail or state_name(rank.state)


def all_doing(ranks: Sequence[RankView]) -> str:
    """What is true of each."""
    return shared_phrase((doing(rank), *rank.broader, state_name(rank.state)) for rank in ranks)


def likewise(moment: Moment) -> str:
    """Who else reported it, or else how often it happened."""
    return f"likewise {moment.others}" if moment.others else f"{moment.repeats:,} times" * (moment.repeats > 1)


def span(seconds: tuple[float, float]) -> str:
    """`2026-05-04 10:00:03 to 10:00:05 UTC`."""
    first, last = (datetime.fromtimestamp(min(max(each, 0), _LATEST_DATE), timezone.utc) for each in seconds)
    start, end = (f"{each:%Y-%m-%d %H:%M:%S}" for each in (first, last))
    until = end.partition(" ")[2] if first.date() == last.date() else end
    return f"{start} UTC" if start == end else f"{start} to {until} UTC"


def place(frame: Frame | ShownFrame) -> str:
    return (frame.file or "") + (f":{frame.line}" if frame.file and frame.line else "")


def short_place(frame: Frame | ShownFrame) -> str:
    """A library's file from its package on, and any other absolute path by its last parts."""
    whole = place(frame)
    root = _LIBRARY_ROOT.match(whole)
    if not whole.startswith("/") and not root and not frame.native:
        return whole
    return whole[root.end() :] if root else "/".join(whole.split("/")[-1 if frame.native else -2 :])


def located(frame: Frame | ShownFrame) -> str:
    return f"{place(frame)} in {frame.function}" if frame.file else frame.function


def prose_and_code(advice: str) -> list[tuple[str, bool]]:
    """Our own advice in pieces, each with whether it stood in backticks."""
    return [(piece, index % 2 == 1) for index, piece in enumerate(_CODE_SPAN.split(advice)) if piece]


def natural_order(name: str) -> list[tuple[str, int]]:
    """A sort key under which `w2` comes before `w10`."""
    pieces = [*_DIGITS.split(name), "-1"]
    return [(text, int(number)) for text, number in zip(pieces[::2], pieces[1::2], strict=True)]


def size(count: float) -> str:
    for unit in ("B", "KiB", "MiB", "GiB"):
        if count < 1024:
            return f"{count:.4g} {unit}" if count >= 1000 else f"{count:.3g} {unit}"
        count /= 1024
    return f"{count:.3g} TiB"


def first_sentence(text: str) -> tuple[str, str]:
    """And the rest."""
    first, *rest = re.split(r"(?<=[^.]\.)(?<!\.\w\.) ", text, maxsplit=1)
    return first, "".join(rest)


def job_line(job: JobView) -> str:
    """The first sentence of its verdict."""
    return f"{job.outcome.upper()}: {clip(first_sentence(job.summary)[0], 200)}"


def parting_label(parting: PartingView) -> str:
    return "Where they parted" if parting.is_proven else "Where they most likely parted"


def by_value(variable: VariableView, most: int = 4) -> str:
    """Such as `8 on rank 2; 4 on ranks 0, 1`."""
    shown = [f"{held.value} on {held.holders}" for held in variable.by_value[:most]]
    return "; ".join(shown) + f"; and {len(variable.by_value) - most:,} more" * (len(variable.by_value) > most)


def short_command(command: str) -> str:
    """Without the folders of its programs and scripts."""
    return clip(" ".join(word.rpartition("/")[2] for word in command.replace("`", "'").split()), 160)
