"""The claims that rest on the user's source, its variables and its output."""

from collections.abc import Iterator

from postmortem.model.diagnosis import Claim
from postmortem.model.parting import Parting, PartingKind
from postmortem.wording.case import Case
from postmortem.wording.english import sentence
from postmortem.wording.partings import last_printed, rank_by_rank
from postmortem.wording.places import place

_AT_ITS_LINE = {
    PartingKind.LEFT_LOOP: "It has left the loop at {}, and its peers are still in it.",
    PartingKind.END_OF_EPOCH: "The statement at {} can end a trainer's loop on some ranks only.",
    PartingKind.OWN_CALL: "It has taken a way that its peers have not, at {}.",
    PartingKind.SKIPPED_CALL: "The statement at {} leads round the call that its peers wait in.",
    PartingKind.UNUSED_PARAMETERS: "The condition at {} leaves a part of the model out.",
    PartingKind.SETTING: "The statement at {} does not come out the same on every rank.",
}
_WITHOUT_A_LINE = {
    PartingKind.END_OF_EPOCH: "It has come to the end of the epoch, while its peers are in one more step of it.",
    PartingKind.UNUSED_PARAMETERS: "It has got through the backward pass that its peers still wait in.",
}


def claims(case: Case) -> Iterator[Claim]:
    explanation = case.explanation
    if explanation.parting:
        yield from _of_the_source(explanation.parting)
    if loop := explanation.polling_loop:
        yield Claim(f"It sleeps until the condition at {place(loop.frame)} fails.", loop.source, (loop.text,))
    if printout := explanation.last_words:
        yield Claim(sentence(last_printed(case, printout)), printout.source, (printout.text,))
    for difference in explanation.differences:
        yield Claim(f"{rank_by_rank(case, difference)}.", difference.source)


def _of_the_source(parting: Parting) -> Iterator[Claim]:
    if parting.kind in _WITHOUT_A_LINE and not parting.way:
        yield Claim(_WITHOUT_A_LINE[parting.kind], parting.source)
    if line := parting.line:
        text = _AT_ITS_LINE[parting.kind].format(place(line.frame))
        if parting.kind is PartingKind.OWN_CALL and parting.is_on_rank:
            text = f"Its call stands under a condition on the rank, at {place(line.frame)}."
        yield Claim(text, line.source, (line.text,))
    if origin := parting.origin:
        yield Claim(f"That is tied to the line at {place(origin.frame)}.", origin.source, (origin.text,))
