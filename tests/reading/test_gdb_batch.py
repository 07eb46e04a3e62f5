"""The short cut for gdb's own output gives what the scanner does, or nothing."""

import pytest

from postmortem.parsers import gdb_batch
from tests.reading.helpers import findings_in
from tests.support import ROOT

SAMPLES = sorted((ROOT / "sample_dumps").rglob("gdb.txt"))
ATTACHING = (
    b"[New LWP 23]\n[Thread debugging using libthread_db enabled]\n"
    b'Using host libthread_db library "/lib/x86_64-linux-gnu/libthread_db.so.1".\n'
    b"0x00007fb22e6a3f16 in sem_wait () from /lib/x86_64-linux-gnu/libc.so.6\n"
)
DETACHING = b"[Inferior 1 (process 18) detached]\n"


@pytest.mark.parametrize(("before", "after"), [(b"", b""), (ATTACHING, DETACHING)])
def test_it_gives_what_the_scanner_does(before, after):
    assert len(SAMPLES) > 50
    for path in SAMPLES:
        data = before + path.read_bytes() + after
        assert gdb_batch.may_be_one(data)
        assert [gdb_batch.dump_in(data, "input")] == findings_in(data)


@pytest.mark.parametrize(
    "change",
    [
        lambda data: data * 2,
        lambda data: data + b"\nrank 3:\n" + data,
        lambda data: data[:-20],
        lambda data: data.replace(b") at ", b")\n    at "),
        lambda data: data.replace(b"\n#1 ", b"\r\n#1 "),
        lambda data: data + b"RuntimeError: it failed\n",
    ],
)
def test_anything_more_is_left_to_the_scanner(change):
    assert gdb_batch.dump_in(change(SAMPLES[0].read_bytes()), "input") is None
