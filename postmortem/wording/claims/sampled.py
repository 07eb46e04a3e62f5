"""The claims that rest on a stack, a counter or a recorder."""

from collections.abc import Callable, Hashable, Iterable, Iterator
from typing import TypeVar

from postmortem.activity.ownership import location_of
from postmortem.knowledge.acts import Act
from postmortem.model.diagnosis import Claim
from postmortem.model.explanation import Point, Support
from postmortem.model.facts import (
    Advanced,
    Compiled,
    Doing,
    Fact,
    InFlight,
    Observation,
    Reached,
    Recompiles,
    Recorded,
    RunState,
    Signature,
    Value,
    Watched,
    alike,
)
from postmortem.model.progress import Collective
from postmortem.wording import rings
from postmortem.wording.activities import other_end, side_threads
from postmortem.wording.case import Case
from postmortem.wording.english import counted, duration, sentence, verb
from postmortem.wording.operations import group_title, op_title, shapes, signature
from postmortem.wording.places import at, quote_stack
from postmortem.wording.sentences.progress import samples_taken

_MOST_KINDS = 4
_Fact = TypeVar("_Fact", bound=Fact)
_WATCHED = {
    RunState.STALLED: "the job had made no progress for {}",
    RunState.ADVANCING: "it had run for {} with no stall",
    RunState.ENDED: "it had run for {} with no stall",
    RunState.SUCCEEDED: "it ran for {}",
}


def _of(link: Support, kind: type[_Fact]) -> list[_Fact]:
    return [fact for fact in link.facts if isinstance(fact, kind)]


def _whereabouts(case: Case, link: Support) -> Iterator[Claim]:
    for doings in alike(_of(link, Doing))[:_MOST_KINDS]:
        first = doings[0]
        stack = first.stack or (first.native.frames if first.native else ())
        quote = (*first.basis.lines[: 1 if stack else None], *quote_stack(stack))
        entry = first.pending[1] if first.pending else first.last_finished
        quote = quote or _quote_entries([entry] if entry else ())
        if first.call_source and first.pending:
            yield Claim(f"{sentence(case.are_doing(doings))}.", first.call_source, quote_stack(first.pending[1].frames))
            text = f"The thread of {case.owners([first])} has gone on from that call, and is {at(location_of(stack))}."
            yield Claim(text, first.basis.source, quote)
        else:
            yield Claim(f"{sentence(case.are_doing(doings))}.", first.basis.source, quote)
        yield from _system_call(first)
        yield from _other_end(first)
        for thread, text in side_threads(first.on) if first.on else ():
            yield Claim(text, thread.source, quote_stack(thread.stack))


def _system_call(doing: Doing) -> Iterator[Claim]:
    task = doing.task
    if task and task.syscall and doing.task_source and doing.is_elsewhere:
        left = f", for at most {duration(task.timeout)} more" if task.timeout else ""
        text = f"Its thread {task.tid} is in state {task.state}, in {task.syscall}({task.target or ''}){left}."
        yield Claim(text, doing.task_source)


def _other_end(doing: Doing) -> Iterator[Claim]:
    blocker = doing.on
    if blocker and blocker.dead:
        yield Claim(other_end(blocker), blocker.dead.source, quote_stack(blocker.dead.frames))
    elif blocker and blocker.reader and doing.task_source:
        yield Claim(other_end(blocker), doing.task_source)


def _still(case: Case, link: Support) -> Iterator[Claim]:
    for first in _of(link, Doing)[:1]:
        yield Claim(f"{sentence(case.owners(link.facts))} did not move in {samples_taken(first)}.", first.basis.source)


def _quote_progress(fact: Reached) -> tuple[str, ...]:
    return fact.basis.lines or _quote_entries(fact.group.recent[-3:])


def _quote_entries(entries: Iterable[Collective]) -> tuple[str, ...]:
    return tuple(f"{entry.op} #{entry.seq}: {'finished' if entry.done else 'unfinished'}" for entry in entries)


def _behind(case: Case, link: Support) -> Iterator[Claim]:
    op = case.explanation.op
    for fact in _of(link, Reached):
        group = group_title(op.group) if op and op.group else "its group"
        text = (
            f"In {group}, {case.owners([fact])} has entered {counted(fact.group.entered or 0, 'collective')}; "
            f"{case.names(link.about)} {verb(len(link.about), 'waits', 'wait')} in {op_title(op)}."
        )
        yield Claim(text, fact.basis.source, _quote_progress(fact))


def _overtaken(case: Case, link: Support) -> Iterator[Claim]:
    for fact in _of(link, Reached):
        op = op_title(case.explanation.unfinished)
        text = f"{sentence(case.owners([fact]))} has not finished {op}, though its peers have."
        yield Claim(text, fact.basis.source, _quote_progress(fact))


def _not_started(case: Case, link: Support) -> Iterator[Claim]:
    for fact in _of(link, Reached)[:_MOST_KINDS]:
        text = f"Of the unfinished operations of {case.owners([fact])}, none has started on its GPU."
        yield Claim(text, fact.basis.source, _quote_progress(fact))


def _started(case: Case, link: Support) -> Iterator[Claim]:
    for fact in _of(link, Reached):
        yield Claim(f"On {case.names(link.about)} one has started.", fact.basis.source, _quote_progress(fact))


