"""Where the ranks parted, the values that differ, and what the culprit printed, in words."""

from postmortem.model.parting import CodeLine, Difference, Parting, PartingKind, Printout
from postmortem.wording.case import Case
from postmortem.wording.english import brief
from postmortem.wording.places import place

_MOST_VALUES = 4
_OBJECT = "<"


def quoted(line: CodeLine, jump: str = "") -> str:
    """`train.py:21, "if not ok: ... continue"`."""
    jump = f" ... {jump}" if jump and line.text.endswith(":") else ""
    return f'{place(line.frame)}, "{brief(line.text, 120)}{jump}"'


def parted_at(case: Case, parting: Parting, line: CodeLine) -> str:
    lead = f"The {case.nouns} parted" if parting.is_proven else "Most likely they parted"
    is_elsewhere = parting.kind is PartingKind.OWN_CALL and parting.call not in (None, case.explanation.place)
    call = f", which leads to the call at {place(parting.call)}" if is_elsewhere and parting.call else ""
    return f"{lead} at {quoted(line, parting.jump)}{call}."


def rank_by_rank(case: Case, difference: Difference) -> str:
    """`n_micro is 8 on rank 2, and 4 on ranks 0, 1`."""
    held = [f"{_value(value)} on {case.names(actors)}" for value, actors in difference.holders.items()]
    if len(held) > _MOST_VALUES:
        held = [*held[: _MOST_VALUES - 1], f"has {len(held) - _MOST_VALUES + 1:,} other values"]
    return f"{difference.name} is " + ", and ".join(filter(None, (", ".join(held[:-1]), held[-1])))


def _value(text: str) -> str:
    return f"a {text.strip('<>')}" if text.startswith(_OBJECT) else text


def last_printed(case: Case, printout: Printout) -> str:
    who = case.names(case.explanation.culprits[:1]) if printout.is_own else "the job"
    return f'{who} printed: "{brief(printout.text)}"'


def why_they_parted(case: Case) -> list[str]:
    """The sentences that follow a summary."""
    explanation, told = case.explanation, []
    parting, printout = explanation.parting, explanation.last_words
    if explanation.polling_loop:
        told.append(f"It polls at {quoted(explanation.polling_loop)}.")
    elif parting and parting.line:
        told.append(parted_at(case, parting, parting.line))
        differing = (each for each in explanation.differences if len(each.holders) > 1)
        told += [f"The value of {rank_by_rank(case, each)}." for each in differing if _is_tested(each, parting)][:1]
    if printout:
        told.append(f"Earlier, {last_printed(case, printout)}")
    return told


def _is_tested(difference: Difference, parting: Parting) -> bool:
    return any(name in difference.name for name in parting.tested)
