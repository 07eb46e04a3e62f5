"""Finds the value of a secret name where no `=` or `:` joins them: in a listing, a table, a record or a command.

Each pattern is tried only beside such a name, and looks a bounded way from it.
"""

from __future__ import annotations

import re
from typing import Iterator

from postmortem.secrecy.names import Name, Secrecy, is_secret, secrecy
from postmortem.secrecy.values import FoundValue, Span, is_code, value_at

_REACH = 400
_MOST_ROWS = 1000
_QUOTE = r"""(?:\\?["'])?"""
_BARS = "|│┃║"
_END = r"(?=[ \t]*(?:$|\\n))"

# What stands before the name, between it and its value, and after that. A bare value is one word.
_BESIDE = tuple(
    (re.compile(rf"(?:{before})\Z", re.MULTILINE), re.compile(between), re.compile(after, re.MULTILINE))
    for before, between, after in (
        ("", r"(?:[ \t]+\.{2,}|\.{4,}|(?: \.){3,}|[ \t]+(?:[-_=·…]{3,}|-+>|→))[ \t:]*", ""),  # Megatron, DeepSpeed
        ("", r"\t+| {2,}", rf"{_QUOTE}(?:\t| {{2}}|{_END}|\r)"),  # columns
        (rf"(?:^|[(\[]){_QUOTE}", rf"{_QUOTE}[,;] ?", rf"{_QUOTE}(?:[)\]]|{_END}|\r)"),  # a pair, or a row of CSV
        (r"(?:setenv|ENV|configure set|config set|set -\w{1,3}) [\w.]{0,60}", " ", ""),
        ("", rf"{_QUOTE}[ \t]*[:=][ \t]*(?:[|>]-?)?\r?\n[ \t]+", rf"{_QUOTE},?(?:{_END}|\r)"),  # on the next line
        (r"""["']""", r"""["'],\s{1,80}(?=["'])""", ""),  # in a list of arguments
    )
)
_ARGUMENT_LIST = len(_BESIDE) - 1
_CELL = re.compile(
    rf"{_QUOTE}[ \t]*[{_BARS}][ \t]*([^\n{_BARS}]*[^\s{_BARS}])|(?:</t[dh]>\s*<td[^>]{{0,80}})?>([^<>\n]+)</"
)
_STARTS_A_CELL = re.compile(rf"(?:^|[{_BARS}<>])[ \t]*(?:[\w/.]{{1,60}}[ /.]){{0,2}}{_QUOTE}\Z", re.MULTILINE)
_LAST_WORD = re.compile(rf" (?=\S*[\dA-Z])([\w+/=!@#$%^&*-]{{6,}}){_END}", re.MULTILINE)
_LIST = re.compile(rf"""{_QUOTE}\s?[:=]\s?\[((?:\s*["'][^"'\n]*["'],?)+)""")
_QUOTED = re.compile(r"""["']([^"'\n]*)["']""")

_FIELD = rf"{_QUOTE}\s{{0,8}}[:=>]\s{{0,8}}"
_NAME_FIELD = rf"(?i)(?<!/)(?:name|key|variable|var|env){_FIELD}"
_NAMED_BY_A_FIELD = re.compile(rf"{_NAME_FIELD}{_QUOTE}[\w.]{{0,60}}\Z")
_VALUE_FIELD = re.compile(rf"(?i)(?<!/)(?:value|\bval){_FIELD}")
_RECORD_ENDS = re.compile(rf"{_NAME_FIELD}|[{{}}]")
_HEADING = re.compile(r"""\s*["']?[A-Za-z][A-Za-z _.-]*["']?\s*|\s*""")
_RULE = re.compile(r"[^\w\n]*")


def values_laid_out(text: str, name: Name) -> Iterator[Span]:
    before = text[max(0, name.start - 80) : name.start]
    found = (
        *_beside(text, name, before),
        *_in_a_table(text, name, before),
        *_in_a_list(text, name),
        *in_a_record(text, name),
    )
    for start, end, is_bare in found:
        if is_secret(name.text, text[start:end]) and not (is_bare and is_code(text[start:end])):
            yield start, end


