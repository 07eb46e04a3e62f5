"""All that passes between us and one host. However it goes wrong, it ends in time, with an outcome."""

import enum
import math
import random
import re
import selectors
import time
from collections.abc import Callable
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from postmortem.fleet import payload, troubles
from postmortem.fleet.inbox import Inbox
from postmortem.fleet.link import Link
from postmortem.fleet.remote import wire
from postmortem.fleet.routes.route import Route, Target, Trouble
from postmortem.probe.doctor import Check
from postmortem.probe.options import Options

MOST_BYTES = 4 << 30
_SECONDS_BETWEEN_PINGS = 10.0
_FIRST_PINGS = 4
SECONDS_OF_SILENCE = 30.0
_SECONDS_OVER_TIME = 15.0
_SECONDS_TO_LEAVE = 5.0
_GARBLED = (ValueError, TypeError, KeyError, AttributeError, OverflowError, RecursionError)


class Stage(enum.Enum):
    QUEUED = "queued"
    CONNECTING = "connecting"
    LOADING = "receiving the probe"
    READY = "ready"
    WORKING = "working"
    LEAVING = "leaving"
    OVER = "over"


@dataclass(frozen=True)
class Errand:
    """What all the visits of one run share."""

    route: Route
    options: Options | None
    """None: only examine the hosts."""
    py_spies: payload.PySpies
    selector: selectors.BaseSelector
    on_change: Callable[["Visit"], None]
    """Called when a host is ready, has a wish, or is done with."""


@dataclass
class Outcome:
    address: str
    trouble: Trouble | None = None
    folder: str | None = None
    processes: int = 0
    samples: int = 0
    files: int = 0
    gaps: list[dict[str, str]] = field(default_factory=list)
    checks: list[Check] = field(default_factory=list)
    bytes_sent: int = 0
    bytes_received: int = 0


