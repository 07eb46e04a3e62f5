"""Turns one line of a file into what each of its writers wrote."""

import re
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import astuple, replace

from postmortem.model.common import NOBODY, ProcessIds, Source
from postmortem.parsers.interning import Memo
from postmortem.parsers.text.json_lines import open_record
from postmortem.parsers.text.prefixes import Layer, is_followed_by_prefix, peel
from postmortem.parsers.text.scanner import Line

MAX_LINE = 16 << 10
"""In characters. A longer line is read in pieces of this length."""

_NO_FIELDS: dict[str, str] = {}
_NEIGHBOURS_NEEDED = 2
_MAX_WRITERS = 64
_REPEATED = re.compile(r" \[repeated (\d{1,9})x across cluster\]")
_ID_INDEXES = {name: index for index, name in enumerate(ProcessIds.__struct_fields__)}
_AS_NINES = bytes.maketrans(b"012345678", b"9" * 9)
_DIGITS = str.maketrans("", "", "0123456789")

# Where a second writer begins in the middle of a line.
_GLUED = re.compile(
    r"\[(?:rank|default)\d{1,9}\]:"
    r"|\[[IWEF]\d{3,4} \d\d:\d\d:\d\d"
    r"|\[\d{1,9},\d{1,9}\]<std"
    r"|T(?<=\ST)raceback \(most recent call last\)"
    r"|F(?<=\SF)atal Python error: "
    r"|\*(?<=[^\s*]\*)\*\* SIG"
    r"|E(?<=\SE)\d{4} \d\d:\d\d:\d\d\.|F(?<=\SF)\d{4} \d\d:\d\d:\d\d\.|W(?<=\SW)\d{4} \d\d:\d\d:\d\d\."
)
_BAR = re.compile(r"\[[\d:]{4,12}(?:<[\d:?]{1,12})?, {1,4}[\d.?]{1,12} ?[\w/]{3,20}(?:, [^\]]{0,400})?\] {0,200}(?=\S)")


class _Layout(NamedTuple):
    """Where a line's prefixes have what they tell, by the names of their groups, and where they end."""

    parts: tuple[tuple[str, slice], ...]
    end: int


def _layout_of(layers: list[Layer]) -> _Layout:
    groups = ((name, match) for _, match in layers for name in match.re.groupindex if match[name] is not None)
    return _Layout(
        tuple((name, slice(*match.span(name))) for name, match in groups), layers[-1][1].end() if layers else 0
    )


