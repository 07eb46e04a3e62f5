"""From a few facts to an explanation and its words."""

import random

import pytest
from msgspec.structs import replace

from postmortem.analysis.choose import choose
from postmortem.analysis.diagnose import explain
from postmortem.analysis.explain import EXPLAINERS, explanations
from postmortem.analysis.views.verdict import case_of, verdict_of
from postmortem.knowledge.acts import Act
from postmortem.model.explanation import Doubt
from postmortem.model.facts import (
    Actor,
    Awaits,
    Blocker,
    BlockerKind,
    CoverageFlaw,
    Covered,
    Doing,
    Ended,
    EndKind,
    Failed,
    FrameValues,
    GaveUp,
    Holds,
    InFlight,
    Quantity,
    Reason,
    RingValue,
    RunState,
    SideThread,
    Stepped,
    Unanswered,
    Warned,
    Watched,
)
from postmortem.model.faults import FaultKind
from postmortem.model.progress import DeviceQueue, TrainerState
from postmortem.model.recorded import RingEntry
from postmortem.model.reports import EndReason, FailureKind, Reporter, StallOn, TimeoutOf
from tests.analysis.facts import NOBODY, RANKS, SAMPLED, at, doing, graph_of, reached, waiting

OTHERS = (0, 1, 3)
HELPER = Actor("w0/99", replace(NOBODY.ids, host="w0", pid=99))
THREAD = SideThread(doing(0, Act.READING).activity, (), SAMPLED.source, "reader")


def timed_out(*ranks, second=60):
    logged = [Doing(RANKS[rank], at(second), doing(rank, Act.TIMED_OUT).activity) for rank in ranks]
    return [*logged, *(GaveUp(RANKS[rank], at(second)) for rank in ranks)]


def lost_peer(*ranks, second=60):
    return [GaveUp(RANKS[rank], at(second), reason=Reason.LOST_PEER) for rank in ranks]


def raised(rank, second, **more):
    return Failed(RANKS[rank], at(second, "ValueError: bad"), is_fatal=True, exception_type="ValueError", **more)


def killed(rank, second):
    return Failed(RANKS[rank], at(second), Reporter.AGENT, signal="SIGKILL", kind=FailureKind.SIGNAL, is_fatal=True)


def notice(reason, second):
    return Ended(NOBODY, at(second), Reporter.SCHEDULER, kind=EndKind.TERMINATED, reason=reason)


def recorded(rank, rows):
    entry = RingEntry("batch", "", 5, 9, 0.0, SAMPLED.source, shapes=((rows, 16),))
    return RingValue(RANKS[rank], SAMPLED, Quantity.RING_STEP, rows, entries=(entry,), is_routine=rows == 8)


def holding(values):
    return FrameValues(SAMPLED.source, {"train": values}, TrainerState())


def in_flight(rank, graph):
    return [doing(rank, Act.DEVICE), InFlight(RANKS[rank], SAMPLED, DeviceQueue(1, (graph,), 1))]


def without_rank(act, **more):
    return Doing(HELPER, SAMPLED, doing(0, act).activity, **more)


CASES = {}


def case(name, facts, kind, *culprits):
    CASES[name] = facts, kind, list(culprits)


case("a rank sleeps", [waiting(*OTHERS), doing(2, Act.SLEEPING)], FaultKind.ABSENT, 2)
case("most ranks read", [waiting(0), [doing(n, Act.READING) for n in (1, 2, 3)]], FaultKind.IO_STALL, 1, 2, 3)
case("a rank has returned", [waiting(*OTHERS), doing(2, Act.RETURNED)], FaultKind.LEFT_EARLY, 2)
case("a rank is behind", [[reached(n, 7) for n in OTHERS], reached(2, 6, done=True)], FaultKind.ABSENT_UNSEEN, 2)
case("a rank is overtaken", [[reached(n, 7) for n in OTHERS], reached(2, 6)], FaultKind.STALLED_DEVICE, 2)
case("a rank is stopped", [waiting(*OTHERS), doing(2, Act.STOPPED)], FaultKind.STOPPED, 2)
case("all wait for data", [[doing(n, Act.BATCH) for n in range(4)]], FaultKind.DATA_STALL)
case("two ranks are unseen", [waiting(0, 1)], FaultKind.UNEXPLAINED_WAIT)
case("another graph is in flight", [in_flight(n, "b" if n == 2 else "a") for n in range(4)], FaultKind.ANOTHER_GRAPH, 2)
case("one graph is in flight", [in_flight(n, "a") for n in range(4)], FaultKind.STUCK_PROGRAM)
case("nothing moves", [[doing(n, Act.EVENT) for n in range(4)]], FaultKind.STANDSTILL)
case("no facts", [], FaultKind.NOTHING_RECOGNISED)
case(
    "a wait for the device keeps the GIL",
    [[doing(n, Act.DEVICE, on=Blocker(BlockerKind.GIL, holder=THREAD)) for n in range(4)]],
    FaultKind.GIL_HELD_IN_WAIT,
)
case(
    "a loader's worker",
    [without_rank(Act.BATCH, on=Blocker(BlockerKind.LOADER, holder=THREAD))],
    FaultKind.LOADER_STUCK,
)

