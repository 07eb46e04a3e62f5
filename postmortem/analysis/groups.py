"""The job's process groups, pieced together from each member's view."""

from dataclasses import dataclass, field

from postmortem.analysis.subjects import Subject


@dataclass(eq=False, slots=True)
class Group:
    name: str
    description: str = ""
    members: list[Subject] = field(default_factory=list)
    listed: bool = False
    """Whether `members` is the group's own list, in its order, and not just those seen to use it."""
    size: int = 0
    backend: str = ""
    has_p2p: bool = False

    @property
    def title(self) -> str:
        if self.description in ("default_pg", "") and self.name == "0":
            return "the default group"
        described = self.description not in ("", "undefined")
        return f"group {self.name[:12]}" + (f" ({self.description})" if described else "")


def groups_of(subjects: list[Subject]) -> dict[str, Group]:
    by_number = {subject.rank.number: subject for subject in subjects}
    groups: dict[str, Group] = {}
    for subject in subjects:
        for name, view in subject.groups.items():
            group = groups.get(name) or groups.setdefault(name, Group(name))
            group.description = group.description or view.description
            group.backend = group.backend or view.backend
            group.has_p2p = group.has_p2p or any(entry.p2p for entry in view.recent)
            if group.listed:
                continue
            if view.members and not group.members and all(number in by_number for number in view.members):
                group.members, group.listed = [by_number[number] for number in view.members], True
            elif view.description == "default_pg":
                group.members = subjects
                group.listed = [other.rank.number for other in subjects] == list(range(len(subjects)))
            elif group.members is not subjects:
                group.members.append(subject)
    for group in groups.values():
        group.size = len(group.members)
    return groups


def furthest_numbers(subjects: list[Subject]) -> dict[str, int]:
    furthest: dict[str, int] = {}
    for subject in subjects:
        for name, view in subject.groups.items():
            furthest[name] = max(furthest.get(name, 0), view.entered or 0)
    return furthest
