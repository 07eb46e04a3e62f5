"""What a scheduler should do about a verdict."""

from postmortem.catalogue.entry import KnownFailure
from postmortem.knowledge import python
from postmortem.model.diagnosis import Action, Cause, Outcome
from postmortem.model.explanation import Explanation
from postmortem.model.facts import Doing, Failed
from postmortem.model.faults import FaultKind

_K = FaultKind
_BY_OUTCOME: dict[Outcome, Action] = {"healthy": "none", "slow": "wait", "unknown": "investigate"}
_BY_CAUSE: dict[Cause, Action] = {
    "undetermined": "investigate",
    "stopped": "investigate",
    "device-fault": "restart-elsewhere",
    "fabric": "restart",
    "io-stall": "restart",
    "startup": "restart",
    "terminated": "restart",
}
"""Any other cause is a fault of the job's own, which the same run would meet again."""
_KINDS: dict[Action, tuple[FaultKind, ...]] = {
    "fix": (_K.BREAKPOINT, _K.FILE_LOCK, _K.FULL_PIPE),
    "restart": (_K.INPUT_TIMEOUT, _K.STALLED_DEVICE, _K.STUCK_GPU),
    "investigate": (
        # We know who was absent, but not why.
        *(_K.ABSENT_UNSEEN, _K.SILENT, _K.NO_DUMP, _K.DEVICE_NEVER_CAME, _K.GONE, _K.BARE_ABORT, _K.KILLED),
        # Somebody meant it to end.
        *(_K.CANCELLED, _K.INTERRUPTED),
    ),
}
_BY_KIND = {kind: action for action, kinds in _KINDS.items() for kind in kinds}


def action_for(explanation: Explanation, known: KnownFailure | None) -> Action:
    kind = explanation.kind
    if kind.outcome in _BY_OUTCOME:
        return _BY_OUTCOME[kind.outcome]
    usual = _BY_KIND.get(kind) or _BY_CAUSE.get(kind.cause, "fix")
    action = (known and known.action) or ("restart" if not known and _is_passing(explanation) else usual)
    if explanation.hosts and action in ("restart", "investigate"):
        return "restart-elsewhere"
    return "investigate" if action == "fix" and explanation.confidence == "low" else action


def _is_passing(explanation: Explanation) -> bool:
    """Whether it is an error of the network, or a wait for a batch that is really one for storage."""
    lead = next(iter(explanation.facts), None)
    if isinstance(lead, Failed):
        return lead.exception_type.rpartition(".")[2] in python.NETWORK_ERRORS
    if not isinstance(lead, Doing) or explanation.kind is not FaultKind.DATA_STALL:
        return False
    reader = lead.on.holder.activity if lead.on and lead.on.holder else lead.activity
    return reader.act in python.STORAGE_ACTS
