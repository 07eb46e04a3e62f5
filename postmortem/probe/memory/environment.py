"""Today's environment. Spawners set a rank's variables after exec, where `/proc/PID/environ` does not show them."""

from __future__ import annotations

from postmortem.probe.memory.space import Space, Unreadable

_MOST_VARIABLES = 20_000
_MOST_BYTES = 8192


def live_environment(space: Space) -> dict[str, str]:
    """All of it, secrets too. A program that names the variable has the only live copy, so it is asked first."""
    for library in (space.program(), space.library(r"libc[.-]|ld-musl")):
        pointer = library and (library.exported("__environ") or library.exported("environ"))
        if pointer:
            return _variables(space, space.word(pointer))
    raise Unreadable("its C library was not found")


def _variables(space: Space, table: int) -> dict[str, str]:
    variables: dict[str, str] = {}
    for index in range(_MOST_VARIABLES if table else 0):
        entry = space.word(table + 8 * index)
        if not entry:
            break
        name, _, value = space.c_string(entry, _MOST_BYTES).partition("=")
        variables.setdefault(name, value)
    return variables
