"""In `source.json`: the statements of a file at which ranks can go different ways."""

from __future__ import annotations

from typing import TypedDict

MODULE = "<module>"


class StoredStatement(TypedDict, total=False):
    kind: str
    """`if`, `for`, `while`, `except` for a handler that does not raise again, `set` for an assignment, or
    `backward` for a call of that."""
    function: str
    line: int
    test: str
    """The condition, what a `for` goes through, or the exceptions caught. An assignment has none."""
    on_rank: bool
    """Whether it depends on the rank."""
    body: list[int]
    """Its first and last line."""
    other: list[int]
    """Likewise, of an `else`; or for a handler, of what its `try` holds."""
    jump: str
    """How its body ends, if with `continue`, `break` or `return`."""
    calls: list[str]
    """Of the functions that its body calls, those that are named like a collective, a step, a save or an evaluation."""
    targets: list[str]
    """What it sets."""
    adds: bool
    """Whether it adds to its target, as a count of skipped batches does."""
    is_by_right: bool
    """Whether it only works something out from the rank, so that ranks are meant to differ in it."""
