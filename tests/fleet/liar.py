"""Stands for ssh to a host that sends what no probe would. Its first argument, the host's name, says what."""

import json
import sys

from postmortem.fleet.payload import GREETING
from postmortem.fleet.remote import wire

packer = wire.Packer()


def write(data):
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def send_bytes(data):
    write(b"".join(packer.pack(data)))


def send(kind, body=b"", **fields):
    send_bytes(wire.head(kind, len(body), **fields) + body)


def read_until(text):
    heard = b""
    while text not in heard:
        heard = heard[-100:] + (sys.stdin.buffer.read1() or sys.exit())


def send_manifest(**fields):
    manifest = {"postmortem": "manifest", "format": 1, "host": "x", "started": 1, "processes": {"1": "seen"}, **fields}
    send("file", json.dumps(manifest).encode(), name="manifest.json", first=True)


def paths():
    outside = ("../escaped", "a/../../escaped", "/srv/run/escaped", "../../escaped", "..", ".", "", "a//b", "nul\0")
    unfit = ("kept/below", "x" * 300, "deep/" * 2000 + "x", "\ud800", "manifest.json/x", ".manifest.json/x")
    for name in ("kept", *outside, *unfit, "other-20250101T000000Z-abcd/manifest.json"):
        send("file", b"text\n", name=name, first=True)


def flood():
    while True:
        send("file", bytes(wire.FILE_PIECE_BYTES), name="log", first=True)


LIES = {
    "honest": lambda: None,
    "paths": paths,
    "impostor": lambda: send_manifest(host="honest", address="honest", clock_offset=99),
    "escapes": lambda: send("failed", why="\x1b]0;title\x07\x1b[2J", remedy="\x1b[31m", refused=False),
    "bad-manifest": lambda: send_manifest(gaps=[3]),
    "not-json": lambda: send_bytes(b"\3\0\0\0\0\0\0\0{{{"),
    "too-long": lambda: send_bytes(b"\xff" * 8),
    "unknown": lambda: send("dance"),
    "bad-name": lambda: send("file", name=["a"], first=True),
    "bad-wish": lambda: send("wish", seconds=float("nan")),
    "out-of-turn": lambda: send("ready"),
    "damaged": lambda: write(next(packer.pack(b"x" * 99))[:-3] + b"???"),
    "flood": flood,
}

if __name__ == "__main__":
    write(GREETING + b"\n")
    read_until(b'"order"')
    hostname = {"impostor": "honest", "paths": "../escaped"}.get(sys.argv[1], sys.argv[1])
    send("hello", hostname=hostname, machine="x86_64", lacks_py_spy=False, xz=False)
    send("ready")
    read_until(b'"start"')
    send_manifest()
    LIES[sys.argv[1]]()
    send("done", files=0, checks=[])
    sys.stdin.buffer.read()
