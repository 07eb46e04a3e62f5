"""The sets of reports that `consequences` links. Each function picks one out of the facts."""

from postmortem.analysis.facts.index import Facts
from postmortem.model.facts import Ended, EndKind, Failed, GaveUp, Reason, Report
from postmortem.model.reports import EndReason, FailureKind, FailureTrait, FinishOf, Listing, Reporter

_LOST_SSH = 255
"""ssh exits so when its connection breaks, which follows from the end of the job as often as it leads to it."""

# Failures.


def failures(facts: Facts) -> list[Failed]:
    """Those of a process's own."""
    return [fact for fact in facts.of(Failed) if fact.kind is not FailureKind.TRANSPORT]


def failures_in_their_order(facts: Facts) -> list[Failed]:
    """Slurm marks whichever task ends after a kill for memory, so that the place of that line says nothing."""
    return [fact for fact in failures(facts) if fact.trait is not FailureTrait.SLURM_OOM]


def transport_errors(facts: Facts) -> list[Failed]:
    return [fact for fact in facts.of(Failed) if fact.kind is FailureKind.TRANSPORT]


def deaths_told_by_launcher(facts: Facts) -> list[Failed]:
    """A launcher reports a death after the process's own last words, wherever the two stand."""
    return [fact for fact in failures(facts) if fact.reporter.is_launcher and fact.kind is FailureKind.SIGNAL]


def bare_aborts(facts: Facts) -> list[Failed]:
    return [fact for fact in facts.of(Failed) if fact.is_bare_abort]


def unsigned_bare_aborts(facts: Facts) -> list[Failed]:
    return [fact for fact in bare_aborts(facts) if fact.actor.number is None]


def kills(facts: Facts) -> list[Failed]:
    return [fact for fact in facts.of(Failed) if fact.is_kill and fact.kind is FailureKind.SIGNAL]


def listed_kills(facts: Facts) -> list[Failed]:
    return [fact for fact in kills(facts) if fact.listing is Listing.OTHER]


def memory_failures(facts: Facts) -> list[Failed]:
    return [fact for fact in facts.of(Failed) if fact.kind is FailureKind.HOST_OOM]


def device_faults(facts: Facts) -> list[Failed]:
    return [fact for fact in facts.of(Failed) if fact.kind is FailureKind.DEVICE_FAULT]


def device_and_memory_faults(facts: Facts) -> list[Failed]:
    return [*device_faults(facts), *memory_failures(facts)]


def _known_as(facts: Facts, *known: FailureTrait) -> list[Failed]:
    return [fact for fact in failures(facts) if fact.trait in known]


def vague_device_errors(facts: Facts) -> list[Failed]:
    return _known_as(facts, FailureTrait.CUDA_ERROR, FailureTrait.NCCL_ERROR, FailureTrait.LOADER_GONE)


def lost_loaders(facts: Facts) -> list[Failed]:
    return _known_as(facts, FailureTrait.LOADER_GONE)


def losses_of_a_child(facts: Facts) -> list[Failed]:
    """What a process raises when a worker of its own has vanished."""
    return [fact for fact in failures(facts) if fact.trait is FailureTrait.WORKER_GONE or fact.is_broken_connection]


def caught_failures(facts: Facts) -> list[Failed]:
    return [fact for fact in failures(facts) if fact.reporter is Reporter.SELF and not fact.is_fatal]


def kills_by_scheduler(facts: Facts) -> list[Failed]:
    return _known_as(facts, FailureTrait.SLURM_OOM)


def lost_connections(facts: Facts) -> list[Failed]:
    return [fact for fact in losses_of_a_child(facts) if fact.is_doubtful]


def loader_crashes(facts: Facts) -> list[Failed]:
    return _known_as(facts, FailureTrait.LOADER_CRASH)


def different_launch_ids(facts: Facts) -> list[Failed]:
    return _known_as(facts, FailureTrait.LAUNCH_ID)


def aborts_and_device_errors(facts: Facts) -> list[Failed]:
    return [*bare_aborts(facts), *_known_as(facts, FailureTrait.NCCL_ERROR, FailureTrait.CUDA_ERROR)]


def doubtful_errors(facts: Facts) -> list[Failed]:
    kinds = (FailureKind.EXCEPTION, FailureKind.DEVICE_FAULT)
    return [fact for fact in facts.of(Failed) if fact.is_doubtful and fact.kind in kinds]


def _is_of_the_device(fact: Failed) -> bool:
    return fact.trait is FailureTrait.NCCL_ERROR or fact.kind is FailureKind.DEVICE_FAULT


def doubtful_errors_of_victims(facts: Facts) -> list[Failed]:
    """Those that a victim gets from its device; and unknown ones, unless they are of a rank that is no victim."""
    errors = doubtful_errors(facts)
    victims = {fact.actor for fact in facts.of(GaveUp)} if errors else set()

    def may_be_a_victims(fact: Failed) -> bool:
        return fact.trait is None and (fact.actor.number is None or fact.actor in victims)

    return [fact for fact in errors if _is_of_the_device(fact) or may_be_a_victims(fact)]


def doubtful_errors_like_timeouts(facts: Facts) -> list[Failed]:
    return [fact for fact in doubtful_errors_of_victims(facts) if _is_of_the_device(fact) or fact.location is None]


# Complaints about peers.


def timeouts(facts: Facts) -> list[GaveUp]:
    return facts.gave_up(Reason.TIMEOUT)


def expired_waits(facts: Facts) -> list[GaveUp]:
    return facts.gave_up(Reason.TIMEOUT, Reason.STARTUP)


def lost_peers(facts: Facts) -> list[GaveUp]:
    return facts.gave_up(Reason.LOST_PEER)


