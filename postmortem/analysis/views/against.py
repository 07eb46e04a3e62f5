"""A job beside a good run: what is not as it was."""

import difflib
import re
from collections import defaultdict
from collections.abc import Hashable, Iterator, Mapping

from postmortem.model.diagnosis import Diagnosis, Discrepancy, OddMessage, RunComparison
from postmortem.wording.english import counted
from postmortem.wording.hosts import steady

_Messages = Mapping[Hashable, OddMessage]
_MOST_BAD, _MOST_GOOD, _MOST_NAMED = 200, 20, 6
_OF_ONE_RUN = re.compile(
    r"MASTER_(ADDR|PORT)|(JOB|RUN|STEP|PMIX)_?(ID|NAMESPACE)|JOBID|NODE_?(LIST|NAME)|HOSTNAMES?|ADDRESS|RESTART_COUNT"
    r"|ERROR_FILE|^cgroup (peak|OOM)"
)
"""The labels of what differs between any two runs."""
_ALARMING = re.compile(r"(?i)warn|error|fail|fall(ing)? ?back|disabl|not found|cannot|could not|unable|version|driver")
_ABSENT = "(none)"


def compared(bad: Diagnosis, good: Diagnosis, messages: tuple[_Messages, _Messages], is_cut: bool) -> RunComparison:
    settings = _settings(bad), _settings(good)
    changes = [*_settings_that_differ(*settings), *_command(bad, good), *_size_and_hosts(bad, good)]
    only_bad, only_good = (_only_in(*pair) if all(messages) else [] for pair in (messages, messages[::-1]))
    notes = [
        *_lacking(settings, "Versions and variables", "capture"),
        *_lacking(messages, "Messages", "log"),
        *["A log has so many kinds of line that its later ones were not compared."] * is_cut,
    ]
    if len(only_bad) > _MOST_BAD:
        notes.append(f"Only this run has {counted(len(only_bad) - _MOST_BAD, 'more kind')} of message.")
    if len(only_good) > _MOST_GOOD:
        notes.append(f"Only the good run has {counted(len(only_good) - _MOST_GOOD, 'more kind')} of message.")
    if good.verdict.outcome in ("hang", "crash"):
        notes.append(f"The run that was given as good looks like a {good.verdict.outcome} too.")
    return RunComparison(tuple(changes), tuple(only_bad[:_MOST_BAD]), tuple(only_good[:_MOST_GOOD]), tuple(notes))


def _lacking(sides: tuple[Mapping[Hashable, object], ...], what: str, needed: str) -> Iterator[str]:
    if not all(sides):
        who = "the good run has no" if sides[0] else "this run has no" if sides[1] else "neither run has a"
        yield f"{what} were not compared, as {who} {needed}."


def _settings(diagnosis: Diagnosis) -> dict[Hashable, dict[str, list[str]]]:
    """By label and then by value, the hosts that have it. A log's few would make all the rest look unset."""
    found: dict[Hashable, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
    for host, facts in diagnosis.environment.items() if diagnosis.captured else ():
        for label, value in facts.items():
            if not _OF_ONE_RUN.search(label):
                found[label][steady(value)].append(host)
    return found


def _settings_that_differ(
    bad: Mapping[Hashable, dict[str, list[str]]], good: Mapping[Hashable, dict[str, list[str]]]
) -> Iterator[Discrepancy]:
    for label in sorted({*bad, *good} if bad and good else (), key=lambda label: (str(label).isupper(), str(label))):
        mine, theirs = bad.get(label, {}), good.get(label, {})
        if mine.keys() != theirs.keys():
            yield Discrepancy(str(label), _values(mine), _values(theirs))


def _values(hosts_by_value: Mapping[str, list[str]]) -> str:
    if len(hosts_by_value) < 2:
        return "".join(hosts_by_value) or _ABSENT
    return _some([f"{value} (on {_some(hosts)})" for value, hosts in sorted(hosts_by_value.items())])


def _some(names: list[str]) -> str:
    rest = len(names) - _MOST_NAMED
    return ", ".join(names[:_MOST_NAMED]) + f" and {rest:,} more" * (rest > 0) or _ABSENT


def _command(bad: Diagnosis, good: Diagnosis) -> Iterator[Discrepancy]:
    """Each stretch of words that differs, with the option that it belongs to."""
    if not (bad.commands and good.commands) or set(bad.commands) == set(good.commands):
        return
    mine, theirs = (re.split(r" (?=-|\S+=)", min(each.commands)) for each in (bad, good))
    for tag, start, end, their_start, their_end in difflib.SequenceMatcher(None, mine, theirs).get_opcodes():
        if tag != "equal":
            parts = " ".join(mine[start:end]), " ".join(theirs[their_start:their_end])
            yield Discrepancy("command line", *(part or _ABSENT for part in parts))


def _size_and_hosts(bad: Diagnosis, good: Diagnosis) -> Iterator[Discrepancy]:
    """A log need not name every rank, so only captures are counted."""
    if bad.captured and good.captured and len(bad.ranks) != len(good.ranks):
        yield Discrepancy("ranks", f"{len(bad.ranks):,}", f"{len(good.ranks):,}")
    mine, theirs = set(bad.named_hosts), set(good.named_hosts)
    if mine and theirs and mine != theirs:
        yield Discrepancy("hosts that the other lacks", _some(sorted(mine - theirs)), _some(sorted(theirs - mine)))


def _only_in(mine: _Messages, theirs: _Messages) -> list[OddMessage]:
    """Warnings and versions first, each sort in the order of the log."""
    own = (message for kind, message in mine.items() if kind not in theirs)
    return sorted(own, key=lambda message: not _ALARMING.search(message.text))
