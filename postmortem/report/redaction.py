"""Takes out of text what must not be posted, and remembers what kinds of thing it took."""

import re
from collections.abc import Iterable

from postmortem.report.hosts import HostAliases
from postmortem.secrecy.find import NAMED_VALUES, USER_NAMES, SecretSpan, find_secrets, without_overlaps
from postmortem.secrecy.layouts import in_a_record
from postmortem.secrecy.names import is_secret, secret_names

MARK = "[redacted]"
_USER = "USER"
_NAME_END = re.compile(r"-\d{8}T\d{6}Z-[0-9a-f]{4}$|(?:[._-]rank[_-]?\d{1,7})?(?:\.(?:log|txt|out|err|json|gz))?$")


class Redactor:
    """`hosts`, where given, are replaced by aliases, and so is every network address."""

    def __init__(self, *, secrets: bool = True, hosts: Iterable[str] | None = None) -> None:
        self.secrets = secrets
        self.removed: set[str] = set()
        self._aliases = None if hosts is None else HostAliases(hosts, self.removed)

    def text(self, text: str) -> str:
        """Keeps every line break, so that line numbers hold."""
        return self._replaced(text, find_secrets(text))

    def leaves_alone(self, text: str) -> bool:
        return not self._aliases and not (self.secrets and any(find_secrets(text)))

    def file_name(self, name: str) -> str:
        """Keeps the folders apart, and what a name's end says of its rank and its capture."""
        spans = [span for span in find_secrets(name) if span.kind == USER_NAMES]
        for part in re.finditer(r"[^/]+", name):
            stem = _NAME_END.sub("", part[0])
            spans += (
                SecretSpan(part.start() + start, part.start() + end, kind) for start, end, kind in find_secrets(stem)
            )
        return self._replaced(name, spans)

    def value(self, name: str, value: str) -> str:
        """For a value whose name stands apart from it, as in a table."""
        if self.secrets and is_secret(name, value):
            self.removed.add(NAMED_VALUES)
            return MARK
        return self.text(value)

    def records(self, text: str) -> str:
        """Only the quoted values of records that name a secret, so that JSON stays JSON."""
        named = ((name.text, value) for name in secret_names(text) for value in in_a_record(text, name))
        found = (value for name, value in named if not value.is_bare and is_secret(name, text[value.start : value.end]))
        return self._without(text, (SecretSpan(value.start, value.end, NAMED_VALUES) for value in found))

    def _replaced(self, text: str, spans: Iterable[SecretSpan]) -> str:
        text = self._without(text, spans)
        return self._aliases.replace(text) if self._aliases else text

    def _without(self, text: str, spans: Iterable[SecretSpan]) -> str:
        new = [span for span in spans if text[span.start : span.end] != MARK] if self.secrets else []
        self.removed.update(span.kind for span in new)
        pieces, done = [], 0
        for span in without_overlaps(new):
            pieces += [text[done : span.start], _USER if span.kind == USER_NAMES else MARK]
            done = span.end
        return "".join(pieces) + text[done:]
