"""The probe's own JSON files. Each is an object whose first key, `postmortem`, names its kind.

A reader ignores keys that it does not know, so a release may add some without a new `format`.
"""

from __future__ import annotations

import functools
import json
import re
from dataclasses import asdict, dataclass, field, fields
from typing import ClassVar, TypeVar, cast

from postmortem.schema import VERSION
from postmortem.schema.layout import FORMAT_VERSION
from postmortem.schema.statements import StoredStatement

HOST = "host.json"
SOURCE = "source.json"
PROCESS = "process.json"
OUTPUT = "output-{}.json"
RAY_STATUS = "ray-status.txt"
STATE = "state.json"
PYTHON_STACKS = "py-spy.json"
NATIVE_STACKS = "gdb.txt"

STATUSES = ("seen", "gone", "refused", "not-tried")

_KIND = re.compile(rb'\s*\{\s*"postmortem":\s*"([\w-]+)"')


@dataclass
class Record:
    KIND: ClassVar[str]


@dataclass
class Manifest(Record):
    KIND = "manifest"

    host: str
    started: float
    status: str = "seen"
    reason: str | None = None
    """Why the host was not seen."""
    address: str | None = None
    """The name by which the host was reached, where it was collected from afar."""
    version: str = VERSION
    finished: float | None = None
    """None where the collector was killed."""
    boot_id: str | None = None
    boot_time: float | None = None
    utc_offset: int | None = None
    """Of the host's local time, in seconds east."""
    clock_offset: float = 0.0
    whole_host: bool = False
    samples: int = 0
    processes: dict[str, str] = field(default_factory=dict)
    """Each pid's status."""
    gaps: list[dict[str, str]] = field(default_factory=list)


@dataclass
class HostRecord(Record):
    KIND = "host"

    host: str
    facts: dict[str, str]
    oom_kills: int | None = None
    """In the job's cgroup, or where it has died, the collector's; since that cgroup was made."""


@dataclass
class SourceRecord(Record):
    KIND = "source"

    files: dict[str, dict[str, str]]
    """By path, then by line number."""
    statements: dict[str, list[StoredStatement]] = field(default_factory=dict)
    """By path."""


@dataclass
class OutputRecord(Record):
    KIND = "output"

    host: str
    name: str
    """Of the file, without its folder."""
    writers: list[int]
    """The pids whose standard output or error goes to it."""
    lines: list[str]


@dataclass
class ProcessRecord(Record):
    KIND = "process"

    pid: int
    parent: int | None = None
    command: str | None = None
    started: float | None = None
    inner_pid: int | None = None
    environment: dict[str, str] = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    accelerators: list[str] = field(default_factory=list)
    """The devices that it holds open."""
    cgroup: dict[str, int] = field(default_factory=dict)


@dataclass
class TaskRecord:
    tid: int
    state: str
    name: str = ""
    cpu_seconds: float = 0.0
    inner_tid: int | None = None
    pthread: int | None = None
    wait_channel: str | None = None
    syscall: str | None = None
    target: str | None = None
    lock_holder: int | None = None
    pipe_reader: str | None = None
    sleeping: bool = False
    timeout: float | None = None


@dataclass
class StateRecord(Record):
    KIND = "state"

    pid: int
    time: float
    state: str
    tracer: int | None = None
    exit_status: int | None = None
    rss_bytes: int | None = None
    read_bytes: int | None = None
    written_bytes: int | None = None
    held_locks: list[str] = field(default_factory=list)
    tasks: list[TaskRecord] = field(default_factory=list)


def encode(record: Record) -> bytes:
    """The record's file: a key a line, and in a list of objects an object a line."""
    rows = {"postmortem": record.KIND, "format": FORMAT_VERSION, **asdict(record)}
    return ("{\n" + ",\n".join(f' "{key}": {_spell(value)}' for key, value in rows.items()) + "\n}\n").encode()


def _spell(value: object) -> str:
    if isinstance(value, list) and value and isinstance(value[0], dict):
        rows = ({key: item for key, item in row.items() if item is not None} for row in value)
        return "[\n  " + ",\n  ".join(map(json.dumps, rows)) + "\n ]"
    if isinstance(value, dict) and any(isinstance(item, list) for item in value.values()):
        return "{\n" + ",\n".join(f" {json.dumps(key)}: {_spell(item)}" for key, item in value.items()) + "\n }"
    return json.dumps(value, indent=2 if isinstance(value, dict) else None).replace("\n}", "\n }")


def kind_of(head: bytes) -> str | None:
    found = _KIND.match(head)
    return found[1].decode() if found else None


_Stored = TypeVar("_Stored", bound=Record)
_JSON_TYPES: dict[str, tuple[type, ...]] = {
    "str": (str,),
    "int": (int,),
    "float": (int, float),
    "bool": (bool,),
    "list": (list,),
    "dict": (dict,),
    "None": (type(None),),
}


def decode(kind: type[_Stored], data: bytes) -> _Stored:
    """Raises `ValueError` for a file that is cut off, garbled or of a later format.

    The items of its lists and objects are left as they are.
    """
    row = json.loads(data)
    check_format(row.get("format"))
    allowed = _allowed_types(cast(type, kind))
    values = {name: value for name, value in row.items() if name in allowed}
    for name, value in values.items():
        if not isinstance(value, allowed[name]):
            raise ValueError(f"its {name!r} is of the wrong type")
    try:
        return kind(**values)
    except TypeError as error:
        raise ValueError("it lacks a key that it must have") from error


def check_format(number: object) -> None:
    if number != FORMAT_VERSION:
        raise ValueError(f"it is of dump format {number!r}, which a later postmortem reads")


@functools.lru_cache(maxsize=None)
def _allowed_types(kind: type[Record]) -> dict[str, tuple[type, ...]]:
    return {
        known.name: sum((_JSON_TYPES[name.partition("[")[0]] for name in str(known.type).split(" | ")), ())
        for known in fields(kind)
    }
