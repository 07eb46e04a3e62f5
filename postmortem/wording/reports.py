"""What a process, its launcher or its host reported, in words."""

from postmortem.knowledge.acts import State
from postmortem.model.facts import Ended, EndKind, Failed, GaveUp, Reason, Report, Warned
from postmortem.model.reports import FailureKind, FailureTrait, Reporter, StallOn
from postmortem.wording.messages import memory_sizes, own_words

_FAILURES = {
    FailureKind.EXCEPTION: "raised an exception",
    FailureKind.HOST_OOM: "ran out of host memory",
    FailureKind.DEVICE_OOM: "ran out of device memory",
    FailureKind.DEVICE_FAULT: "met a device fault",
    FailureKind.MISMATCH: "raised on a mismatch of collectives",
    FailureKind.TRANSPORT: "met an error of the network",
}
_KNOWN_FAILURES: dict[FailureTrait | None, str] = {
    FailureTrait.SHARED_MEMORY: "ran out of shared memory",
    FailureTrait.LOADER_KILLED: "lost a DataLoader worker to SIGKILL, most likely for lack of host memory",
    FailureTrait.EVICTED_MEMORY: "got evicted from a node that ran low on memory",
}
_GAVE_UP: dict[Reason, tuple[State, str]] = {
    Reason.TIMEOUT: ("in-collective", "timed out in a collective"),
    Reason.STARTUP: ("starting", "gave up waiting for the others to join"),
    Reason.LOST_PEER: ("failed", "lost a peer"),
    Reason.ANOTHERS_TIMEOUT: ("unknown", "heard of another rank's timeout"),
}
_ENDED: dict[EndKind, tuple[State, str]] = {
    EndKind.FINISHED: ("finished", "ended in order"),
    EndKind.CLEANUP: ("gone", "ended by the launcher"),
    EndKind.SIGTERM: ("gone", "ended by SIGTERM"),
    EndKind.EXIT: ("failed", "exited with an error"),
}


def fate(failure: Failed) -> str:
    """Completes "it ...", or "they ...", with the failure's own message where that says more."""
    message = own_words(failure.basis.text)
    if failure.trait in _KNOWN_FAILURES:
        return _KNOWN_FAILURES[failure.trait]
    if failure.trait is FailureTrait.RETRIED:
        return f"met the same error at every retry, and never went on: {message}"
    if failure.kind in (FailureKind.DEVICE_OOM, FailureKind.HOST_OOM):
        told = memory_sizes(failure.basis.text) or (message if failure.reporter is Reporter.SELF else "")
        return _FAILURES[failure.kind] + (f" ({told.rstrip('.')})" if told else "")
    if failure.kind is FailureKind.EXCEPTION:
        return f"raised {message}" if failure.exception_type else f"failed: {message}"
    if failure.kind is FailureKind.DEVICE_FAULT:
        return f"{_FAILURES[failure.kind]}: {message}"
    if failure.kind is not FailureKind.SIGNAL:
        return _FAILURES[failure.kind]
    if failure.trait is FailureTrait.LOADER_CRASH:
        return f"lost a DataLoader worker to {failure.signal}"
    return f"died of {failure.signal}" + (f": {message}" if failure.trait is FailureTrait.CHECK_FAILED else "")


def last_words(report: Report) -> tuple[State, str] | None:
    """The state that a report leaves its rank in, and a phrase for its row."""
    if isinstance(report, Failed):
        return "failed", _FAILURES.get(report.kind, f"died of {report.signal}")
    if isinstance(report, GaveUp):
        return _GAVE_UP.get(report.reason)
    if isinstance(report, Warned):
        return ("starting", "came to join the others") if report.on is StallOn.JOINING else None
    return _ENDED.get(report.kind) if isinstance(report, Ended) else None
