"""Makes a diagnosis fit to show. Every format is rendered from the result, so none can miss a string."""

from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from msgspec.structs import replace

from postmortem.model.diagnosis import Claim, Diagnosis
from postmortem.report.hosts import mentioned_hosts
from postmortem.report.redaction import Redactor
from postmortem.report.wording import clip

T = TypeVar("T")

_LONGEST_STRING = 4000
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

    copy = _Copier(lambda text: shown(redactor.text(text)))
    verdict = copy(replace(diagnosis.verdict, evidence=()))
    numbers = sorted(diagnosis.code)
    return replace(
        copy(replace(diagnosis, named_hosts=(), code={}, environment={})),
        verdict=replace(verdict, evidence=tuple(map(claim, diagnosis.verdict.evidence))),
        code=dict(zip(numbers, lines([diagnosis.code[number] for number in numbers]), strict=True)),
        environment=_clean_environment(diagnosis.environment, copy, lambda *pair: shown(redactor.value(*pair))),
    )


def _clean_environment(
    environment: Mapping[str, Mapping[str, str]], copy: "_Copier", value: Callable[[str, str], str]
) -> dict[str, dict[str, str]]:
    values = {
        pair: value(*pair) for pair in dict.fromkeys(pair for facts in environment.values() for pair in facts.items())
    }
    return {copy(host): {copy(pair[0]): values[pair] for pair in facts.items()} for host, facts in environment.items()}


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

    def __init__(self, change: Callable[[str], str]) -> None:
        self._change = change
        self._strings: dict[str, str] = {}
        self._tuples: dict[int, tuple[object, object]] = {}

    def __call__(self, value: T) -> T:
        copied: T = self._copy(value)
        return copied

    def _copy(self, value: Any) -> Any:
        if isinstance(value, str):
            if value not in self._strings:
                self._strings[value] = self._change(value)
            return self._strings[value]
        if value is None or isinstance(value, int | float):
            return value
        if isinstance(value, tuple | list):
            if id(value) not in self._tuples:
                items = [self._copy(item) for item in value]
                # The original is kept beside its copy, so that its id is not used again.
                self._tuples[id(value)] = value, type(value)(*items) if hasattr(value, "_fields") else tuple(items)
            return self._tuples[id(value)][1]
        if isinstance(value, Mapping):
            return {self._copy(key): self._copy(item) for key, item in value.items()}
        fields = {name: getattr(value, name) for name in value.__struct_fields__}
        return type(value)(**{name: old if name in _FIXED_WORDS else self._copy(old) for name, old in fields.items()})
