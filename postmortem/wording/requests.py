"""The waits for results, and what a cluster cannot schedule, in words."""

from itertools import pairwise

from postmortem.model.explanation import Op
from postmortem.model.facts import Actor, Awaits, Scheduled, Unanswered
from postmortem.wording.case import Case
from postmortem.wording.english import sentence
from postmortem.wording.operations import op_title

_LONGEST_CHAIN = 6
_MOST_DEMANDS = 2
_UNANSWERED = {
    Unanswered.PLACEMENT: "a placement group",
    Unanswered.ACTOR: "an actor that was not found",
    Unanswered.TASK: "a result on which nobody is seen to work",
}


def chain_of_waits(case: Case) -> list[str]:
    """`The driver waits for actor Trainer.fit, which waits for rank 3.`"""
    chain = case.explanation.chain
    if len(chain) < 2:
        return []
    names = [_name(case, node, is_repeated=node in chain[:index]) for index, node in enumerate(chain)]
    if len(names) > _LONGEST_CHAIN:
        names[2 : 3 - _LONGEST_CHAIN] = [f"a chain of {len(names) - _LONGEST_CHAIN + 1} more"]
    verbs = (_verb(waiter, awaited) for waiter, awaited in pairwise(chain))
    plain = ["waits for"] * (len(names) - 1)
    links = map("{} {}".format, verbs if len(names) == len(chain) else plain, names[1:])
    told = [sentence(f"{names[0]} {', which '.join(links)}.")]
    if missed := case.explanation.missed:
        told.append(f"That keeps {case.names(missed[:1])} from {op_title(missed[1])}, in which its peers wait.")
    return told


def _name(case: Case, node: Actor | Op, is_repeated: bool) -> str:
    name = op_title(node) if isinstance(node, Op) else case.names([node])
    return f"{name} again" if is_repeated else name


def _verb(waiter: Actor | Op, awaited: Actor | Op) -> str:
    return "lacks" if isinstance(waiter, Op) else "waits in" if isinstance(awaited, Op) else "waits for"


def awaited(case: Case, fact: Awaits) -> str:
    """Completes "it waits for ..."."""
    givers = case.names(fact.on, "")
    if fact.is_queued:
        givers = f"a call that is queued behind {givers}"
    if fact.is_loop_held:
        givers = f"its event loop, which {givers} does not let go of"
    return " and for ".join(filter(None, (givers, _UNANSWERED[fact.unanswered] if fact.unanswered else "")))


def shortage(fact: Scheduled, of_placement_groups: bool) -> str:
    """What is asked for, beside what the cluster has."""
    status = fact.status
    fitting = [demand for demand in status.demands if demand.is_placement_group == of_placement_groups]
    demands = sorted(fitting or status.demands, key=lambda demand: not status.cannot_hold(demand))[:_MOST_DEMANDS]
    resources = dict.fromkeys(name for demand in demands for name in demand.resources)
    has = [
        f"{status.total.get(name, 0):g} {name}" + (f" ({status.used[name]:g} taken)" if status.used.get(name) else "")
        for name in resources
    ]
    asked = " and ".join(demand.text for demand in demands)
    return f"Ray cannot schedule {asked}" + (f": the cluster has {' and '.join(has)}." if has else ".")
