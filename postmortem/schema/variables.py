"""`variables.json`: what the job's own frames held in the last sample. It has no string, and no tensor's contents."""

from __future__ import annotations

from typing import TypedDict

from postmortem.schema.memory import StoredFailure

FILE = "variables.json"
MARK = "postmortem_variables"
"""The first key. Its value is the version."""
VERSION = 1
TRAINER = "<trainer>"
"""Stands for a function, where the values are a trainer's own."""
STEP, BATCHES = "step", "batches"
"""A trainer's values: the steps that it has done, and the batches that it has for the next."""


class StoredValues(TypedDict):
    thread: int
    """Its pthread id."""
    function: str
    values: dict[str, str]
    """By expression: `step`, `self.window`, `len(loader.dataset)`.

    A number, a truth value or None is spelled as Python prints it, and anything else by its class: `<Tensor>`.
    """


class StoredVariables(TypedDict):
    postmortem_variables: int
    frames: list[StoredValues]
    failed_futures: dict[str, StoredFailure]
    """By the variable that holds each."""