def _sent_and_expected(case: Case, link: Support) -> Iterator[Claim]:
    seq = case.explanation.op.seq if case.explanation.op else None
    for fact in _of(link, Reached)[:_MOST_KINDS]:
        for entry in fact.group.recent:
            if entry.seq == seq and not entry.p2p:
                expected = counted(entry.output_elements or 0, "element")
                text = f"{sentence(case.owners([fact]))} sends {shapes(entry.shapes)}, and expects {expected}."
                yield Claim(text, fact.basis.source)


def _other_turn(case: Case, link: Support) -> Iterator[Claim]:
    for value in _of(link, Value):
        yield Claim(f"{sentence(case.owners([value]))} is at {value.name} = {value.value}.", value.basis.source)


def _same_call(case: Case, link: Support) -> Iterator[Claim]:
    for value in _of(link, Value):
        if isinstance(value.value, Signature):
            text = f"Each of {case.names(link.about)} called {signature(value.value)}."
            yield Claim(text, value.basis.source, value.basis.lines)


def _same_program(case: Case, link: Support) -> Iterator[Claim]:
    for value in _of(link, Value)[:1]:
        text = f"Each of {case.owners(link.facts)} is at launch {value.value:,} of program {value.name[:8]}."
        yield Claim(text, value.basis.source)
    yield from _in_flight(case, link)


def _in_flight(case: Case, link: Support) -> Iterator[Claim]:
    kinds: dict[tuple[int, tuple[str, ...]], list[InFlight]] = {}
    for fact in _of(link, InFlight):
        kinds.setdefault((fact.queue.in_flight or 0, fact.queue.candidates[:1]), []).append(fact)
    for (count, latest), facts in list(kinds.items())[:_MOST_KINDS]:
        has = f"{verb(len(facts), 'has', 'have')} {counted(count, 'program') if count else 'no program'} in flight"
        launched = "".join(f", and last launched graph {graph[:8]}" for graph in latest)
        yield Claim(f"{sentence(case.owners(facts))} {has}{launched}.", facts[0].basis.source)


def _recorded(case: Case, link: Support) -> Iterator[Claim]:
    """How far the cores have come, the rarest first."""
    kinds: dict[Hashable, list[Recorded]] = {}
    for fact in _of(link, Recorded):
        last = fact.entries[-1]
        kinds.setdefault((last.step, last.seq, last.kind, last.site), []).append(fact)
    for facts in sorted(kinds.values(), key=len)[:_MOST_KINDS]:
        last = facts[0].entries[-1]
        text = f"At step {last.step:,}, {case.owners(facts)} last {rings.did(last)}."
        yield Claim(text, last.source, rings.quote_entries(facts[0].entries))


def _advanced(case: Case, link: Support) -> Iterator[Claim]:
    for fact in _of(link, Advanced):
        name = fact.name or f"the count of collectives in group {fact.group}"
        yield Claim(f"On {case.owners([fact])}, {name} went from {fact.before:,} to {fact.after:,}.", fact.basis.source)


def _compiled(case: Case, link: Support) -> Iterator[Claim]:
    for fact in _of(link, Compiled):
        text = (
            f"The process of {case.owners([fact])} compiled {counted(sum(fact.counts), 'new graph')} while we looked."
        )
        yield Claim(text, fact.basis.source)


def _on_sample(text: str, doing: Doing, samples: list[Observation]) -> Claim:
    thread = samples[-1].thread if samples else None
    return Claim(text, thread.source, quote_stack(thread.frames)) if thread else Claim(text, doing.basis.source)


def _seen_compiling(case: Case, link: Support) -> Iterator[Claim]:
    for doing in _of(link, Doing):
        samples = [each for each in doing.history if each.activity.act is Act.COMPILING]
        text = f"{sentence(case.owners([doing]))} was compiling in {len(samples)} of {len(doing.history)} samples."
        yield _on_sample(text, doing, samples)


def _lagged(case: Case, link: Support) -> Iterator[Claim]:
    explanation = case.explanation
    for doing in _of(link, Doing):
        share = f"{explanation.count} of {explanation.total} samples"
        text = (
            f"{sentence(case.owners([doing]))} was outside the collective in {share}, while most others waited in it."
        )
        yield _on_sample(text, doing, [each for each in doing.history if each.location == explanation.place])


def _recompiles(case: Case, link: Support) -> Iterator[Claim]:
    for fact in _of(link, Recompiles):
        text = f"{sentence(case.owners([fact]))} compiled at this line again and again."
        yield Claim(text, fact.basis.source, rings.quote_entries(fact.entries[-_MOST_KINDS:]))


def _watched(case: Case, link: Support) -> Iterator[Claim]:
    for fact in _of(link, Watched):
        told = _WATCHED[fact.state].format(duration(fact.seconds))
        yield Claim(f"On {fact.actor.ids.host} {told}.", fact.basis.source)


CLAIMS: dict[Point, Callable[[Case, Support], Iterable[Claim]]] = {
    Point.WHEREABOUTS: _whereabouts,
    Point.STILL: _still,
    Point.BEHIND: _behind,
    Point.OTHER_TURN: _other_turn,
    Point.OVERTAKEN: _overtaken,
    Point.NOT_STARTED: _not_started,
    Point.STARTED: _started,
    Point.SENT_AND_EXPECTED: _sent_and_expected,
    Point.SAME_CALL: _same_call,
    Point.SAME_PROGRAM: _same_program,
    Point.IN_FLIGHT: _in_flight,
    Point.RECORDED: _recorded,
    Point.ADVANCED: _advanced,
    Point.COMPILED: _compiled,
    Point.SEEN_COMPILING: _seen_compiling,
    Point.RECOMPILES: _recompiles,
    Point.LAGGED: _lagged,
    Point.WATCHED: _watched,
}