def _beside(text: str, name: Name, before: str) -> Iterator[FoundValue]:
    for index, (leads, joins, follows) in enumerate(_BESIDE):
        joined = joins.match(text, name.end, name.end + _REACH)
        if joined and leads.search(before) and (index != _ARGUMENT_LIST or name.text.startswith("--")):
            value = value_at(text, joined.end(), joined.end() + 10 * _REACH)
            if value and follows.match(text, value.end) and not text.startswith(":", value.end):
                yield value
    last_word = _LAST_WORD.match(text, name.end)
    if last_word and "_" in name.text:
        yield FoundValue(*last_word.span(1), True)


def _in_a_list(text: str, name: Name) -> Iterator[FoundValue]:
    items = _LIST.match(text, name.end, name.end + 10 * _REACH)
    for item in _QUOTED.finditer(text, *items.span(1)) if items else ():
        yield FoundValue(*item.span(1), False)


def _in_a_table(text: str, name: Name, before: str) -> Iterator[FoundValue]:
    """The cell after the name, or those below it. An element of XML counts as a cell."""
    cell = _CELL.match(text, name.end, name.end + 10 * _REACH)
    if cell and _STARTS_A_CELL.search(before):
        yield FoundValue(*cell.span(cell.lastindex or 0), True)
    if secrecy(name.text) is Secrecy.CERTAIN:
        yield from _column_below(text, name)


def _column_below(text: str, name: Name) -> Iterator[FoundValue]:
    start, end = (
        text.rfind("\n", max(0, name.start - _REACH), name.start) + 1,
        text.find("\n", name.end, name.end + _REACH),
    )
    row = text[start:end] if 0 <= name.start - start <= _REACH and end > 0 else ""
    bar = next((bar for bar in (*_BARS, "\t", ",", ";") if bar in row), None)
    cells = row.split(bar) if bar else []
    is_prose = bar in (",", ";") and f"{bar} " in row
    if not (bar and all(map(_HEADING.fullmatch, cells[1:]))) or is_prose or _follows_a_row(text, start, bar):
        return
    column = row.count(bar, 0, name.start - start)
    if not _HEADING.fullmatch(cells[column]) or len(cells[column].split()) > 3:
        return
    for _ in range(_MOST_ROWS):
        start, end = end + 1, (text.find("\n", end + 1) + 1 or len(text) + 1) - 1
        cells_below = re.split(f"[{_BARS}]" if bar in _BARS else bar, text[start:end])
        if start >= len(text) or not (len(cells_below) == len(cells) or _RULE.fullmatch(text, start, end)):
            return
        if not _RULE.fullmatch(text, start, end):
            cell, at = cells_below[column], start + sum(map(len, cells_below[:column])) + column
            yield FoundValue(at + len(cell) - len(cell.lstrip(" \"'")), at + len(cell.rstrip(" \r\"'")), True)


def _follows_a_row(text: str, start: int, bar: str) -> bool:
    """Only a table's first row can be its heading."""
    above = text[max(0, start - 2 * _REACH) : start].splitlines()
    return bar in next((line for line in reversed(above) if not _RULE.fullmatch(line)), "")


def in_a_record(text: str, name: Name) -> Iterator[FoundValue]:
    """As `{"name": "API_KEY", "value": "..."}`, on one line or several, with its fields in either order."""
    named = _NAMED_BY_A_FIELD.search(text, max(0, name.start - 100), name.start)
    if named is None:
        return
    end = _RECORD_ENDS.search(text, name.end, name.end + _REACH)
    field = _VALUE_FIELD.search(text, name.end, end.start() if end else name.end + _REACH)
    if field is None:
        start = max(0, named.start() - _REACH)
        start = max((found.end() for found in _RECORD_ENDS.finditer(text, start, named.start())), default=start)
        field = _VALUE_FIELD.search(text, start, named.start())
    value = value_at(text, field.end(), field.end() + 10 * _REACH) if field else None
    if value:
        closing_tag = text.find("</", value.start, value.end) if value.is_bare else -1
        yield value._replace(end=closing_tag) if closing_tag > 0 else value
