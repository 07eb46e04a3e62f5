"""Nothing that analysis can find lacks its words."""

import pytest

from postmortem.catalogue import known_failures
from postmortem.knowledge import FRAMEWORKS
from postmortem.knowledge.acts import Act
from postmortem.model.common import ProcessIds
from postmortem.model.explanation import Point
from postmortem.model.faults import FaultKind
from postmortem.wording.activities import PHRASES
from postmortem.wording.advice import ADVICE, frameworks
from postmortem.wording.claims import CLAIMS
from postmortem.wording.names import name_ranks
from postmortem.wording.sentences import SENTENCES


@pytest.mark.parametrize("kind", FaultKind)
def test_each_kind_of_fault_has_a_cause_a_sentence_and_advice(kind):
    assert kind.outcome and kind.cause
    assert kind in SENTENCES
    assert ADVICE[kind]


def test_each_activity_has_a_phrase_and_each_point_a_claim():
    assert set(PHRASES) == set(Act)
    assert set(CLAIMS) == set(Point)


def test_every_piece_of_advice_can_be_filled_in():
    words = dict.fromkeys(("who", "noun", "nouns", "place", "at", "fork", "pid"), "x")
    steps = [step for table in (ADVICE, *frameworks.ADVICE.values()) for steps in table.values() for step in steps]

    assert not [step for step in steps if "{" in getattr(step, "text", step).format(**words)]


def test_a_frameworks_advice_is_for_a_known_framework_and_topic():
    known = {each.name for framework in FRAMEWORKS for each in (*framework.trainers, framework.runtime) if each}

    assert set(frameworks.ADVICE) <= known
    assert all(set(table) <= {*ADVICE, *known_failures()} for table in frameworks.ADVICE.values())


@pytest.mark.parametrize(
    ("ranks", "words"),
    [
        ({str(n): ProcessIds(rank=n) for n in (7, 0, 1, 2, 3, 4, 6, 127)}, "cores 0-4, 6, 7, 127"),
        ({"rank5": ProcessIds(rank=5), "w0/12/14": ProcessIds("w0", 12)}, "core 5 and pid 12, thread 14 on w0"),
        ({"w0/12": ProcessIds("w0", 12, local_rank=1)}, "local rank 1 (pid 12) on w0"),
        ({f"w0/{pid}": ProcessIds("w0", pid) for pid in (12, 13, 14)}, "pids 12-14 on w0"),
        ({f"w{n}/12": ProcessIds(f"w{n}", 12) for n in range(3)}, "3 unnumbered cores"),
        ({"": ProcessIds()}, ""),
    ],
)
def test_names(ranks, words):
    assert name_ranks(ranks, "core") == words
