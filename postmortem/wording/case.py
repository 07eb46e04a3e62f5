"""An explanation, with what it takes to speak of it."""

from collections.abc import Iterable
from typing import TypeVar

from msgspec import Struct

from postmortem.catalogue.entry import KnownFailure
from postmortem.model.explanation import Explanation, Point
from postmortem.model.facts import Actor, Doing, Fact
from postmortem.model.platforms import Platform
from postmortem.wording.activities import doing_and_where
from postmortem.wording.english import plural, sentence, verb
from postmortem.wording.messages import own_words
from postmortem.wording.names import name_actors

_Fact = TypeVar("_Fact", bound=Fact)


class Case(Struct, frozen=True):
    explanation: Explanation
    noun: str
    """What this job's users call a rank."""
    frameworks: tuple[str, ...] = ()
    """The names of its trainer and its runtime, whose own advice comes before the general one."""
    platforms: frozenset[Platform] = frozenset(Platform)
    known_failure: KnownFailure | None = None
    has_coordinator_ids: bool = False
    """Whether the culprits go by the numbers of JAX's coordinator, which need not be those of the job's log."""
    settings: frozenset[str] = frozenset()
    """Those that the job has already."""
    is_over: bool = False

    @property
    def nouns(self) -> str:
        return plural(self.noun)

    @property
    def who(self) -> str:
        return self.names(self.explanation.culprits, f"some {self.noun}")

    @property
    def subject(self) -> str:
        """The culprits, to begin a sentence."""
        return sentence(self.who)

    @property
    def message(self) -> str:
        """The job's own words, in the leading fact."""
        return "".join(own_words(fact.basis.text) for fact in self.explanation.facts[:1])

    def verb(self, singular: str, plural_form: str) -> str:
        """The form that agrees with the culprits."""
        return verb(len(self.explanation.culprits), singular, plural_form)

    def names(self, actors: Iterable[Actor], nobody: str = "a process") -> str:
        return name_actors(actors, self.noun) or nobody

    def owners(self, facts: Iterable[Fact], nobody: str = "a process") -> str:
        return self.names((fact.actor for fact in facts), nobody)

    def are_doing(self, alike: list[Doing]) -> str:
        """`cores 0-4 are sleeping, in publish(), train.py:88`, going by the first."""
        return f"{self.owners(alike)} {verb(len(alike), 'is', 'are')} {doing_and_where(alike[0])}"

    def facts(self, kind: type[_Fact]) -> list[_Fact]:
        """Those of the root."""
        return [fact for fact in self.explanation.facts if isinstance(fact, kind)]

    def cited(self, point: Point, kind: type[_Fact]) -> list[_Fact]:
        links = (link for link in self.explanation.support if link.point is point)
        return [fact for link in links for fact in link.facts if isinstance(fact, kind)]
