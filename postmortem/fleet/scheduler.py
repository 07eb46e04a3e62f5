"""Connects to all the hosts side by side, on one thread, and has them take each sample at the same moment.

The hosts that are connected together form a wave. None of a wave starts until all are ready. Before each sample a
host says how soon it wants one, or that it has enough; all take another as soon as any wants it. So a host whose
ranks stand still is watched for as long as one whose ranks move, and at the same instants.
"""

import contextlib
import errno
import selectors
import time
from collections import Counter, deque
from dataclasses import dataclass

from postmortem.fleet import limits, payload, routes
from postmortem.fleet.barrier import Barrier
from postmortem.fleet.errors import FleetError
from postmortem.fleet.host_connection import HostConnection, HostResult, Request, Stage, cannot_start
from postmortem.fleet.naming import Names
from postmortem.fleet.received_files import cannot_write, make_folder
from postmortem.fleet.routes.route import HostFailure, Route
from postmortem.fleet.targets import FleetProgress, OnProgress, Targets
from postmortem.probe.options import Options

_TICK = 0.05
_SECONDS_BETWEEN_REPORTS = 0.2
_PATIENCE_AT_THE_START = 8.0
_PATIENCE_AT_A_SAMPLE = 3.0
_LOGINS_AT_ONCE = 64
_SECONDS_FOR_A_LOGIN = 3.0
"""A login that takes longer waits for its host, and is no load on this machine or a bastion."""
_OUT_OF_ROOM = (errno.EAGAIN, errno.ENOMEM, errno.EMFILE, errno.ENFILE)
_INTERRUPTED = HostFailure("the collection was interrupted", "Let it run to its end.")


@dataclass(frozen=True)
class FleetResult:
    outcomes: list[HostResult]
    parallel: int
    """How many hosts could be connected at once."""


def collect_from_hosts(pod: Targets, options: Options | None, on_progress: OnProgress | None = None) -> FleetResult:
    """Collects from each host, or with no `options` examines it. Raises `FleetError`, but never for one host."""
    with contextlib.closing(routes.plan(pod)) as route:
        return _collect_along(route, pod, options, on_progress)


def _collect_along(route: Route, pod: Targets, options: Options | None, on_progress: OnProgress | None) -> FleetResult:
    py_spies = payload.PySpies(pod.py_spy, len(route.targets))
    if options:
        try:
            make_folder(options.output)
        except OSError as error:
            raise cannot_write(options.output, error) from error
    wanted = min(len(route.targets), pod.parallel or limits.by_memory(route.client_bytes))
    with limits.descriptors_for(wanted) as parallel, selectors.DefaultSelector() as selector:
        return _Scheduler(route, options, py_spies, selector, parallel).run(on_progress)


