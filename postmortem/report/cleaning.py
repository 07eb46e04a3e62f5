"""Makes a diagnosis fit to show. Every format is rendered from the result, so none can miss a string."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache
from typing import Any, TypeVar

from msgspec import Struct
from msgspec.structs import astuple, replace

from postmortem.model.diagnosis import Claim, Diagnosis
from postmortem.report.hosts import mentioned_hosts
from postmortem.report.redaction import Redactor
from postmortem.report.wording import clip

T = TypeVar("T")

_MANY_ROWS = 64
_NUMBERS = frozenset({int, float, bool, type(None)})
_LONGEST_STRING = 4000
_WORDS = re.compile(r"[\w./-]*", re.ASCII)
_FIXED_WORDS = frozenset({"outcome", "cause", "confidence", "state", "blame", "kind", "role", "noun", "action"})
"""The fields that hold one of our own words, which stays even if a host has the same name."""


def clean(diagnosis: Diagnosis, redactor: Redactor) -> Diagnosis:
    """The diagnosis with each string redacted, on one line, of bounded length, and free of control characters."""

    def shown(text: str) -> str:
        return visible(clip(text, _LONGEST_STRING))

    def lines(texts: list[str]) -> list[str]:
        # As one text, because a private key is known by its first line.
        joined = "\n".join(text.rstrip("\r\n").replace("\n", " ") for text in texts)
        return [shown(line) for line in redactor.text(joined).split("\n")] if texts else []

    def claim(old: Claim) -> Claim:
        return Claim(copy(old.text), copy(old.source), tuple(lines(list(old.quote))))

    plain = _plain_ids(diagnosis, redactor)
    copy = _Copier(lambda text: shown(redactor.text(text)), plain)
    verdict = copy(replace(diagnosis.verdict, evidence=()))
    numbers = sorted(diagnosis.code)
    return replace(
        copy(replace(diagnosis, named_hosts=(), code={}, environment={})),
        verdict=replace(verdict, evidence=tuple(map(claim, diagnosis.verdict.evidence))),
        code=dict(zip(numbers, lines([diagnosis.code[number] for number in numbers]), strict=True)),
        environment=_clean_environment(diagnosis.environment, copy, lambda *pair: shown(redactor.value(*pair))),
    )


def _plain_ids(diagnosis: Diagnosis, redactor: Redactor) -> list[str]:
    """The ranks' ids and hosts, if none of them needs a change. One search of them all is far quicker than one each."""
    names = [name for rank in diagnosis.ranks for name in (rank.id, rank.host) if name]
    are_words = _WORDS.fullmatch("".join(names)) and max(map(len, names), default=0) <= _LONGEST_STRING
    return names if are_words and redactor.leaves_alone("\n".join(names)) else []


def _clean_environment(
    environment: Mapping[str, Mapping[str, str]], copy: "_Copier", value: Callable[[str, str], str]
) -> dict[str, dict[str, str]]:
    @cache
    def cleaned(name: str, text: str) -> tuple[str, str]:
        return copy(name), value(name, text)

    return {copy(host): dict(map(cleaned, facts, facts.values())) for host, facts in environment.items()}


def hosts_in(diagnosis: Diagnosis) -> set[str]:
    """Every host that the diagnosis lists, or that its text mentions."""
    strings: list[str] = []

    def note(text: str) -> str:
        strings.append(text)
        return text

    _Copier(note)(diagnosis)
    strings += {f"{label}={value}" for facts in diagnosis.environment.values() for label, value in facts.items()}
    listed = [rank.host for rank in (*diagnosis.ranks, *diagnosis.actors)]
    listed += [curve.who.host for curve in diagnosis.memory_curves]
    listed += [*diagnosis.named_hosts, *diagnosis.environment, *diagnosis.verdict.hosts]
    return {host for host in listed if host} | mentioned_hosts("\n".join(strings))


def visible(text: str) -> str:
    """With escape codes, direction marks and the like spelled out, so that they do nothing."""
    if text.isprintable():
        return text
    text = text.expandtabs(4).replace("\r\n", " ").replace("\n", " ")
    return "".join(char if char.isprintable() else ascii(char)[1:-1] for char in text)


class _Copier:
    """Copies any of the model's values with `change` applied to each string. What was one object stays one."""

    def __init__(self, change: Callable[[str], str], unchanged: Sequence[str] = ()) -> None:
        self._change = change
        self._strings = dict(zip(unchanged, unchanged, strict=True))
        self._copies: dict[int, Any] = {id(text): text for text in unchanged}
        self._originals: list[object] = [unchanged]
        """They are kept, so that their ids are not used again."""

    def __call__(self, value: T) -> T:
        copied: T = self._all([value])[0]
        return copied

    def _all(self, values: Iterable[Any]) -> list[Any]:
        copies = self._copies
        return [
            value if type(value) in _NUMBERS else copies[id(value)] if id(value) in copies else self._copy(value)
            for value in values
        ]

    def _copy(self, value: Any) -> Any:
        if isinstance(value, (int, float)):
            return value
        if isinstance(value, str):
            copy = self._strings.get(value) or self._strings.setdefault(value, self._change(value))
        else:
            copy = self._container(value)
        self._copies[id(value)] = copy
        self._originals.append(value)
        return copy

    def _container(self, value: Any) -> Any:
        if isinstance(value, Struct):
            old = astuple(value)
            new = self._all(old)
            for index in _fixed_fields(type(value)):
                new[index] = old[index]
            return type(value)(*new)
        if isinstance(value, Mapping):
            return dict(zip(self._all(value), self._all(value.values()), strict=True))
        if hasattr(value, "_fields"):
            return type(value)(*self._all(value))
        is_a_table = len(value) > _MANY_ROWS and isinstance(value[0], Struct) and len(set(map(type, value))) == 1
        return self._table(value) if is_a_table else tuple(self._all(value))

    def _table(self, rows: Sequence[Struct]) -> tuple[Struct, ...]:
        """Column by column, since most of those hold few distinct values."""
        kind, columns = type(rows[0]), list[Iterable[Any]](zip(*map(astuple, rows), strict=True))
        for index, column in enumerate(columns):
            if index not in _fixed_fields(kind) and not _NUMBERS.issuperset(map(type, column)):
                distinct = dict(zip(map(id, column), column, strict=True))
                copies = dict(zip(distinct, self._all(distinct.values()), strict=True))
                columns[index] = map(copies.__getitem__, map(id, column))
        return tuple(map(kind, *columns))


@cache
def _fixed_fields(kind: type[Struct]) -> list[int]:
    return [index for index, name in enumerate(kind.__struct_fields__) if name in _FIXED_WORDS]
