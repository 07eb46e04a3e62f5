"""Redacts evidence in its own format, so that it still parses, and every line keeps its number."""

import json
import re
from functools import lru_cache
from itertools import groupby
from typing import Any

from postmortem.report.redaction import MARK, Redactor

_JSON_START = re.compile(rb'\s*(?:\{\s*"|\[\s*[{\["])')
_JSON_STRING = r'"[^"\\]*(?:\\.[^"\\]*)*"'
_JSON_TOKEN = re.compile(rf"(?P<key>{_JSON_STRING})\s*:|(?P<string>{_JSON_STRING})|(?P<number>-?\d[\d.eE+-]*)|[{{}}]")
_VALUE_KEY = re.compile(r'(?:[Vv]alue|"val)"\s*:')
_WIDE_TEXT = re.compile(rb"(?:[\t\n\r -~]\0{1,3}){8,}[ -~]?")


def looks_like_json(head: bytes) -> bool:
    return _JSON_START.match(head) is not None


def looks_like_pickle(head: bytes) -> bool:
    return head[:2] in (b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05")


def narrowed(data: bytes) -> bytes:
    """With any stretch of UTF-16 that was appended to a UTF-8 log made readable, and so open to redaction."""
    return _WIDE_TEXT.sub(lambda run: run[0].replace(b"\0", b""), data) if b"\0" in data else data


class FileRedactor:
    def __init__(self, redactor: Redactor) -> None:
        self._redactor = redactor
        self._value = lru_cache(maxsize=1 << 16)(redactor.value)
        self._literal = lru_cache(maxsize=1 << 16)(self._redact_literal)

    def text(self, data: bytes) -> bytes:
        """Text in any encoding that agrees with ASCII. JSON, whole or a value a line, stays JSON."""
        text = narrowed(data).decode(errors="surrogateescape")
        if looks_like_json(data) and _parses(text):
            return self._json(text).encode(errors="surrogateescape")
        runs = (("\n".join(lines), is_json) for is_json, lines in groupby(text.split("\n"), _is_json_line))
        redacted = (self._json(run) if is_json else self._redactor.text(run) for run, is_json in runs)
        return "\n".join(redacted).encode(errors="surrogateescape")

    def plain(self, value: object) -> object:
        """Nested lists and dicts, as a pickle holds them. What was one object stays one."""
        return self._plain(value, "", {})

    def _json(self, text: str) -> str:
        name = context = before = ""

        def replace(token: re.Match[str]) -> str:
            nonlocal name, context, before
            if token["key"]:
                name, before = json.loads(token["key"]), ""
                return self._literal("", token["key"]) + token[0][len(token["key"]) :]
            if token["number"]:
                return json.dumps(MARK) if self._value(name, token[0]) == MARK else token[0]
            if not token["string"]:
                name = context = before = ""
                return token[0]
            # A value's name may be its key, a sibling (py-spy's locals, a pod's variables), or the option before it.
            owner = before if before.startswith("--") else context if name in ("value", "repr") else name
            before = token[0][1:-1] if "=" not in token[0] else ""
            context = before if name == "name" else context
            return self._literal(owner, token[0])

        return _JSON_TOKEN.sub(replace, self._redactor.records(text) if _VALUE_KEY.search(text) else text)

    def _redact_literal(self, name: str, literal: str) -> str:
        old = json.loads(literal)
        new = self._redactor.value(name, old)
        return literal if new == old else json.dumps(new)

    def _plain(self, value: Any, name: str, copies: dict[int, Any]) -> Any:
        if isinstance(value, str):
            return self._value(name, value)
        if value is None or isinstance(value, int | float):
            return value
        if id(value) not in copies:
            if isinstance(value, dict):
                copies[id(value)] = {
                    self._plain(key, "", copies): self._plain(item, key if isinstance(key, str) else "", copies)
                    for key, item in value.items()
                }
            else:
                copies[id(value)] = [self._plain(item, name, copies) for item in value]
        return copies[id(value)]


def _is_json_line(line: str) -> bool:
    return line.startswith('{"') and _parses(line)


def _parses(text: str) -> bool:
    try:
        json.loads(text)
    except (ValueError, RecursionError):
        return False
    return True
