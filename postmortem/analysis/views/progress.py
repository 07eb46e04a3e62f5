"""Who stands at which sequence number or step."""

from postmortem.analysis.groups import Group
from postmortem.analysis.position import turns
from postmortem.analysis.scene import Scene
from postmortem.analysis.subjects import Subject
from postmortem.model.diagnosis import Position, ProgressView

_MOST_VIEWS = 24
_MOST_POSITIONS = 12


def progress_views(scene: Scene, moving: bool) -> tuple[ProgressView, ...]:
    """Those in which the ranks differ first. In a job that moves, nobody is behind: they were read at other moments."""
    views = [view for group in scene.waits.groups.values() if (view := _of_group(scene, group, moving))]
    counters: dict[tuple[str, str], dict[int, list[Subject]]] = {}
    for subject in scene.seen:
        for key, value in turns(subject.look, scene.code).items():
            counters.setdefault(key, {}).setdefault(value, []).append(subject)
    views += [
        _view(scene, f"{name} in {function}", name, values, {}, moving) for (function, name), values in counters.items()
    ]
    return tuple(sorted(views, key=lambda view: len(view.positions) == 1)[:_MOST_VIEWS])


def _of_group(scene: Scene, group: Group, moving: bool) -> ProgressView | None:
    values: dict[int, list[Subject]] = {}
    details: dict[int, str] = {}
    for member in group.members:
        view = member.groups.get(group.name)
        if view and view.entered is not None and not view.counts_p2p:
            values.setdefault(view.entered, []).append(member)
            last = next((entry for entry in reversed(view.recent) if not entry.p2p), None)
            if last and view.entered not in details:
                details[view.entered] = f"{last.op}, {'finished' if last.done else 'unfinished'}"
    if group.size < 2 or not any(values):
        return None
    return _view(scene, group.title, "collectives entered", values, details, moving)


def _view(
    scene: Scene, title: str, unit: str, values: dict[int, list[Subject]], details: dict[int, str], moving: bool
) -> ProgressView:
    ordered = sorted(values, reverse=True)
    if len(ordered) > _MOST_POSITIONS:
        ordered = ordered[: _MOST_POSITIONS // 2] + ordered[-_MOST_POSITIONS // 2 :]
    positions = (
        Position(
            value,
            scene.names(values[value]),
            len(values[value]),
            value < ordered[0] and not moving,
            details.get(value, ""),
        )
        for value in ordered
    )
    return ProgressView(title, unit, tuple(positions))
