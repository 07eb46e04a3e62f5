"""Lists of hosts, as Slurm and pdsh write them: `login,node[01-04,09],rack[1-2]-gpu[0-7]`."""

import itertools
import re
from collections.abc import Iterable

from postmortem.fleet.errors import WrongCall

_MOST_HOSTS = 100_000
_ENTRY = re.compile(r"(?:\[[^\]]*\]|[^,\s])+")
_SPAN = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9}))?")
_IPV6_IN_BRACKETS = re.compile(r"\[([0-9a-fA-F]*:[0-9a-fA-F:.]*(?:%[\w.-]+)?)\]")
_LAST_NUMBER = re.compile(r"(.*?)([0-9]{1,9})", re.DOTALL)


def expand(lists: Iterable[str]) -> list[str]:
    """Each name once, in the order given."""
    names: dict[str, None] = {}
    for entry in (entry for text in lists for entry in _ENTRY.findall(text)):
        pieces = re.split(r"\[([^\]]*)\]", _IPV6_IN_BRACKETS.sub(r"\1", entry))
        if any(bracket in piece for piece in pieces for bracket in "[]"):
            raise WrongCall(f"The brackets in {entry!r} do not pair up. Write a range as node[01-16].")
        choices = [_numbers(piece, entry) if index % 2 else [piece] for index, piece in enumerate(pieces)]
        for parts in itertools.product(*choices):
            names["".join(parts)] = None
            _refuse_too_many(len(names), entry)
    return list(names)


def _numbers(spans: str, entry: str) -> list[str]:
    numbers: list[str] = []
    for span in spans.split(","):
        found = _SPAN.fullmatch(span.strip())
        if not found or int(found[2] or found[1]) < int(found[1]):
            raise WrongCall(f"{span!r} in {entry!r} is not a rising range of numbers. Write it as node[01-16,20].")
        whole = range(int(found[1]), int(found[2] or found[1]) + 1)
        _refuse_too_many(len(numbers) + len(whole), entry)
        numbers += (str(number).zfill(len(found[1])) for number in whole)
    return numbers


def _refuse_too_many(count: int, entry: str) -> None:
    if count > _MOST_HOSTS:
        raise WrongCall(f"With {entry!r} there are over {_MOST_HOSTS:,} hosts. Check the range.")


def read_hostfile(path: str) -> list[str]:
    """The first word of each line, so that MPI's and DeepSpeed's `node slots=8` serve too."""
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            lines = [line.partition("#")[0].strip() for line in file]
    except OSError as error:
        raise WrongCall(f"Cannot read the hostfile {path}: {error.strerror}.") from error
    return [re.sub(r",\s+", ",", line).split()[0] for line in lines if line]


def fold(names: Iterable[str]) -> str:
    """The shortest list that `expand` makes these names of, give or take their order."""
    plain, numbered = [], dict[str, list[str]]()
    for name in names:
        if found := _LAST_NUMBER.fullmatch(name):
            numbered.setdefault(found[1], []).append(found[2])
        else:
            plain.append(name)
    folded = (f"{stem}[{_spans(numbers)}]" if numbers[1:] else stem + numbers[0] for stem, numbers in numbered.items())
    return ",".join([*plain, *folded])


def _spans(numbers: list[str]) -> str:
    runs: list[list[str]] = []
    for number in sorted(numbers, key=int):
        if runs and number == str(int(runs[-1][-1]) + 1).zfill(len(runs[-1][0])):
            runs[-1].append(number)
        else:
            runs.append([number])
    return ",".join(f"{run[0]}-{run[-1]}" if run[1:] else run[0] for run in runs)
