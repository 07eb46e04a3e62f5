"""Chooses between the explanations. Nothing else ranks them, and the order in which they come does not matter."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from postmortem.analysis.graph import Graph
from postmortem.analysis.graph.consequences import accounts_for
from postmortem.model.clock import before
from postmortem.model.explanation import Doubt, Explanation, Point, Strength, Support, Trouble
from postmortem.model.facts import Actor, Covered, Failed, GaveUp, Report, Warned
from postmortem.model.faults import FaultKind
from postmortem.model.reports import FailureKind

_OF_A_JOB_THAT_IS_WELL = (None, Trouble.COMPILING, Trouble.STRAGGLER)
_NOTHING = Explanation(kind=FaultKind.NOTHING_RECOGNISED, root=None, strength=Strength.NONE)


def choose(graph: Graph, explanations: Iterable[Explanation]) -> Explanation:
    rivals = [_with_earned_blame(graph, each) for each in explanations if not _is_refuted(graph, each)]
    if not rivals:
        return _NOTHING
    rivals.sort(key=lambda each: (each.kind.value, [actor.id for actor in each.culprits]))
    troubles = {each.root for each in rivals if each.root}
    widest = _best(rivals, lambda each: (len(troubles & accounts_for(each.root)),))
    first = [each for each in widest if not any(_began_before(other, each) for other in widest)] or widest
    tied = _best(first, lambda each: (each.strength, bool(each.culprits), _names_a_known_failure(each)))
    chosen = _shared(tied)
    chosen = _with_agreeing(chosen, [each for each in rivals if each not in tied])
    return _with_rivals(chosen, [each for each in first if each not in tied])


def _best(rivals: list[Explanation], merit: Callable[[Explanation], tuple[int, ...]]) -> list[Explanation]:
    highest = max(map(merit, rivals))
    return [each for each in rivals if merit(each) == highest]


def _is_refuted(graph: Graph, explanation: Explanation) -> bool:
    """Whether the job went on, or what it takes for the root is shown to follow from something else."""
    if graph.is_well and (
        explanation.root not in _OF_A_JOB_THAT_IS_WELL or explanation.kind.outcome in ("hang", "unknown")
    ):
        return True
    return explanation.onset in graph.cause_of or (explanation.kind.outcome == "hang" and graph.was_ended_first)


def _with_earned_blame(graph: Graph, explanation: Explanation) -> Explanation:
    """Blame takes a fact about the culprit, or its silence where we would have heard it. Otherwise it is a suspect."""
    are_all_seen = all(graph.facts.doing(actor).is_seen for actor in explanation.culprits)
    if are_all_seen or any(isinstance(fact, Failed) for fact in explanation.facts):
        return explanation
    facts = [*explanation.facts, *(fact for link in explanation.support for fact in link.facts)]
    shown = {fact.actor for fact in facts if not isinstance(fact, Covered)}
    shown.update(actor for fact in facts if isinstance(fact, GaveUp | Warned) for actor in fact.missing)
    shown.update(actor for link in explanation.support for actor in link.about)

    def has_earned_it(actor: Actor) -> bool:
        if actor in shown or graph.facts.doing(actor).is_seen:
            return True
        covered = graph.coverage_of(actor)
        return covered is not None and covered.flaw is None

    earned = tuple(filter(has_earned_it, explanation.culprits))
    unearned = (actor for actor in explanation.culprits if not has_earned_it(actor))
    return replace(explanation, culprits=earned, suspects=(*unearned, *explanation.suspects))


def _began_before(a: Explanation, b: Explanation) -> bool:
    return bool(a.onset and b.onset and before(a.onset.basis.time, b.onset.basis.time))


def _names_a_known_failure(explanation: Explanation) -> bool:
    """An exception that we know nothing of may be a victim's, in words that no table has."""
    lead = explanation.onset
    return isinstance(lead, Failed) and (lead.trait is not None or lead.kind is not FailureKind.EXCEPTION)


def _shared(tied: list[Explanation]) -> Explanation:
    """Rivals that tie give only what they share: the cause if it is the same, and the culprits that all name."""
    first, *others = tied
    if not others:
        return first
    named = tuple(dict.fromkeys(actor for each in tied for actor in each.culprits))
    support = tuple(link for each in tied for link in each.support)
    if _are_apart(tied):
        return replace(first, culprits=named, support=support)
    culprits = tuple(actor for actor in first.culprits if all(actor in each.culprits for each in others))
    suspects = tuple(actor for actor in (*named, *first.suspects) if actor not in culprits)
    merged = replace(first, culprits=culprits, suspects=tuple(dict.fromkeys(suspects)), support=support)
    if len({each.kind.cause for each in tied}) > 1:
        kind = FaultKind.RIVAL_FAILURES if first.kind.outcome == "crash" else FaultKind.RIVAL_HANGS
        leads = tuple(fact for each in tied for fact in each.facts[:1])
        return replace(merged, kind=kind, strength=Strength.NONE, facts=leads, place=None, hosts=())
    return merged if len(culprits) == len(named) else replace(merged, doubts=first.doubts | {Doubt.RIVAL})


def _are_apart(tied: list[Explanation]) -> bool:
    """Whether they are one kind of disagreement, in groups that share no rank. Then each is a root by itself."""
    members = [actor for each in tied for side in each.sides for actor in side.actors]
    return all(each.sides and each.kind is tied[0].kind for each in tied) and len(members) == len(set(members))


def _with_agreeing(chosen: Explanation, others: list[Explanation]) -> Explanation:
    """Another explanation that names the same culprits for the same outcome adds its evidence."""
    culprits, outcome = set(chosen.culprits), chosen.kind.outcome
    agreeing = [each for each in others if culprits and set(each.culprits) == culprits and each.kind.outcome == outcome]
    return replace(chosen, support=(*chosen.support, *(link for each in agreeing for link in each.support)))


def _with_rivals(chosen: Explanation, weaker: list[Explanation]) -> Explanation:
    """A failure of another rank, which may as well have come first, makes that rank a suspect."""
    failures = [each for each in weaker if each.root is chosen.root is Trouble.FAILURE]
    rivals = [each for each in failures if not set(each.culprits) <= set(chosen.culprits)]
    if not rivals:
        return chosen
    suspects = dict.fromkeys(actor for each in rivals for actor in each.culprits if actor not in chosen.culprits)
    leads = [fact for each in rivals for fact in each.facts[:1] if isinstance(fact, Report)]
    return replace(
        chosen,
        suspects=(*chosen.suspects, *suspects),
        support=(*chosen.support, Support(Point.OTHER_FAILURE, tuple(leads))),
        doubts=chosen.doubts | {Doubt.RIVAL},
    )