case("another call", [[reached(n, 7) for n in OTHERS], reached(2, 7, "broadcast")], FaultKind.MISMATCH, 2)
case("another size", [[reached(n, 7) for n in OTHERS], reached(2, 7, shape=(9,))], FaultKind.MISMATCH, 2)
case("two against two", [[reached(n, 7, shape=(n % 2 + 1,)) for n in range(4)]], FaultKind.MISMATCH)
case("another line", [waiting(*OTHERS), waiting(2, line=50)], FaultKind.MISMATCH, 2)
case("the same call and size", [[reached(n, 7) for n in range(4)]], FaultKind.FABRIC)
case("the same call, of unknown sizes", [[reached(n, 7, shape=None) for n in range(4)]], FaultKind.UNEXPLAINED_WAIT)
case("one GPU has not started", [[reached(n, 7, has_started=n != 2) for n in range(4)]], FaultKind.STUCK_GPU, 2)
case(
    "more expected than sent",
    [[reached(n, 7, "all_to_all", output_elements=9) for n in range(4)]],
    FaultKind.UNEVEN_SPLITS,
)
case("a short batch", [[recorded(n, 8) for n in OTHERS], recorded(2, 3)], FaultKind.DIFFERENT_SHAPES, 2)
case(
    "another order of groups",
    [
        [reached(n, 7, done=False) if n != 2 else reached(n, 6, done=True) for n in range(4)],
        [reached(n, 3 if n == 2 else 2, done=n != 2, group="1") for n in range(4)],
    ],
    FaultKind.DIFFERENT_ORDER,
    2,
)
case(
    "one alone waits in another group",
    [[reached(n, 7) for n in OTHERS], reached(2, 3, group="1")],
    FaultKind.DIFFERENT_ORDER,
    2,
)
case(
    "one alone got through",
    [[reached(n, 7) for n in OTHERS], reached(2, 8, "broadcast")],
    FaultKind.MISMATCH,
    2,
)

case("silence in a whole log", [timed_out(*OTHERS), Covered(RANKS[2], at(1))], FaultKind.SILENT, 2)
case(
    "silence in a log that is cut",
    [timed_out(*OTHERS), Covered(RANKS[2], at(1), CoverageFlaw.CUT_AT_END)],
    FaultKind.UNEXPLAINED_WAIT,
)
case("a loader's timeout", [GaveUp(RANKS[2], at(60), of=TimeoutOf.INPUT)], FaultKind.INPUT_TIMEOUT, 2)
case("a warning", [Warned(NOBODY, at(9), on=StallOn.ABSENT_DEVICE, missing=RANKS[2:3])], FaultKind.ABSENT_UNSEEN, 2)
case(
    "a rank did not join",
    [GaveUp(RANKS[0], at(60), reason=Reason.STARTUP, missing=RANKS[2:3])],
    FaultKind.NEVER_STARTED,
    2,
)
case("a launcher waits", [without_rank(Act.JOINING)], FaultKind.LAUNCHER_WAITS)
case(
    "a rank does not end",
    [[doing(n, Act.RETURNED) for n in OTHERS], doing(2, Act.THREADS_AT_EXIT)],
    FaultKind.STUCK_AT_EXIT,
    2,
)
case(
    "a rank missed the last barrier",
    [GaveUp(RANKS[0], at(60), of=TimeoutOf.SHUTDOWN, missing=RANKS[2:3], arrived=3, expected=4)],
    FaultKind.MISSED_SHUTDOWN,
    2,
)

case("an exception and its victims", [lost_peer(*OTHERS), raised(2, 50)], FaultKind.EXCEPTION, 2)
case("the same exception on all", [[raised(n, 50) for n in range(4)]], FaultKind.EXCEPTION)
case("the first of two failures", [raised(1, 55, kind=FailureKind.DEVICE_OOM), raised(2, 50)], FaultKind.EXCEPTION, 2)
case("a kill with no reason", [killed(2, 50), lost_peer(0)], FaultKind.KILLED, 2)
case(
    "a kill that the kernel explains",
    [killed(2, 50), Failed(RANKS[2], at(49), Reporter.HOST, kind=FailureKind.HOST_OOM, same_process=True)],
    FaultKind.HOST_OOM,
    2,
)
case("a kill that ends a hang", [waiting(*OTHERS), doing(2, Act.SLEEPING), killed(0, 90)], FaultKind.ABSENT, 2)
case("an error of the network", [raised(1, 50, kind=FailureKind.TRANSPORT), timed_out(0)], FaultKind.NETWORK_ERROR)
case("lost peers alone", [lost_peer(0, 1)], FaultKind.LOST_PEER)
case(
    "an exit and its victims",
    [Ended(RANKS[2], at(50), Reporter.AGENT, status=3), lost_peer(0)],
    FaultKind.QUIET_EXIT,
    2,
)
case("an exit alone", [Ended(RANKS[2], at(50), Reporter.AGENT, status=1)], FaultKind.UNEXPLAINED_EXIT)

