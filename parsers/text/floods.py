"""Thins out a flood: a stretch of a log in which the same writers repeat the same messages of one line."""

from collections import Counter, deque
from collections.abc import Callable, Hashable, Iterable, Iterator
from operator import itemgetter
from typing import NamedTuple

from postmortem.model.common import Source
from postmortem.parsers.interning import Memo
from postmortem.parsers.text.chunks import CHUNK_BYTES, Chunk
from postmortem.parsers.text.lines import Splitter
from postmortem.parsers.text.scanner import Line, Span
from postmortem.parsers.text.shapes import AS_ZEROS, columns_outside
from postmortem.parsers.text.split_lines import PLACEHOLDER
from postmortem.parsers.text.triggers import Triggers

KEPT_AT_EACH_END = 8
"""How many of one writer's repeats of one message are read at the start of a flood, and how many at its end."""

_SAMPLE_BYTES = 16 << 10
_FEWEST_IN_SAMPLE = 8
_MOST_HELD_BYTES = 48 << 20
_BYTES_OF_A_HELD_LINE = 120
_CHUNKS_OF_A_PAUSE = 7
_LEFT_OUT = PLACEHOLDER + b"\n"


class _Shape(NamedTuple):
    message: bytes | None = None
    """What is left without the numbers. None for a line that is always kept."""
    writer_of: Callable[[bytes], Hashable] = bytes
    is_of_a_block: bool = False
    """Whether it is part of a traceback, a dump or the like, so that no line near it may be left out."""


class Floods:
    """A line that is left out becomes a placeholder, so that the rest keep their numbers."""

    def __init__(self, triggers: Callable[[], Triggers]) -> None:
        self._triggers = triggers
        self._splitter = Splitter(None)
        self._shapes: Memo[bytes, _Shape] = Memo(16 << 20)
        self._counts: Counter[Hashable] = Counter()
        self._kept: list[tuple[int, bytes]] = []
        self._latest: dict[Hashable, deque[tuple[int, bytes]]] = {}
        self._lines = 0
        self._held_bytes = 0

    def thinned(self, chunks: Iterable[Chunk]) -> Iterator[Chunk]:
        """Where nothing has come twice yet, as when each rank has its say once, only some chunks are looked at."""
        pause = 1
        for chunk in chunks:
            if pause:
                pause -= 1
                yield chunk
                continue
            shapes = None if chunk.is_last else self._shapes_in(chunk.data)
            if shapes is None:
                yield from self._release()
                self._counts.clear()
                yield chunk
                continue
            known = len(self._counts)
            self._hold(chunk.data.split(b"\n")[:-1], shapes)
            if 4 * (len(self._counts) - known) > 3 * sum(shape.message is not None for shape in shapes) > 0:
                pause = _CHUNKS_OF_A_PAUSE
            if pause or self._held_bytes > _MOST_HELD_BYTES:
                yield from self._release()
        yield from self._release()

    def _shapes_in(self, data: bytes) -> list[_Shape] | None:
        """That of each line. None unless the chunk may be part of a flood."""
        sample = data[:_SAMPLE_BYTES]
        if not data.endswith(b"\n") or len(self._triggers().places(sample, 0)) < _FEWEST_IN_SAMPLE:
            return None
        return None if self._shapes_of(sample) is None else self._shapes_of(data)

    def _shapes_of(self, data: bytes) -> list[_Shape] | None:
        shapes, start = [], 0
        for zeroed in data.translate(AS_ZEROS).split(b"\n")[:-1]:
            end = start + len(zeroed)
            shape = self._shapes.get(zeroed) or self._shapes.keep(zeroed, self._learn(data[start:end]), 600)
            if shape.is_of_a_block:
                return None
            shapes.append(shape)
            start = end + 1
        return shapes

    def _learn(self, data: bytes) -> _Shape:
        text, triggers = data.decode(errors="replace"), self._triggers()
        if not triggers.places(data, 0):
            return _Shape()
        lines = list(self._splitter.split(text, Source(""), triggers.within))
        spans: list[Span] = []
        for line in lines:
            line.triggers = triggers.within(line.raw)
            for scanner in {scanner for trigger in line.triggers for scanner in triggers.owners[trigger]}:
                if (telling := scanner.telling_spans(line)) is None:
                    return _Shape(is_of_a_block=True)
                spans += telling
        if len(lines) != 1 or not text.isascii() or lines[0].text not in text:
            return _Shape()
        zeroed = data.translate(AS_ZEROS)
        if any(trigger.encode().translate(AS_ZEROS) in zeroed for trigger in triggers.with_numbers):
            spans = [(0, len(lines[0].text))]
        return _Shape(zeroed.replace(b"0", b""), itemgetter(*_columns(text, lines[0], spans)))

    def _hold(self, lines: list[bytes], shapes: list[_Shape]) -> None:
        for number, (line, (message, writer_of, _)) in enumerate(zip(lines, shapes, strict=True), self._lines):
            key = message and (message, writer_of(line))
            latest = self._latest.get(key)
            if latest is not None:
                latest.append((number, line))
            elif key and self._counts[key] == KEPT_AT_EACH_END:
                self._latest[key] = deque([(number, line)], KEPT_AT_EACH_END)
                self._held_bytes += KEPT_AT_EACH_END * (len(line) + _BYTES_OF_A_HELD_LINE)
            else:
                self._counts[key] += 1
                self._kept.append((number, line))
                self._held_bytes += len(line) + _BYTES_OF_A_HELD_LINE
        self._lines += len(lines)

    def _release(self) -> Iterator[Chunk]:
        """What is held, in the order of its lines. The flood's last line is always among it."""
        held = sorted([*self._kept, *(line for latest in self._latest.values() for line in latest)])
        self._kept, self._latest, self._lines, self._held_bytes = [], {}, 0, 0
        data, expected = bytearray(), 0
        for number, line in held:
            data += _LEFT_OUT * (number - expected) + line + b"\n"
            expected = number + 1
            if len(data) >= CHUNK_BYTES or number == held[-1][0]:
                yield Chunk(bytes(data), is_last=False)
                data.clear()


def _columns(text: str, line: Line, spans: list[Span]) -> list[slice]:
    """The places in `text` that tell its writer: all around the message but for the stamps, and the scanners' spans."""
    start = text.rindex(line.text)
    within = [slice(start + first, start + last) for first, last in spans]
    return [*within, *columns_outside([(start, start + len(line.text))], text, line)] or [slice(0)]
