"""Finds the value of a `name=value` pair whose name says secret, in the spellings of shells, code, JSON and gdb."""

from __future__ import annotations

import re

from postmortem.secrecy.names import Name, Secrecy, is_random, is_secret, secrecy
from postmortem.secrecy.values import Span, is_code, value_at

_JOINT = re.compile(
    r"(?:(?P<assign>(?:\\?[\"']\]?)?(?:: ?(?:str|bytes|optional\[str\])(?: \| none)?(?= ?=))?[ \t]{0,20}"
    r"(?:={1,2}(?= ?[\"'])|=>|:=|=(?!=)|:(?!:)|%3d)[ \t]{0,20})"
    r"|(?P<comma>\\?[\"'], ?)(?=\\?[\"'])|[ \t\0]{1,8}(?![-\s]))",
    re.IGNORECASE,
)
_IS_A_KEY = re.compile(r"""\\?["'] ?:""")
_OF_A_PARSER = re.compile(r"(?i:invalid|unexpected|unknown) token: [a-z]{1,11}$")
_WINDOW = 400


def value_of_pair(text: str, name: Name) -> Span | None:
    joint = _JOINT.match(text, name.end)
    # A window first, so that a line of endless harmless pairs is not read to its end for each of them.
    value = value_at(text, joint.end(), joint.end() + _WINDOW) if joint else None
    if not (joint and value and _holds_secret(name.text, joint, text[value.start : value.end], bare=value.is_bare)):
        return None
    if name.text == "token" and _OF_A_PARSER.search(text, max(0, name.start - 12), value.end):
        return None
    if joint["comma"] and _IS_A_KEY.match(text, value.end):
        return None
    if value.end > joint.end() + _WINDOW // 2:
        value = value_at(text, joint.end(), len(text)) or value
    return value.start, value.end


def _is_assignment(name: str, joint: re.Match[str]) -> bool:
    """A space follows only a flag, and a comma only a flag in a list or a variable with its default."""
    if joint["assign"]:
        return (name, joint["assign"].strip()) != ("pass", ":")  # "backward pass: ..."
    return name.startswith("--") or (bool(joint["comma"]) and name.isupper())


def _holds_secret(name: str, joint: re.Match[str], value: str, *, bare: bool) -> bool:
    if not _is_assignment(name, joint):
        # As in a table, or in "invalid token 9f8e...".
        return secrecy(name) is Secrecy.CERTAIN and is_random(value)
    return is_secret(name, value) and not (bare and (value == name or is_code(value)))
