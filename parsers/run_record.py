"""What `run` and `watch` add to a capture: their own record, and each process's history."""

from collections.abc import Callable, Iterator

from msgspec.structs import replace

from postmortem.model.clock import Stamp
from postmortem.model.common import Identity, ProcessIds, Source
from postmortem.model.events import (
    Exit,
    HostOom,
    Interrupt,
    Terminated,
)
from postmortem.model.findings import Finding
from postmortem.model.recorded import MemoryCurve, Run
from postmortem.model.reports import (
    FailureTrait,
    Reporter,
)
from postmortem.model.signals import SIGNALS
from postmortem.parsers.document import DocumentFormat
from postmortem.schema import capture as stored
from postmortem.schema.run import HistoryRecord, RunRecord


def _at(seconds: float) -> Stamp:
    return Stamp(seconds, "utc", 0.001)


def _run(data: bytes, source: Source) -> Iterator[Finding]:
    run = stored.decode(RunRecord, data)
    yield Run(
        run.id,
        run.host,
        source,
        run.started,
        run.written,
        run.still_seconds,
        run.stalled,
        run.signal,
        run.signalled,
        run.ended,
        run.exit_status,
    )
    who = ProcessIds(host=run.host)
    if run.signal and run.signalled:
        kind = Interrupt if run.signal == "SIGINT" else Terminated
        text = f"The job was sent {run.signal} from outside"
        yield kind(
            who,
            source,
            text,
            reporter=Reporter.SCHEDULER,
            described=True,
            signal=run.signal,
            stamp=_at(run.signalled),
            stamped=True,
        )
    if run.oom_kills:
        text = f"While the job ran, the count of processes that its cgroup lost for memory rose by {run.oom_kills}"
        yield HostOom(
            who, source, text, reporter=Reporter.HOST, trait=FailureTrait.OOM_COUNTER, during_run=True, described=True
        )


def _history(data: bytes, source: Source) -> Iterator[Finding]:
    history = stored.decode(HistoryRecord, data)
    who = ProcessIds(pid=history.pid)
    if history.rank is not None:
        yield Identity(replace(who, rank=history.rank), "its own note as it joined", source, history.world_size)
    if len(history.memory) > 1:
        points = tuple((float(time), int(size)) for time, size in history.memory)
        yield MemoryCurve(who, source, points, history.limit_bytes)
    if history.ended and history.exit_status is not None:
        status = history.exit_status
        signal = SIGNALS.get(-status, f"signal {-status}") if status < 0 else None
        text = f"pid {history.pid} " + (f"was ended by {signal}" if signal else f"exited with status {status}")
        code = None if signal else status
        yield Exit(
            who,
            source,
            text,
            reporter=Reporter.SCHEDULER,
            described=True,
            signal=signal,
            status=code,
            stamp=_at(history.ended),
            stamped=True,
        )


_READERS: dict[str | None, Callable[[bytes, Source], Iterator[Finding]]] = {
    RunRecord.KIND: _run,
    HistoryRecord.KIND: _history,
}

DOCUMENT = DocumentFormat(
    name="run record",
    recognises=lambda head: stored.kind_of(head) in _READERS,
    parse=lambda data, name: _READERS[stored.kind_of(data)](data, Source(name)),
    max_bytes=4 << 20,
)
