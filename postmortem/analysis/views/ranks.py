"""Each rank's row: its state, its share of the blame, its stacks."""

import sys
from collections.abc import Hashable
from functools import lru_cache

from msgspec.structs import replace

from postmortem.activity.frames import Stack
from postmortem.activity.ownership import user_indexes
from postmortem.analysis.facts.index import Facts
from postmortem.analysis.graph import Graph
from postmortem.analysis.views.verdict import ranks_of
from postmortem.model.diagnosis import Blame, RankView, ShownFrame
from postmortem.model.explanation import Explanation
from postmortem.model.facts import (
    Actor,
    Awaits,
    Doing,
    Ended,
    EndKind,
    Failed,
    GaveUp,
    Printed,
    Reason,
    Report,
    Stepped,
    Warned,
)
from postmortem.model.job import Rank
from postmortem.model.reports import FailureKind
from postmortem.wording.activities import doing_phrase
from postmortem.wording.labels import broader_phrases, phrase_key
from postmortem.wording.reports import last_words

_Phrases = tuple[str, tuple[str, ...]]
_SUSPECT: Blame = "suspect"
_CULPRIT: Blame = "culprit"


@lru_cache(maxsize=1 << 14)
def shown(stack: Stack) -> tuple[ShownFrame, ...]:
    users = user_indexes(stack)
    return tuple(
        ShownFrame(frame.function, frame.file, frame.line, frame.native, index in users)
        for index, frame in enumerate(stack)
    )


def blames(graph: Graph, explanation: Explanation) -> dict[Actor, Blame]:
    outcome = explanation.kind.outcome
    if outcome == "healthy":
        return {}
    gave_up = graph.facts.gave_up(Reason.TIMEOUT, Reason.STARTUP, Reason.LOST_PEER)
    troubled = [*explanation.culprits, *(node for node in explanation.chain if isinstance(node, Actor))]
    awaiting = [*graph.waits.waiters_for(troubled), *troubled] if graph.requests.graph else []
    awaiting += [fact.actor for fact in explanation.facts if isinstance(fact, Awaits)]
    victims = [*graph.waits.waiting, *awaiting, *(fact.actor for fact in gave_up)]
    blame: dict[Actor, Blame] = dict.fromkeys(victims, "victim")
    if outcome == "crash" and explanation.culprits:
        blame = dict.fromkeys(graph.facts.ranks, "victim")
    for actors, share in ((explanation.suspects, _SUSPECT), (explanation.culprits, _CULPRIT)):
        blame.update(dict.fromkeys((*ranks_of(actors), *(actor for actor in actors if actor.whole)), share))
    return blame


def actor_views(graph: Graph, blame: dict[Actor, Blame]) -> tuple[RankView, ...]:
    """A process is shown by the most telling of its threads and tasks."""

    def weight(doing: Doing) -> tuple[bool, ...]:
        actor, share = doing.actor, blame.get(doing.actor)
        is_busy = not doing.is_idle and (actor.is_call or actor.is_driver)
        return share == "culprit" and not doing.is_idle, actor.is_driver, bool(share) and is_busy, is_busy

    shown: dict[Actor, Doing] = {}
    for doing in (doing for doing in graph.all_facts.others if doing.actor.process.rank is None):
        process = doing.actor.process
        shown[process] = max(shown.get(process, doing), doing, key=weight)
    return tuple(
        _of_actor(doing, blame.get(process) or blame.get(doing.actor, "none")) for process, doing in shown.items()
    )


def _of_actor(doing: Doing, blame: Blame) -> RankView:
    actor = doing.actor
    stacks = shown(doing.stack), shown(doing.native.frames if doing.native else ())
    state, detail = doing.activity.state, doing_phrase(doing)
    return RankView(
        actor.id, None, actor.ids.host, actor.ids.pid, state, blame, detail, doing.place, "", *stacks, actor.title
    )


def rank_views(facts: Facts, explanation: Explanation, blame: dict[Actor, Blame]) -> tuple[RankView, ...]:
    reports = _most_telling_reports(facts, explanation)
    writers = {fact.actor for fact in (*facts.of(Stepped), *facts.of(Printed), *facts.set_aside)}
    has_crashed = explanation.kind.outcome == "crash"
    phrases: dict[Hashable, _Phrases] = {}
    views = []
    for actor in facts.ranks:
        if actor.rank:
            doing, report = facts.doing(actor), reports.get(actor)
            if (key := phrase_key(doing)) not in phrases:
                phrases[key] = doing_phrase(doing), broader_phrases(doing)
            view = _as_seen(actor.rank, doing, blame.get(actor, "none"), phrases[key])
            if report:
                view = _as_reported(view, doing, report)
            elif actor in writers and not doing.is_seen:
                view = replace(view, detail="seen only by its output", broader=("in an unknown state",))
            views.append(_as_failed(view, actor.rank, has_crashed))
    return tuple(views)


def _as_seen(rank: Rank, doing: Doing, blame: Blame, phrases: _Phrases) -> RankView:
    detail, broader = phrases
    return RankView(
        rank.id,
        rank.number,
        rank.process.who.host,
        rank.process.who.pid,
        doing.activity.state,
        blame,
        detail,
        doing.location,
        rank.origin if rank.number is not None else "",
        shown(doing.stack),
        shown(doing.native.frames if doing.native else ()),
        doing.actor.title,
        broader,
    )


def _as_reported(view: RankView, doing: Doing, report: Report) -> RankView:
    """A rank that no tool saw alive is as its last words left it."""
    words = last_words(report)
    was_sampled = doing.basis.is_sampled and view.state not in ("unknown", "failed")
    if words is None or was_sampled:
        return view
    state, detail = words
    if doing.pending and not isinstance(report, Failed):
        state, detail = view.state, sys.intern(f"timed out {view.detail}") if state == view.state else view.detail
    location = (isinstance(report, Failed) and report.location) or view.location or report.location
    return replace(view, state=state, detail=detail, location=location, broader=_only(words[1]))


@lru_cache(maxsize=64)
def _only(phrase: str) -> tuple[str]:
    """One object for all the ranks of which it is true."""
    return (phrase,)


def _as_failed(view: RankView, rank: Rank, has_crashed: bool) -> RankView:
    if rank.process.fatal_signal and view.blame != "victim":
        return replace(view, state="failed", detail=f"died of {rank.process.fatal_signal}", broader=("failed",))
    if has_crashed and view.blame == "culprit" and view.state == "unknown":
        return replace(view, state="failed", detail="failed first", broader=("failed",))
    return view


def _most_telling_reports(facts: Facts, explanation: Explanation) -> dict[Actor, Report]:
    failures = facts.of(Failed)
    reports: list[Report] = [
        *(fact for fact in explanation.facts if isinstance(fact, Failed)),
        *(fact for fact in failures if fact.kind is not FailureKind.SIGNAL),
        *facts.gave_up(Reason.TIMEOUT),
        *facts.gave_up(Reason.STARTUP, Reason.LOST_PEER),
        *failures,
        *facts.ended(EndKind.FINISHED),
        *facts.of(GaveUp),
        *facts.ended(EndKind.CLEANUP, EndKind.SIGTERM),
        *facts.of(Ended),
        *facts.of(Warned),
    ]
    most_telling: dict[Actor, Report] = {}
    for report in reports:
        if report.actor not in most_telling and last_words(report):
            most_telling[report.actor] = report
    return most_telling
