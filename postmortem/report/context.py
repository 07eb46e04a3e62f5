"""What each format is given: a cleaned diagnosis, and the few views of it that they share."""

from collections import defaultdict
from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from msgspec import Struct

from postmortem.model.common import ProcessIds
from postmortem.model.diagnosis import Blame, Diagnosis, RankView, StackGroup
from postmortem.report import wording
from postmortem.wording import english
from postmortem.wording.names import name_ranks, name_titled

BLAME_ORDER: dict[Blame, int] = {"culprit": 0, "suspect": 1, "victim": 2, "none": 3}
_ENOUGH_COHORTS, _VAGUEST = 8, 2
_HIDDEN = "<hidden>"
_HIDDEN_NOTE = f"{_HIDDEN} stands for text that might be a secret, and so was not collected."


class Cohort(NamedTuple):
    """Ranks that bear the same blame and do the same thing at the same line."""

    names: str
    ranks: list[RankView]

    @property
    def first(self) -> RankView:
        return self.ranks[0]

    @property
    def doing(self) -> str:
        return wording.all_doing(self.ranks)


class ReportContext(Struct, frozen=True, dict=True):
    diagnosis: Diagnosis
    generator: str
    """Our name and version."""
    redacted: bool
    removed: tuple[str, ...]
    """The kinds of thing that were taken out."""

    @cached_property
    def processes(self) -> tuple[RankView, ...]:
        return (*self.diagnosis.ranks, *self.diagnosis.actors)

    @cached_property
    def cohorts(self) -> list[Cohort]:
        """Culprits first, then suspects; then the largest first. In a mesh each group would be one, so those merge."""
        for vagueness in range(_VAGUEST + 1):
            alike = defaultdict(list)
            for rank in self.processes:
                is_blamed = rank.blame in ("culprit", "suspect")
                phrase = (rank.detail, *rank.broader)[: 1 if is_blamed else vagueness + 1][-1]
                alike[rank.blame, rank.state, phrase, rank.location, rank.title].append(rank)
            if len(alike) <= _ENOUGH_COHORTS:
                break
        groups = sorted(alike.values(), key=lambda ranks: (BLAME_ORDER[ranks[0].blame], -len(ranks)))
        return [Cohort(self.name(ranks), ranks) for ranks in groups]

    def leading_cohorts(self, most: int) -> list[Cohort]:
        """However many are blamed, some room stays for the rest."""
        blamed = [cohort for cohort in self.cohorts if cohort.first.blame in ("culprit", "suspect")]
        rest = self.cohorts[len(blamed) :]
        return [*blamed[: most - min(len(rest), most // 3)], *rest][:most]

    def later_cohorts(self, leading: list[Cohort], most: int) -> list[Cohort]:
        shown = set(map(id, leading))
        return [cohort for cohort in self.cohorts if id(cohort) not in shown][:most]

    @cached_property
    def by_id(self) -> dict[str, RankView]:
        return {rank.id: rank for rank in self.processes}

    @cached_property
    def index_of(self) -> dict[str, int]:
        return {rank.id: index for index, rank in enumerate(self.processes)}

    @cached_property
    def hosts(self) -> set[str]:
        return {rank.host for rank in self.processes if rank.host}

    def blamed(self, blame: Blame) -> list[RankView]:
        return [rank for rank in self.processes if rank.blame == blame]

    def name(self, ranks: Iterable[RankView], most: int = 6) -> str:
        ranks = list(ranks)
        ids = {rank.id: ProcessIds(rank.host, rank.pid, rank.number) for rank in ranks if not rank.title}
        titled = name_titled(rank.title for rank in ranks if rank.title)
        return " and ".join(filter(None, (name_ranks(ids, self.diagnosis.noun, most), titled)))

    def locate(self, ranks: list[RankView]) -> str:
        """One rank's host and pid, unless its id says them already; or the hosts of several."""
        if len(ranks) == 1:
            return wording.whereabouts(ranks[0]) if ranks[0].number is not None or ranks[0].title else ""
        if not all(rank.host for rank in ranks):
            return ""
        hosts = sorted({rank.host for rank in ranks if rank.host}, key=wording.natural_order)
        if len(hosts) == 1 and self.name(ranks).endswith(f" on {hosts[0]}"):
            return ""
        return f"on {wording.listed(hosts, 3)}" if hosts else ""

    def introduce(self, ranks: list[RankView]) -> str:
        where = self.locate(ranks)
        return self.name(ranks) + (f" ({where})" if where else "")

    def members(self, group: StackGroup) -> list[RankView]:
        return [self.by_id[key] for key in group.rank_ids if key in self.by_id]

    def describe(self, threads: int, ranks: list[RankView], of_tasks: bool = False) -> str:
        """Whose threads these are, and how many, unless there is one a rank."""
        names = self.name(ranks, 4)
        if ranks and threads == len(ranks) and not of_tasks:
            return names
        return english.counted(threads, "task" if of_tasks else "thread") + (f" of {names}" if names else "")

    @property
    def extent(self) -> str:
        """Such as "8 cores on 2 hosts"; empty where no rank is known."""
        ranks, others = len(self.diagnosis.ranks), len(self.diagnosis.actors)
        counts = ((ranks, self.diagnosis.noun), (others, "other process" if ranks else "process"))
        told = " and ".join(english.counted(count, noun) for count, noun in counts if count)
        placed = told and all(rank.host for rank in self.processes)
        return f"{told} on {english.counted(len(self.hosts), 'host')}" if placed else told

    @property
    def captured(self) -> str:
        return f"Captured {wording.span(self.diagnosis.captured)}" if self.diagnosis.captured else ""

    @property
    def turns_on_memory(self) -> bool:
        """Whether the memory's course belongs near the top: a kill from outside may have been the kernel's."""
        return self.diagnosis.verdict.cause in ("host-oom", "terminated")

    @property
    def hidden_note(self) -> str:
        """Empty where no line of source that is shown has lost anything."""
        parting = self.diagnosis.verdict.parting
        shown = (*self.diagnosis.code.values(), parting.statement if parting else "")
        return _HIDDEN_NOTE if any(_HIDDEN in line for line in shown) else ""

    @property
    def privacy(self) -> str:
        removed = f" Removed: {', '.join(self.removed)}." if self.removed else ""
        if not self.redacted:
            return "Not redacted: this report may hold secrets." + removed
        return "Redacted." + (removed or " No secret or user name was found.")
