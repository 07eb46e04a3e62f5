"""Frames and stacks, in words."""

from postmortem.activity.frames import Frame, Stack
from postmortem.activity.ownership import library_path, user_indexes

_QUOTED_FRAMES = 8


def place(frame: Frame) -> str:
    """`train.py:88`; for a library's file, its path from the package on."""
    file = frame.file or ""
    in_library = None if frame.native else library_path(file)
    file = in_library or file.rpartition("/")[2]
    return f"{file}:{frame.line}" if frame.line else file


def at(frame: Frame | None) -> str:
    """`in publish(), train.py:88`."""
    if frame is None:
        return "at a place that no stack shows"
    function = frame.function if frame.native else _own_name(frame.function)
    if function.startswith("<") and not frame.native:
        return f"at {place(frame)}"
    return f"in {function}()" + (f", {place(frame)}" if frame.file else "")


def _own_name(qualified: str) -> str:
    """`step` for `train.<locals>.step`, and `train` for `train.<locals>.<genexpr>`."""
    parts = qualified.split(".<locals>.")
    return next((part for part in reversed(parts) if not part.startswith("<")), parts[-1])


def quote_stack(stack: Stack) -> tuple[str, ...]:
    """The innermost frames, down to the user's first at least."""
    first_user = next(iter(user_indexes(stack)), 0)
    shown = [*stack[:3], *stack[max(3, first_user - 1) : max(3, first_user) + 3]][:_QUOTED_FRAMES]
    return tuple(f"{frame.function} ({place(frame)})" if frame.file else frame.function for frame in shown)