class Splitter:
    """Remembers, for one file, which of the doubtful prefixes its lines really have."""

    def __init__(self, neighbours: Callable[[], Iterable[str]] | None) -> None:
        """Without `neighbours`, it believes them all."""
        self.writer = NOBODY
        """Of a line with no prefix."""
        self._neighbours = neighbours
        self._believed: Memo[tuple[str, str], bool] = Memo(1000)
        self._whos: Memo[ProcessIds, ProcessIds] = Memo(100_000)
        self._layouts: Memo[bytes, _Layout] = Memo(4 << 20)
        self._doubts = 0

    def split(self, text: str, source: Source, wanted: Callable[[str], object]) -> Iterator[Line]:
        """The lines in `text`. Where it was redrawn, `wanted` chooses among what was drawn over."""
        outer = Line("", "", source, self.writer, (), _NO_FIELDS)
        text, outer = self._unwrap(text, outer)
        if "\r" not in text and "\n" not in text and len(text) <= MAX_LINE:
            yield from self._writers(text, outer)
            return
        for row in text.split("\n"):
            drawings = [part[at : at + MAX_LINE] for part in row.split("\r") for at in range(0, len(part), MAX_LINE)]
            launcher = self._launcher_of(drawings[0], outer) if len(drawings) > 1 else outer
            for index, drawing in enumerate(drawings or [""]):
                # A bar's first drawing shows, beside its last, how far it has moved.
                is_first = index == 0 and (not is_progress_bar(drawing) or is_progress_bar(drawings[-1]))
                if is_first or index >= len(drawings) - 1 or wanted(drawing):
                    yield from self._writers(drawing, launcher if index else outer)

    def whole(self, text: str, source: Source) -> Line:
        """For a `text` that is known to be one writer's."""
        return self._line(text, Line("", "", source, self.writer, (), _NO_FIELDS))

    def _unwrap(self, text: str, outer: Line) -> tuple[str, Line]:
        """The message in a JSON record, and what the record and any prefix before it say of the writer."""
        brace = text.find('{"', 0, 200)
        if brace < 0:
            return text, outer
        around = self._line(text[: brace + 1], outer)
        record = open_record(text[brace:]) if around.text.lstrip() == "{" else None
        if not record:
            return text, outer
        if record.time:
            around.stamp_texts += (record.time[:60],)
        if record.host:
            around.who = replace(around.who, host=record.host)
            around.stream += (record.host,)
        return record.message.removesuffix("\n"), around

    def _writers(self, text: str, outer: Line) -> Iterator[Line]:
        for _ in range(_MAX_WRITERS):
            line = self._line(text, outer)
            cut = _second_writer(line.text)
            if not cut:
                yield line
                return
            outer = self._launcher_of(text, outer)
            text = line.text[cut:]
            line.raw = line.raw[: -len(text)].rstrip()
            line.text = line.text[:cut].rstrip()
            yield line
        yield self._line(text, outer)

    def _launcher_of(self, text: str, outer: Line) -> Line:
        """The prefixes of `text` that were added outside the writer, and so hold for the whole line of the file."""
        layers = peel(text, self._believe)
        own = next((at for at, (prefix, match) in enumerate(layers) if _is_writers_own(match)), len(layers))
        layout = _layout_of(layers[:own])
        return self._dressed(text[: layout.end], layout, outer)

    def _line(self, text: str, outer: Line) -> Line:
        text = text.rstrip()
        layout = self._layout(text)
        if not layout.end:
            return Line(text, text, outer.source, outer.who, outer.stream, outer.fields, outer.stamp_texts)
        return self._dressed(text, layout, outer)

    def _layout(self, text: str) -> _Layout:
        """Lines that differ only in their digits have their prefixes in the same columns."""
        shape = text.encode(errors="replace").translate(_AS_NINES)
        layout = self._layouts.get(shape)
        if layout is None:
            doubts = self._doubts
            layout = _layout_of(peel(text, self._believe))
            if self._doubts == doubts:
                self._layouts.keep(shape, layout, len(shape) + 500)
        return layout

    def _dressed(self, raw: str, layout: _Layout, outer: Line) -> Line:
        who = list[Any](astuple(outer.who))
        stream, stamps, fields = outer.stream, outer.stamp_texts, dict(outer.fields)
        for name, columns in layout.parts:
            value = raw[columns]
            if name == "time":
                stamps += (value,)
            elif name == "writer":
                who[_ID_INDEXES["pid"]] = int(value)
            elif name == "stream":
                stream += (value,)
            elif name in _ID_INDEXES:
                who[_ID_INDEXES[name]] = value if name == "host" else int(value)
                stream += (f"{name} {value}",)
            else:
                fields[name] = value
        text = raw[layout.end :]
        if "across cluster]" in text and (repeated := _REPEATED.search(text)):
            text, fields["repeated"] = text[: repeated.start()], repeated[1]
            raw = raw[: layout.end] + text
        known = ProcessIds(*who)
        return Line(
            text, raw, outer.source, self._whos.get(known) or self._whos.keep(known, known), stream, fields, stamps
        )

    def _believe(self, layer: Layer) -> bool:
        if self._neighbours is None:
            return True
        shape = _shape(layer)
        if self._believed.get(shape):
            return True
        if is_followed_by_prefix(layer):
            return self._believed.keep(shape, True)
        # A file full of false prefixes is asked about ever more rarely.
        self._doubts += 1
        if self._doubts > 1000 and self._doubts % 100:
            return False
        near = (other for text in self._neighbours() for other in peel(text, lambda _: True))
        alike = [layer, *(other for other in near if _shape(other) == shape)]
        return self._believed.keep(shape, len(alike) > _NEIGHBOURS_NEEDED and not _is_a_list(alike))


def _is_a_list(layers: list[Layer]) -> bool:
    """In a numbered list each line has its own number and its own text. Writers repeat the one or the other."""
    labels = {match[0] for _, match in layers}
    texts = {match.string[match.end() :].translate(_DIGITS) for _, match in layers}
    return len(labels) == len(texts) == len(layers)


def is_progress_bar(text: str) -> bool:
    return "%|" in text or "it/s" in text or "s/it" in text


def _shape(layer: Layer) -> tuple[str, str]:
    return layer[0].name, layer[1][0].translate(_DIGITS).strip()


def _is_writers_own(match: re.Match[str]) -> bool:
    return not {"rank", "level", "tid"}.isdisjoint(match.re.groupindex)


def _second_writer(text: str) -> int:
    """Where in `text` another writer begins, after a progress bar or in the middle of a message; or 0."""
    glued = _GLUED.search(text, 1)
    bar = _BAR.search(text) if "/s" in text or "s/" in text else None
    if bar and not (glued and glued.start() < bar.end()):
        return bar.end()
    return glued.start() if glued else 0
