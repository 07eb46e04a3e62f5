"""The interface of a format that is read whole: JSON, a pickle, a ring.

A module of this package offers one as `DOCUMENT`, and is then found without being listed anywhere.
"""

from collections.abc import Callable, Iterable

from msgspec import Struct

from postmortem.model.findings import Finding

HEAD_BYTES = 4096


class DocumentFormat(Struct, frozen=True):
    name: str
    recognises: Callable[[bytes], bool]
    """Given the first `HEAD_BYTES` of a file."""
    parse: Callable[[bytes, str], Iterable[Finding]]
    """Given all of it, and its name for `Source`. What it yielded before it raised is kept; the rest is a gap."""
    max_bytes: int = 256 << 20
