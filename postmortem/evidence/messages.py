"""The distinct messages in a run's logs, whatever their times, ranks and numbers. Only `--against` needs them."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from typing import IO

from msgspec import Struct, field

from postmortem.evidence import reading
from postmortem.evidence.other_files import is_source
from postmortem.evidence.reading.streams import is_binary, put_back
from postmortem.model.common import Source
from postmortem.model.diagnosis import OddMessage
from postmortem.model.system import OutputTail
from postmortem.parsers import output_tail, registry
from postmortem.parsers.document import HEAD_BYTES
from postmortem.parsers.text.chunks import chunks
from postmortem.parsers.text.json_lines import open_record
from postmortem.parsers.text.lines import is_progress_bar
from postmortem.parsers.text.prefixes import peel
from postmortem.schema.layout import locate

MOST_KINDS = 100_000
_LONGEST = 2000
_DIGITS = b"0123456789"
_COLOUR = re.compile(r"\x1b\[[0-9;]*[A-Za-z]")
_VARYING = re.compile(r"0x[0-9a-f]+|\b(?=[a-z_-]*\d)[0-9a-f-]{8,}\b|/tmp/\S+|[-+]?\d+(?:\.\d+)*(?:e[-+]?\d+)?")
_SETTING = re.compile(r"(?i:version|driver).*|\b[A-Z]\w*_\w+(?:=| set by environment to ).*")
"""From here on a line's numbers are what it has to say."""


class MessageTally(Struct):
    kinds: dict[Hashable, OddMessage] = field(default_factory=dict)
    """The first of each kind, in the order in which they came."""
    is_cut: bool = False


def messages_in(paths: Sequence[str], hosts: Iterable[str]) -> MessageTally:
    """`hosts` are names that do not make two messages differ."""
    names = sorted({re.sub(r"\d+", "", host) for host in hosts} - {""}, key=len, reverse=True)
    of_hosts = re.compile("|".join(rf"\b{re.escape(name)}(?![a-z])" for name in names) or "(?!)")
    found, known = MessageTally(), dict[bytes, Hashable]()
    counts: dict[Hashable, int] = {}
    for name, stream in reading.files(paths):
        for number, line in _lines(name, stream):
            shape = line.translate(None, _DIGITS)
            if (kind := known.get(shape)) is None:
                text = _message(line)
                setting = _SETTING.search(text)
                kind = of_hosts.sub("", _VARYING.sub("", text)), setting and setting[0]
                found.is_cut |= len(counts) >= MOST_KINDS
                if not (setting or found.is_cut):
                    known[shape] = kind
                if text and not found.is_cut:
                    found.kinds.setdefault(kind, OddMessage(text, Source(name, number), 0))
            if kind in found.kinds:
                counts[kind] = counts.get(kind, 0) + 1
    found.kinds = {kind: first._replace(times=counts[kind]) for kind, first in found.kinds.items()}
    return found


def _lines(name: str, stream: IO[bytes]) -> Iterator[tuple[int | None, bytes]]:
    """Of a log, or of the tail of the output that a capture holds."""
    head = stream.read(HEAD_BYTES)
    stream = put_back(head, stream)
    if output_tail.DOCUMENT.recognises(head):
        yield from ((None, text.encode(errors="replace")) for text in _tail(name, stream))
    elif _is_a_log(name, head):
        lines = (line for chunk in chunks(stream, lambda: None) for line in chunk.data.split(b"\n")[:-1])
        yield from ((number, line[:_LONGEST]) for number, line in enumerate(lines, 1))


def _is_a_log(name: str, head: bytes) -> bool:
    place = locate(name)
    is_a_sample = place is not None and (place.sample is not None or name.endswith("/nvidia-smi.txt"))
    is_a_document = any(each.recognises(head) for each in registry.documents())
    return not (is_a_sample or is_a_document or is_source(name) or is_binary(head))


def _tail(name: str, stream: IO[bytes]) -> list[str]:
    try:
        findings = list(output_tail.DOCUMENT.parse(stream.read(), name))
    except (ValueError, TypeError, KeyError):  # the report has a gap for it
        return []
    return [line.text for tail in findings if isinstance(tail, OutputTail) for line in tail.lines]


def _message(line: bytes) -> str:
    """Without its prefixes. Empty for a progress bar, and for a line that only continues another."""
    text = _COLOUR.sub("", line.decode(errors="replace")).rpartition("\r")[2].rstrip()
    record = open_record(text) if text.startswith('{"') else None
    text = record.message.rstrip() if record else text
    layers = peel(text, lambda _: True)
    text = text[layers[-1][1].end() :] if layers else text
    is_said = re.search("[A-Za-z]{3}", text) and not text.startswith(("  ", "\t", "frame #", "Traceback "))
    return text.strip() if is_said and not is_progress_bar(text) else ""