case(
    "a bar that outlasts a timeout",
    [[GaveUp(RANKS[n], at(600), seconds=600) for n in (1, 2, 3)], Stepped(NOBODY, at(599), 4, total=9, elapsed=599)],
    FaultKind.BUSY_PAST_TIMEOUT,
    0,
)
case("steps alone", [[Stepped(NOBODY, at(n), n, total=9) for n in (1, 2)]], FaultKind.LOG_STOPS)
case("the last step", [[Stepped(NOBODY, at(n), n, total=9) for n in (8, 9)]], FaultKind.FINISHED)

DRIVER = Actor("w0/1", replace(NOBODY.ids, host="w0", pid=1), title="the driver", is_driver=True)
LEARNER, SAMPLER = (Actor(f"w0/{pid}", replace(DRIVER.ids, pid=pid), title="actor A.b", is_call=True) for pid in (2, 3))
IDLE_RANKS = [doing(rank, Act.NO_CALL) for rank in range(4)]


def awaiting(actor, *givers, **more):
    return [replace(doing(0, Act.RESULT), actor=actor), Awaits(actor, SAMPLED, givers, **more)]


def asleep(actor, **more):
    return replace(doing(0, Act.SLEEPING, **more), actor=actor)


case("a stuck actor", [IDLE_RANKS, awaiting(DRIVER, LEARNER), asleep(LEARNER)], FaultKind.STUCK_TASK, None)
case(
    "an actor that moves, beside one that nobody waits for",
    [IDLE_RANKS, awaiting(DRIVER, LEARNER), asleep(LEARNER, is_moving=True), asleep(SAMPLER)],
    FaultKind.ADVANCING,
)
case(
    "a rank that its peers lack waits for an actor",
    [waiting(*OTHERS), awaiting(RANKS[2], LEARNER), awaiting(DRIVER, SAMPLER), asleep(LEARNER), asleep(SAMPLER)],
    FaultKind.STUCK_TASK,
    None,
)
case(
    "a cycle that the driver does not wait for",
    [IDLE_RANKS, asleep(DRIVER, is_moving=True), awaiting(LEARNER, SAMPLER), awaiting(SAMPLER, LEARNER)],
    FaultKind.WAIT_CYCLE,
    None,
    None,
)
case("a cycle through a collective", [waiting(*OTHERS), awaiting(RANKS[2], RANKS[0])], FaultKind.WAIT_CYCLE, 2)
case(
    "a driver that sleeps, and two calls", [IDLE_RANKS, *map(asleep, (DRIVER, LEARNER, SAMPLER))], FaultKind.UNANSWERED
)
case("a placement group", [IDLE_RANKS, awaiting(DRIVER, unanswered=Unanswered.PLACEMENT)], FaultKind.UNSCHEDULABLE)
case("an idle server", [doing(rank, Act.SERVING) for rank in range(4)], FaultKind.IDLE_SERVER)

case("a preemption", [notice(EndReason.PREEMPTED, 50), lost_peer(0, 1)], FaultKind.PREEMPTED)
case("a time limit after a failure", [raised(2, 50), notice(EndReason.TIME_LIMIT, 900)], FaultKind.EXCEPTION, 2)
case(
    "a time limit long after the last step",
    [[Stepped(NOBODY, at(10 * n), n) for n in (1, 2, 3)], notice(EndReason.TIME_LIMIT, 1500)],
    FaultKind.STEPS_CEASED,
)
case("a SIGTERM", [Ended(NOBODY, at(50), signal="SIGTERM", kind=EndKind.TERMINATED)], FaultKind.SIGNALLED)
case("Ctrl-C", [Ended(NOBODY, at(50), kind=EndKind.INTERRUPT)], FaultKind.INTERRUPTED)

