"""The processes that have a name of their own: Ray's drivers and actors, and those of vLLM and SGLang."""

import math
import re

from msgspec.structs import replace

from postmortem.activity.classify import delegation_in
from postmortem.activity.ownership import user_frames
from postmortem.activity.roles import fork_in, title_of
from postmortem.knowledge.framework import Role, Title
from postmortem.model.job import Process

_LABEL = re.compile(r"_([A-Z]+)(\d{1,5})(?=_|$)")
_RAY_TITLE = re.compile(r"ray::(\S+)")


def titled_role(process: Process) -> tuple[Role, str] | None:
    """Its part, and what it is called. Any of these may turn out to be a rank."""
    ray, title = process.ray, title_of(process.command or "")
    if title:
        return title.role, title.name
    if ray and not any(fork_in(thread.frames) is not None for thread in process.python_threads):
        if ray.is_driver:
            return "driver", "the driver"
        return "actor", f"actor {ray.actor_class}" if ray.actor else f"task {_function_of(process)}"
    delegates = any(delegation_in(thread.frames) for thread in process.python_threads)
    if any(title_of(child.command or "") for child in process.children) or (delegates and process.who.rank is None):
        return "driver", "the client"
    return None


def _function_of(process: Process) -> str:
    """A worker's title was read before its stacks, and it may have gone on to another task."""
    outermost = (frame.function for thread in process.python_threads for frame in user_frames(thread.frames)[-1:])
    title = _RAY_TITLE.match(process.command or "")
    return next(outermost, title[1] if title else "worker")


def number_by_titles(processes: list[Process]) -> None:
    """`TP3` is rank 3. With several axes their sizes must be known, so that every title must be there."""
    titles = ((process, title_of(process.command or "")) for process in processes if process.role == "rank")
    places = {process: _place(title) for process, title in titles if title and title.axes}
    if not all(places.values()) or len(set(places.values())) < len(places) or len(set(map(len, places.values()))) != 1:
        return
    sizes = [max(indexes) + 1 for indexes in zip(*places.values(), strict=True)]
    if len(sizes) > 1 and math.prod(sizes) != len(places):
        return
    for process, place in places.items():
        if process.who.rank is None:
            number = sum(index * math.prod(sizes[axis + 1 :]) for axis, index in enumerate(place))
            process.who, process.origin = replace(process.who, rank=number), "its title"


def _place(title: Title) -> tuple[int, ...]:
    labels = dict(_LABEL.findall(title.name))
    return tuple(int(labels[axis]) for axis in title.axes if axis in labels)