def failures_to_connect(facts: Facts) -> list[Report]:
    return [*transport_errors(facts), *facts.gave_up(Reason.STARTUP)]


def troubles_with_peers(facts: Facts) -> list[Report]:
    return [*facts.of(GaveUp), *transport_errors(facts)]


def signs_of_a_watchdog(facts: Facts) -> list[GaveUp]:
    reasons = (Reason.TIMEOUT, Reason.ANOTHERS_TIMEOUT)
    return [fact for fact in facts.of(GaveUp) if fact.reason in reasons or fact.by_watchdog]


def _is_stale_start(fact: Report) -> bool:
    """More ranks joined than the job has, so this is a restart's complaint about the attempt that failed before."""
    return isinstance(fact, GaveUp) and 0 < (fact.expected or 0) < (fact.arrived or 0)


def troubles_of_a_process(facts: Facts) -> list[Report]:
    """DeepSpeed lists the dead process too as it clears up."""
    ended = facts.ended(EndKind.CLEANUP, EndKind.SIGTERM)
    troubles = [*ended, *troubles_with_peers(facts)]
    return [fact for fact in troubles if fact.reporter is not Reporter.DEEPSPEED and not _is_stale_start(fact)]


def own_complaints(facts: Facts) -> list[Report]:
    return [fact for fact in troubles_of_a_process(facts) if fact.reporter is Reporter.SELF]


def complaints(facts: Facts) -> list[Report]:
    """Whatever says what was wrong."""
    return [*facts.of(GaveUp), *(fact for fact in facts.of(Failed) if not fact.is_bare_abort)]


def reasons_to_abort(facts: Facts) -> list[Report]:
    return [*troubles_of_a_process(facts), *complaints(facts)]


def unsigned_reasons_or_failures(facts: Facts) -> list[Report]:
    def is_sure_failure(fact: Report) -> bool:
        return isinstance(fact, Failed) and not fact.is_doubtful and fact.kind is not FailureKind.TRANSPORT

    return [fact for fact in complaints(facts) if not fact.actor.is_identified or is_sure_failure(fact)]


# Endings.


def notices(facts: Facts) -> list[Ended]:
    """A scheduler's, in the log or in its own record."""
    return [fact for fact in (*facts.of(Ended), *facts.records(Ended)) if fact.reason]


def notices_with_a_reason(facts: Facts) -> list[Ended]:
    return [fact for fact in notices(facts) if fact.reason is not EndReason.CANCELLED]


def notices_that_kill(facts: Facts) -> list[Ended]:
    return [fact for fact in notices(facts) if fact.reporter.is_host or (fact.reason and not fact.reason.comes_last)]


def node_failures(facts: Facts) -> list[Ended]:
    return [fact for fact in notices(facts) if fact.reason is EndReason.NODE_FAILURE]


def evictions(facts: Facts) -> list[Ended]:
    return [fact for fact in notices(facts) if fact.reason in (EndReason.PREEMPTED, EndReason.EVICTED)]


def time_limits(facts: Facts) -> list[Ended]:
    return [fact for fact in notices(facts) if fact.reason is EndReason.TIME_LIMIT]


def signals_to_the_job(facts: Facts) -> list[Ended]:
    return [fact for fact in facts.ended(EndKind.TERMINATED, EndKind.INTERRUPT) if fact.reason is None]


def sigterms(facts: Facts) -> list[Ended]:
    return facts.ended(EndKind.SIGTERM)


def own_sigterms(facts: Facts) -> list[Ended]:
    return [fact for fact in sigterms(facts) if fact.reporter is Reporter.SELF]


def late_endings(facts: Facts) -> list[Ended]:
    """Those that also come to a job which has failed."""
    late_notices = [fact for fact in notices(facts) if fact.reason and fact.reason.comes_last]
    return [*late_notices, *signals_to_the_job(facts), *sigterms(facts)]


def endings_from_outside(facts: Facts) -> list[Ended]:
    recorded = [fact for fact in facts.records(Ended) if fact.reason]
    return [*facts.ended(EndKind.TERMINATED, EndKind.INTERRUPT, EndKind.SIGTERM), *recorded]


def endings_of_the_job(facts: Facts) -> list[Ended]:
    """The whole job was told to end. A failed node or an evicted pod is told late, and ends only a part."""
    partial = (EndReason.NODE_FAILURE, EndReason.EVICTED)
    told = [fact for fact in facts.ended(EndKind.TERMINATED, EndKind.INTERRUPT) if fact.reason not in partial]
    return [*told, *(fact for fact in cleanups(facts) if not fact.actor.is_identified)]


def cleanups(facts: Facts) -> list[Ended]:
    return facts.ended(EndKind.CLEANUP)


def broken_pools(facts: Facts) -> list[Ended]:
    return facts.ended(EndKind.BROKEN_POOL)


def exits(facts: Facts) -> list[Ended]:
    """A launcher's word that something failed, which gives no reason."""
    return facts.ended(EndKind.EXIT, EndKind.RELAY, EndKind.BROKEN_POOL)


def failed_exits(facts: Facts) -> list[Ended]:
    return [fact for fact in exits(facts) if fact.status != _LOST_SSH]


def exits_told_by_agent(facts: Facts) -> list[Ended]:
    return [fact for fact in facts.ended(EndKind.EXIT) if fact.reporter.is_agent]


def root_causes(facts: Facts) -> list[Report]:
    """What torchrun's summary calls so."""
    return [fact for fact in (*facts.of(Failed), *facts.of(Ended)) if fact.listing is Listing.ROOT_CAUSE]


def success(facts: Facts) -> list[Ended]:
    return [] if exits(facts) else [fact for fact in facts.ended(EndKind.FINISHED) if fact.of is not FinishOf.OUTPUT]