class _Scheduler:
    def __init__(
        self,
        route: Route,
        options: Options | None,
        py_spies: payload.PySpies,
        selector: selectors.BaseSelector,
        parallel: int,
    ) -> None:
        self._route, self._options, self._selector, self._parallel = route, options, selector, parallel
        request = Request(route, options, py_spies, selector, self._on_change)
        self._connections = [HostConnection(request, target) for target in route.targets]
        self._names = Names((target.name for target in route.targets), options.output if options else None)
        self._queue = deque(self._connections)
        self._open: dict[HostConnection, float] = {}
        """When each was begun."""
        self._start: Barrier[HostConnection] = Barrier(_PATIENCE_AT_THE_START)
        self._sample: Barrier[HostConnection] = Barrier(_PATIENCE_AT_A_SAMPLE)
        self._sampled = 0.0
        self._is_set_up = route.set_up is None
        self._failures: list[tuple[str, str]] = []

    def run(self, on_progress: OnProgress | None) -> FleetResult:
        reported = 0.0
        try:
            while self._queue or self._open:
                self._begin_more()
                self._serve_for_a_tick()
                if on_progress and time.monotonic() - reported > _SECONDS_BETWEEN_REPORTS:
                    reported = time.monotonic()
                    on_progress(self._progress())
        except BaseException:
            self._break_off()
            raise
        return FleetResult([connection.outcome for connection in self._connections], self._parallel)

    def _serve_for_a_tick(self) -> None:
        until = time.monotonic() + _TICK
        while (left := until - time.monotonic()) > 0:
            for key, _ in self._selector.select(left):
                key.data(key.fileobj)
            self._open_gates(time.monotonic())
        # Serving may have blocked on our disk. A host is not silent if its words wait in the pipe.
        now = time.monotonic()
        for key, _ in self._selector.select(0):
            key.data(key.fileobj)
        for connection in list(self._open):
            connection.tick(now)
            if connection.stage is Stage.OVER:
                del self._open[connection]
                self._start.forget(connection, now)

    def _begin_more(self) -> None:
        if not self._queue:
            return
        now = time.monotonic()
        logins = sum(
            connection.stage in (Stage.CONNECTING, Stage.LOADING) and now - begun < _SECONDS_FOR_A_LOGIN
            for connection, begun in self._open.items()
        )
        self._is_set_up = self._is_set_up or any(
            connection.stage is not Stage.CONNECTING or connection.has_said(self._route.set_up)
            for connection in self._open
        )
        most = self._parallel if self._is_set_up else 1
        for _ in range(min(len(self._queue), most - len(self._open), _LOGINS_AT_ONCE - logins)):
            connection = self._queue[0]
            try:
                connection.begin()
            except OSError as error:
                if error.errno in _OUT_OF_ROOM and self._open:
                    self._parallel = len(self._open)
                    return
                connection.leave(cannot_start(self._route, error))
            self._open[self._queue.popleft()] = now
            self._start.expect([connection])

    def _on_change(self, connection: HostConnection) -> None:
        now = time.monotonic()
        if connection.stage is Stage.READY:
            self._start.arrive(connection, now)
        elif connection.stage is not Stage.WORKING:
            self._sample.forget(connection, now)
            if connection in self._start.waiting or not self._queue:
                self._start.forget(connection, now)
            if connection.outcome.failure:
                self._failures.append((connection.target.name, connection.outcome.failure.why))
        elif connection.wish is None and self._options and self._options.samples is not None:
            self._sample.forget(connection, now)
            connection.answer_wish(False)
        else:
            self._sample.arrive(connection, now)

    def _open_gates(self, now: float) -> None:
        wave_is_full = not self._queue or len(self._open) >= self._parallel
        if wave_is_full and self._start.is_due(now):
            self._start_wave(self._start.open())
        if self._sample.is_due(now):
            wanting = [connection for connection in self._sample.waiting if connection.wish is not None]
            # A host that comes late wants its first sample at once. It must not cut the others' interval short.
            interval = min((connection.wish or 0 for connection in wanting if connection.has_sampled), default=0)
            if now >= self._sampled + interval:
                self._answer_wishes(self._sample.open(), bool(wanting), now)

    def _start_wave(self, wave: list[HostConnection]) -> None:
        names = self._names.choose({connection.target.name: connection.hostname for connection in wave})
        for connection in wave:
            connection.start(names[connection.target.name])
        self._sample.expect(wave)
        if self._queue:
            # The next wave waits for these to make room, or it would be a trickle.
            self._start.expect(wave)

    def _answer_wishes(self, connections: list[HostConnection], take: bool, now: float) -> None:
        for connection in connections:
            connection.answer_wish(take)
        if take:
            self._sampled = now
            self._sample.expect(connections)

    def _progress(self) -> FleetProgress:
        busy = [connection for connection in self._open if connection.stage not in (Stage.LEAVING, Stage.OVER)]
        stages = Counter(
            connection.doing if connection.stage is Stage.WORKING else connection.stage.value for connection in busy
        )
        stages += Counter({Stage.QUEUED.value: len(self._queue)})
        return FleetProgress(
            len(self._connections), len(self._connections) - stages.total(), dict(stages), list(self._failures)
        )

    def _break_off(self) -> None:
        """Each host lets go of the job when its input ends. A second Ctrl-C does not wait for that."""
        try:
            for connection in (*self._open, *self._queue):
                with contextlib.suppress(FleetError):
                    connection.leave(_INTERRUPTED)
            self._queue.clear()
            while self._open:
                self._serve_for_a_tick()
        finally:
            for connection in self._connections:
                connection.abandon()
