"""Says "core" or "process" for "rank", where the runtime's users do."""

import re
from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from postmortem.analysis.crash.story import Story
from postmortem.analysis.crash.words import brief
from postmortem.analysis.runtime import NOUNS, Runtime, runtime_of
from postmortem.analysis.wording import plural
from postmortem.model.diagnosis import Verdict

_SIGNS: dict[Runtime, re.Pattern[str]] = {
    "torch_xla": re.compile(r"torch_xla/|Exception in device=|Device=xla:"),
    "torch": re.compile(r"\btorch/|ProcessGroup|WorkNCCL"),
    "jax": re.compile(r"\bjax(?:lib)?[/.]|JAX distributed|job:jax_worker|Barrier timed out"),
}
_RANK = re.compile(r"(?<![\w./`-])(?<!ocal )([Rr])ank(s?)(?![\w(=`]|\.\w)")
_ENOUGH_EVENTS = 200


def noun_of(story: Story) -> Literal["rank", "core", "process"]:
    if any(process.samples for process in story.job.processes):
        return NOUNS[runtime_of(story.job)]
    events = story.trouble[:_ENOUGH_EVENTS]
    signs = {frame.file or "" for event in events for frame in event.frames} | {event.text for event in events}
    return NOUNS[next((runtime for runtime, sign in _SIGNS.items() if any(map(sign.search, signs))), "torch")]


def rewording(story: Story) -> Callable[[str], str]:
    """Changes our own words, and leaves those of the job that they quote."""
    noun = noun_of(story)
    if noun == "rank":
        return str
    said = {event.text for event in (*story.events, *story.earlier, *story.records) if "ank" in event.text}
    quotes = {brief(text).rstrip(".") for text in said}

    def reworded(text: str) -> str:
        spans = [(start, start + len(quote)) for quote in quotes if (start := text.find(quote)) >= 0]

        def word(found: re.Match[str]) -> str:
            if any(start <= found.start() < end for start, end in spans):
                return found[0]
            return plural(noun.title() if found[1] == "R" else noun, 2 if found[2] else 1)

        return _RANK.sub(word, text)

    return reworded


def in_users_words(story: Story, verdict: Verdict) -> Verdict:
    reworded = rewording(story)
    return replace(
        verdict,
        summary=reworded(verdict.summary),
        evidence=tuple(replace(claim, text=reworded(claim.text)) for claim in verdict.evidence),
        next_steps=tuple(map(reworded, verdict.next_steps)),
    )