class Visit:
    def __init__(self, errand: Errand, target: Target) -> None:
        self.target, self.stage, self.outcome = target, Stage.QUEUED, Outcome(target.name)
        self.hostname, self.doing = "", Stage.WORKING.value
        self.wishes = False
        """Whether it waits to be told if it should take a sample."""
        self.wish: float | None = None
        """The interval that it wants. None: it has enough samples."""
        self.has_sampled = False
        self._errand, self._route = errand, errand.route
        self._inbox = Inbox(errand.options.output, target.name) if errand.options else None
        self._link: Link | None = None
        self._prepared = not target.before
        self._tries, self._pongs, self._unpacked, self._delivered = 0, 0, 0, 0
        self._deadline = self._next_try = self._shortest_trip = math.inf
        self._heard = self._pinged = 0.0
        self._noise = b""
        self._unpacker, self._messages = wire.Unpacker(), wire.Messages(2 * wire.FILE_PIECE_BYTES)
        self._timeout = errand.options.timeout if errand.options else Options.timeout

    def begin(self) -> None:
        """Raises `OSError`, and stays queued, where the tool cannot be started."""
        if self.target.trouble:
            self.leave(self.target.trouble)
            return
        self._connect()
        self.stage, self._deadline = Stage.CONNECTING, time.monotonic() + self._route.connect_seconds

    def has_said(self, pattern: str | None) -> bool:
        return bool(pattern and self._link and re.search(pattern, self._link.errors))

    def start(self, name: str) -> None:
        self.stage, self._deadline = Stage.WORKING, time.monotonic() + self._timeout + _SECONDS_OVER_TIME
        if self._inbox:
            self._inbox.manifest.host = name
        self._send("start", host=name)

    def answer_wish(self, take: bool) -> None:
        self.wishes, self.has_sampled = False, True
        self._send("sample", take=take)

    def leave(self, trouble: Trouble | None) -> None:
        """Hangs up and closes the capture. The visit is over once the tool has ended."""
        if self.stage in (Stage.LEAVING, Stage.OVER):
            return
        if self._link:
            self._link.hang_up(0 if self.stage is Stage.CONNECTING else _SECONDS_TO_LEAVE)
        self.stage, self.outcome.trouble = Stage.LEAVING if self._link else Stage.OVER, trouble
        self._errand.on_change(self)
        if self._inbox:
            self._inbox.close(trouble)
            manifest, outcome = self._inbox.manifest, self.outcome
            outcome.folder, outcome.gaps = self._inbox.path, manifest.gaps[bool(trouble) :]
            outcome.processes, outcome.samples = len(manifest.processes), manifest.samples

    def abandon(self) -> None:
        if self._link:
            self._link.kill()

    def tick(self, now: float) -> None:
        if self._link and (status := self._link.status()) is not None:
            link, self._link = self._link, None
            self.outcome.bytes_sent += link.sent
            self.outcome.bytes_received += link.received
            self._on_exit(status, link.errors, now)
        if self.stage is Stage.CONNECTING:
            self._mind_connecting(now)
        elif self._link and self.stage is not Stage.LEAVING:
            self._mind_connected(self._link, now)

    def _connect(self) -> None:
        command = self.target.command if self._prepared else self.target.before
        self._link = Link(self._errand.selector, command, self._route.environment, self._on_output)
        self._tries, self._next_try = self._tries + 1, math.inf

    def _on_exit(self, status: int, errors: str, now: float) -> None:
        route = self._route
        pause = min(0.25 * 2 ** min(self._tries, 5), 4) * random.uniform(0.5, 1.5)
        may_try_again = self._tries < route.tries and now + pause < self._deadline
        if self.stage is Stage.LEAVING:
            self.stage = Stage.OVER
        elif self.stage is not Stage.CONNECTING:
            self.leave(troubles.with_last_words(errors, "the connection was lost midway"))
        elif status == 0 and not self._prepared:
            self._prepared, self._next_try = True, now
        elif may_try_again and route.passing and re.search(route.passing, errors):
            self._next_try = now + pause
        else:
            self.leave(troubles.explain(errors, f"{route.tool} exited with status {status} before the probe began"))

    def _mind_connecting(self, now: float) -> None:
        errors = self._link.errors if self._link else ""
        if now >= self._next_try:
            try:
                self._connect()
            except OSError as error:
                self.leave(cannot_start(self._route, error))
        elif now >= self._deadline:
            self.leave(troubles.explain(errors, f"it gave no answer in {self._route.connect_seconds:g} s"))
        elif self._route.starts_again and len(re.findall(self._route.starts_again, errors)) > 1:
            trouble = troubles.explain(errors, f"{self._route.tool} could not connect")
            if not trouble.refused:  # a new key takes a while to reach the host
                self.leave(trouble)

    def _mind_connected(self, link: Link, now: float) -> None:
        silence = min(SECONDS_OF_SILENCE, max(self._timeout, 5 * wire.SECONDS_BETWEEN_BEATS))
        if self.has_said(self._route.starts_again):
            self.leave(troubles.with_last_words(link.errors, "the connection was lost midway"))
        elif self.stage is not Stage.LOADING and now - self._heard > silence:
            self.leave(Trouble(f"it fell silent midway, for {silence:g} s", troubles.CHECK_THE_HOST))
        elif now >= self._deadline and self.stage is Stage.LOADING:
            self.leave(troubles.with_last_words(link.errors, "it hung while it started the probe"))
        elif now >= self._deadline:
            self.leave(Trouble("it did not finish in time", "Pass a larger --timeout."))
        elif now - self._pinged > _SECONDS_BETWEEN_PINGS:
            self._ping()

    def _send(self, kind: str, body: bytes = b"", **fields: object) -> None:
        if self._link:
            self._link.send(wire.head(kind, len(body), **fields))
            self._link.send(body)

    def _ping(self) -> None:
        self._pinged = time.monotonic()
        self._send("ping", sent=self._pinged)

    def _on_output(self, data: bytes) -> None:
        if self.stage is Stage.CONNECTING:
            self._noise = self._noise[-len(payload.GREETING) :] + data
            if payload.GREETING in self._noise:
                self._load()
            return
        try:
            self._read(data)
        except _GARBLED as error:
            why = f"what it sent makes no sense: {str(error)[:200]}"
            self.leave(Trouble(why, "See that its login gives no terminal, and changes no output."))

    def _load(self) -> None:
        assert self._link
        self._pinged = time.monotonic()
        self.stage, self._deadline = Stage.LOADING, self._pinged + self._route.connect_seconds
        self._link.forget_errors()
        self._link.send(payload.program())
        route, options = self._route, self._errand.options
        plain = options and asdict(replace(options, output="", slurm_job=self.target.slurm_job))
        self._send("order", options=plain, to_trace=route.to_trace, in_container=route.in_container)

    def _read(self, data: bytes) -> None:
        for piece in self._unpacker.feed(data) if self.stage is not Stage.LEAVING else ():
            self._heard = time.monotonic()
            self._unpacked += len(piece)
            if self._unpacked > MOST_BYTES:
                self.leave(Trouble(f"it sent over {MOST_BYTES >> 20} MiB", "Pass fewer --logs."))
            for fields, body in self._messages.feed(piece):
                if self.stage in (Stage.LEAVING, Stage.OVER):
                    return
                handler, stages = _HANDLERS[fields["is"]]
                if stages and self.stage not in stages:
                    raise ValueError(f"{fields['is']!r} came out of turn")
                handler(self, fields, body)

    def _on_hello(self, fields: dict[str, Any], _: bytes) -> None:
        if self.hostname:
            raise ValueError("it greeted us twice")
        self.hostname = str(fields["hostname"]) or "?"
        if fields["lacks_py_spy"]:
            module, packed = self._errand.py_spies.packed_for(str(fields["machine"]), bool(fields["xz"]))
            self._send("py-spy", packed, packed_by=module)
            self._deadline = time.monotonic() + self._route.connect_seconds

    def _on_beat(self, fields: dict[str, Any], _: bytes) -> None:
        """On a slow line py-spy takes minutes. That is no hang, so long as more of it arrives than our pings."""
        received = min(int(fields["received"]), self._link.sent if self._link else 0)
        if self.stage is Stage.LOADING and received > self._delivered + 4096:
            self._delivered, self._deadline = received, time.monotonic() + self._route.connect_seconds

    def _on_ready(self, *_: object) -> None:
        self.stage, self._deadline = Stage.READY, math.inf
        self._ping()
        self._errand.on_change(self)

    def _on_pong(self, fields: dict[str, Any], _: bytes) -> None:
        """The host read its clock within the round trip, so the shortest trip gives the offset best."""
        trip = time.monotonic() - _finite(fields["sent"])
        if 0 <= trip < self._shortest_trip and self._inbox:
            self._shortest_trip = trip
            self._inbox.manifest.clock_offset = round(_finite(fields["time"]) - (time.time() - trip / 2), 4)
        self._pongs += 1
        if self._pongs < _FIRST_PINGS:
            self._ping()

    def _on_wish(self, fields: dict[str, Any], _: bytes) -> None:
        if self.wishes:
            raise ValueError("it did not wait for its turn")
        self.wishes, self.wish = True, None if fields["seconds"] is None else _finite(fields["seconds"])
        self._errand.on_change(self)

    def _on_progress(self, fields: dict[str, Any], _: bytes) -> None:
        self.doing = str(fields["stage"])[:40]

    def _on_file(self, fields: dict[str, Any], body: bytes) -> None:
        if self._inbox:
            self._inbox.take(fields["name"], body, bool(fields["first"]))

    def _on_done(self, fields: dict[str, Any], _: bytes) -> None:
        self.outcome.files = int(fields["files"])
        self.outcome.checks = [
            Check(str(row["name"]), bool(row["ok"]), str(row["detail"]), str(row["remedy"])) for row in fields["checks"]
        ]
        self.leave(None)

    def _on_failed(self, fields: dict[str, Any], _: bytes) -> None:
        self.leave(Trouble(str(fields["why"])[:1000], str(fields["remedy"])[:1000], bool(fields["refused"])))


# Each kind of message, and the stages in which it may come, where that is not any.
_HANDLERS: dict[str, tuple[Callable[[Visit, dict[str, Any], bytes], None], tuple[Stage, ...]]] = {
    "hello": (Visit._on_hello, (Stage.LOADING,)),
    "ready": (Visit._on_ready, (Stage.LOADING,)),
    "wish": (Visit._on_wish, (Stage.WORKING,)),
    "progress": (Visit._on_progress, (Stage.WORKING,)),
    "file": (Visit._on_file, (Stage.WORKING,)),
    "done": (Visit._on_done, (Stage.WORKING,)),
    "beat": (Visit._on_beat, ()),
    "pong": (Visit._on_pong, ()),
    "failed": (Visit._on_failed, ()),
}


def cannot_start(route: Route, error: OSError) -> Trouble:
    return Trouble(f"{route.tool} could not be started: {error.strerror}", "Check the command, or lower --parallel.")


def _finite(value: Any) -> float:
    if not math.isfinite(value):
        raise ValueError("a number is out of range")
    return float(value)
