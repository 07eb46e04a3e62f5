"""From the PATHs that the user gave to what each file holds: folders, archives, encodings, then the parsers."""

from collections.abc import Callable, Iterator, Sequence
from typing import IO

from postmortem.evidence.reading.parallel import parse_all
from postmortem.evidence.reading.unpacking import leaves
from postmortem.evidence.reading.walk import walk
from postmortem.model.common import Gap
from postmortem.model.findings import ParsedFile


def read(paths: Sequence[str], verbatim: bool = False) -> Iterator[ParsedFile]:
    """Each file and archive member, parsed, in a stable order. What cannot be read is a gap, never an exception.

    `-` is standard input. With `verbatim`, threads keep the lines that they were printed as.
    """
    return parse_all(list(walk(paths, whole_captures=not verbatim)), verbatim)


def files(paths: Sequence[str], on_gap: Callable[[Gap], None] = lambda gap: None) -> Iterator[tuple[str, IO[bytes]]]:
    """The same files under the same names, unpacked and with their text in UTF-8, but not parsed.

    A stream is good until the next is asked for. It cannot seek, and where the file is damaged it ends early.
    A name is relative and has no `..`.
    """
    for entry in walk(paths):
        for leaf in leaves(entry):
            if leaf.head:
                yield leaf.name, leaf.stream
            for gap in leaf.gaps:
                on_gap(gap)
