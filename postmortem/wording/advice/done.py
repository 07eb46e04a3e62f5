"""Takes out of a step what is too late for this job, or is done already."""

import re

from postmortem.wording.advice.phrases import RUN
from postmortem.wording.case import Case

_BETWEEN_SENTENCES = re.compile(r"(?<=[.?]) (?=[A-Z`])")
_SETTING = re.compile(r"`(\w+=[^` ]+)`")
_TAKES_IT_AWAY = re.compile(r"(?i)\b(?:unset|remove|without|drop)\b")
_NEEDS_A_LIVE_JOB = re.compile(r"collect --pid-all|[Cc]ollect again|kill -CONT|Detach the debugger")


def still_to_do(case: Case, step: str) -> str:
    """Empty where nothing is left of it."""
    sentences = _BETWEEN_SENTENCES.split(step)
    kept = [each for each in sentences if not _is_set_already(case, each)]
    if case.is_over and _NEEDS_A_LIVE_JOB.search(step):
        kept = [each for each in kept if not _NEEDS_A_LIVE_JOB.search(each)] or [RUN]
    return " ".join(kept)


def _is_set_already(case: Case, sentence: str) -> bool:
    """By the first setting that it names. Any other stands for that one elsewhere, or goes with it."""
    named = _SETTING.search(sentence)
    return named is not None and named[1] in case.settings and not _TAKES_IT_AWAY.search(sentence)
