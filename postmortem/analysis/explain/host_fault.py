"""A kill for memory, or a fault of hardware, that the host's own record tells and that fits the job's trouble."""

from collections.abc import Iterator

from msgspec.structs import replace

from postmortem.analysis.explain.failure import death
from postmortem.analysis.facts.index import numbered_actors
from postmortem.analysis.graph import Graph, reports
from postmortem.model.clock import before, seconds_between
from postmortem.model.explanation import Doubt, Explanation, Trouble
from postmortem.model.facts import Ended, EndKind, Failed, GaveUp, Reason, Report
from postmortem.model.reports import FailureKind, FailureTrait, Reporter

_SECONDS_TOO_LATE = 2.0
_ENOUGH = 100


def recorded_fault(graph: Graph) -> Iterator[Explanation]:
    failures = [fact for fact in graph.own_failures if not _may_be_noise(fact)]
    records = _memory_kills(graph, failures) or _device_faults(graph, failures)
    if not records or _comes_too_late(graph, records[0], failures):
        return
    is_named = bool(numbered_actors(records))
    witnesses = records if is_named else _explained_by(graph, records[0], failures) or records
    explanation = death(graph, records[0], witnesses)
    doubts = explanation.doubts if is_named else explanation.doubts | {Doubt.RECORD_UNTIED}
    yield replace(explanation, root=Trouble.HOST_FAULT, facts=(*records, *explanation.facts[1:]), doubts=doubts)


def _may_be_noise(fact: Failed) -> bool:
    return fact.is_doubtful and fact.kind is FailureKind.EXCEPTION and fact.trait is None


def _records(graph: Graph, kind: FailureKind) -> list[Failed]:
    return [fact for fact in graph.roots(graph.facts.records(Failed)) if fact.kind is kind]


def _explained_by(graph: Graph, record: Failed, failures: list[Failed]) -> list[Failed]:
    """The job's own reports of the same failure."""
    if record.kind is FailureKind.HOST_OOM:
        own = [fact for fact in failures if fact.is_kill]
    else:
        own = [fact for fact in failures if fact.kind is not FailureKind.SIGNAL]
    pid = record.actor.ids.pid
    return own + [fact for fact in graph.own_failures if pid and fact.child_pid == pid]


def _comes_too_late(graph: Graph, record: Failed, failures: list[Failed]) -> bool:
    """Whether the job had failed in another way before the kernel acted."""
    others: list[Report] = [*graph.facts.gave_up(Reason.TIMEOUT)[:1]]
    if record.kind is FailureKind.HOST_OOM:
        others += [fact for fact in failures if not fact.is_kill][:_ENOUGH]
    stamped = (fact.basis.time for fact in others if fact.basis.time.is_exact)
    return any((seconds_between(time, record.basis.time) or 0) > _SECONDS_TOO_LATE for time in stamped)


def _memory_kills(graph: Graph, failures: list[Failed]) -> list[Failed]:
    kills = _records(graph, FailureKind.HOST_OOM)
    if named := [fact for fact in kills if fact.same_process]:
        return named
    killed = [fact for fact in failures if fact.is_kill]
    if failures and not killed:
        return []
    kills = kills if killed else _not_before_a_crash(graph, kills)
    fitting = next((fact for fact in kills if _fits_the_end(graph, fact, killed)), None)
    if fitting and fitting.reporter is Reporter.KUBERNETES:
        return [fact for fact in reversed(kills) if fact.reporter is Reporter.KUBERNETES]
    return [fitting] if fitting else []


def _not_before_a_crash(graph: Graph, kills: list[Failed]) -> list[Failed]:
    """Of two deaths that may be the job's, the later one is."""
    crashes = _records(graph, FailureKind.SIGNAL)[:_ENOUGH]
    return [fact for fact in kills if not any(before(fact.basis.time, crash.basis.time) for crash in crashes)]


def _fits_the_end(graph: Graph, kill: Failed, killed: list[Failed]) -> bool:
    """Whether a kill that names no pid of the job still explains how the job ended."""
    facts = graph.facts
    has_died = bool(killed or reports.lost_peers(facts) or reports.exits(facts) or reports.sigterms(facts))
    is_one_gone = any(doing.activity.state == "gone" for doing in facts.seen)
    if kill.trait is FailureTrait.OOM_COUNTER:
        return (kill.same_time and (has_died or is_one_gone)) or (bool(killed) and not _kernel_names_its_kills(graph))
    if _is_all_we_have(graph):
        return True
    if kill.actor.ids.pid is None or kill.same_time:
        return is_one_gone or _has_trouble(graph)
    return has_died and _may_be_under_another_pid(graph, kill, killed)


def _kernel_names_its_kills(graph: Graph) -> bool:
    records = (*graph.facts.records(Failed), *graph.facts.set_aside)
    kills = (fact for fact in records if isinstance(fact, Failed) and fact.kind is FailureKind.HOST_OOM)
    return any(fact.reporter.is_host and fact.actor.ids.pid for fact in kills)


def _may_be_under_another_pid(graph: Graph, kill: Failed, killed: list[Failed]) -> bool:
    """In a container the job knows its processes by other pids than the kernel does."""
    same_kill = (fact for fact in graph.facts.records(Failed) if fact.actor is kill.actor)
    in_container = any(fact.trait is FailureTrait.CGROUP_OOM for fact in same_kill)
    return in_container or not any(fact.actor.ids.pid or fact.child_pid for fact in killed)


def _has_trouble(graph: Graph) -> bool:
    ended = (fact for fact in graph.facts.of(Ended) if fact.kind is not EndKind.FINISHED)
    return bool(graph.facts.of(Failed) or graph.facts.of(GaveUp) or any(ended))


def _is_all_we_have(graph: Graph) -> bool:
    return not _has_trouble(graph) and not graph.facts.seen and graph.watched is None


def _device_faults(graph: Graph, failures: list[Failed]) -> list[Failed]:
    of_the_device = (FailureTrait.CUDA_ERROR, FailureTrait.NCCL_ERROR)
    all_on_device = all(fact.trait in of_the_device or fact.signal == "SIGABRT" for fact in failures)
    # Beside a sample of the live job, a fault at no known time needs a failure to explain.
    needs_no_time = bool(failures) or not any(doing.is_alive for doing in graph.facts.seen)
    faults = _records(graph, FailureKind.DEVICE_FAULT)
    return [fact for fact in faults if fact.same_process or (all_on_device and (fact.same_time or needs_no_time))]