case("all move", [waiting(0, 1, 2, 3, lagging=False)], FaultKind.ADVANCING)
case("all move, after an error", [waiting(0, 1, 2, 3, lagging=False), raised(2, 10)], FaultKind.ADVANCING)
case("one lags", [waiting(*OTHERS, lagging=False), doing(2, Act.RUNNING, line=7, lagging=True)], FaultKind.STRAGGLER, 2)
case("all write a checkpoint", [doing(rank, Act.SAVING, is_working=True) for rank in range(4)], FaultKind.LONG_WORK)
case(
    "one builds an extension, and the rest wait for its lock",
    [doing(2, Act.CHILD_PROCESS, is_working=True), [doing(rank, Act.FILE_LOCK) for rank in OTHERS]],
    FaultKind.LONG_WORK,
    2,
)
LONG_CALL = [waiting(*OTHERS), doing(2, Act.RUNNING, line=7, is_in_a_long_call=True)]
case("one long native call", LONG_CALL, FaultKind.LONG_CALL, 2)
case("a native call that outlasts the timeout", [*LONG_CALL, GaveUp(RANKS[0], at(60))], FaultKind.ABSENT, 2)
case(
    "stages that expect different numbers of microbatches",
    [waiting(rank, variables=holding({"schedule._n_microbatches": "8" if rank == 2 else "4"})) for rank in range(4)],
    FaultKind.DIFFERENT_SETTINGS,
    2,
)
case("warnings of recompiles", [Warned(NOBODY, at(9), on=StallOn.RECOMPILES)], FaultKind.RECOMPILING)
case("it ended well", [Watched(HELPER, at(1), RunState.SUCCEEDED, 60.0)], FaultKind.FINISHED)


@pytest.mark.parametrize("name", CASES)
def test_the_facts_give_their_explanation(name):
    facts, kind, culprits = CASES[name]
    graph = graph_of(*facts)

    explanation = explain(graph)

    assert (explanation.kind, [actor.number for actor in explanation.culprits]) == (kind, culprits)
    verdict = verdict_of(case_of(graph, explanation))
    assert verdict.summary and verdict.next_steps
    assert {claim.source for claim in verdict.evidence} <= {fact.basis.source for fact in graph.facts.all}
    assert verdict.evidence or not facts


@pytest.mark.parametrize("name", CASES)
def test_the_order_of_the_explainers_does_not_matter(name):
    graph = graph_of(*CASES[name][0])
    offered = explanations(graph)

    assert choose(graph, random.Random(name).sample(offered, len(offered))) == choose(graph, offered[::-1])


@pytest.mark.parametrize("explainer", EXPLAINERS, ids=lambda explainer: explainer.__name__)
def test_each_explainer_has_a_case(explainer):
    assert any(list(explainer(graph_of(*facts))) for facts, _, _ in CASES.values())


def test_failures_whose_order_nothing_shows_blame_nobody():
    unordered = [
        Failed(RANKS[rank], replace(at(1), time=replace(at(1).time, file=f"{rank}.log")), is_fatal=True, kind=kind)
        for rank, kind in ((1, FailureKind.DEVICE_OOM), (2, FailureKind.HOST_OOM))
    ]

    explanation = explain(graph_of(unordered))

    assert (explanation.kind, explanation.culprits) == (FaultKind.RIVAL_FAILURES, ())
    assert set(explanation.suspects) == {RANKS[1], RANKS[2]}


@pytest.mark.parametrize(
    ("name", "doubts", "confidence"),
    [
        ("a rank sleeps", set(), "high"),
        ("another line", {Doubt.VOTE}, "medium"),
        ("silence in a whole log", set(), "medium"),
        ("another call", {Doubt.VOTE, Doubt.ONE_SAMPLE}, "low"),
    ],
)
def test_each_doubt_and_each_inference_costs_a_grade(name, doubts, confidence):
    explanation = explain(graph_of(*CASES[name][0]))

    assert (explanation.doubts, explanation.confidence) == (doubts, confidence)


def test_the_holder_of_a_file_lock_is_named():
    blocked = doing(2, Act.FILE_LOCK, on=Blocker(BlockerKind.FILE_LOCK, "/data/cache.lock"))
    graph = graph_of(waiting(*OTHERS), blocked, Holds(RANKS[0], SAMPLED, "/data/cache.lock"))

    assert "The lock is held by rank 0" in verdict_of(case_of(graph, explain(graph))).summary


@pytest.mark.parametrize(("earlier", "words"), [((), "not to the code"), (("b",), "rank 2 launched a graph that")])
def test_an_earlier_graph_that_may_be_in_flight_is_told_of_and_blames_nobody(earlier, words):
    queues = [InFlight(RANKS[n], SAMPLED, DeviceQueue(33, ("a", *earlier * (n == 2)), 0)) for n in range(4)]
    graph = graph_of([doing(n, Act.DEVICE) for n in range(4)], queues)

    explanation = explain(graph)

    assert not explanation.culprits
    assert words in verdict_of(case_of(graph, explanation)).summary
