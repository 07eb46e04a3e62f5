"""Gives an event the kind that its signal or its traceback shows it to be, where its words alone did not."""

import re

from msgspec.structs import replace

from postmortem.activity.classify import activity_in
from postmortem.activity.frames import last_name
from postmortem.activity.ownership import library_path
from postmortem.knowledge import torch
from postmortem.model.events import (
    Cleanup,
    Crash,
    DumpSignal,
    Event,
    Exit,
    Finished,
    Interrupt,
    LostPeer,
    Raised,
    Remark,
    Sigterm,
    StartupFailure,
    Timeout,
    TracebackContext,
    recast,
)
from postmortem.model.reports import Listing, TimeoutOf
from postmortem.model.signals import POLITE_SIGNALS

_TALKS_TO_PEERS = (
    *("torch/distributed/distributed_c10d", "torch/distributed/rendezvous"),
    *("torch_xla/", "jax/", "horovod/"),
)
_OF_A_RUNTIME = re.compile(r"[\w.]*(?:Runtime|Dist\w+)Error\b")
_WAITED = re.compile(r"(?i)timed out|deadline.exceeded|: [\w ]{0,20}timeout\b")
_LOST = re.compile(
    r"(?i)connection (?:reset|closed|refused)|broken pipe|socket closed|name or service not known|gloo .{0,40} failed"
)


def settled(event: Event) -> Event:
    if isinstance(event, Exit):
        return _by_signal(event)
    if event.context is TracebackContext.IGNORED and not isinstance(event, Timeout | StartupFailure | DumpSignal):
        return recast(event, Remark)
    if isinstance(event, Raised) and event.trait is None and _is_from_a_runtime(event):
        event = _by_words(event)
    return _by_phase(event) if isinstance(event, Timeout | LostPeer) else event


def _by_signal(event: Exit) -> Event:
    if event.signal == "SIGTERM" and event.placement.listing is Listing.OTHER:
        return recast(event, Cleanup)
    if event.signal == "SIGINT":
        return recast(event, Interrupt)
    if event.signal:
        return recast(event, Sigterm) if event.signal in POLITE_SIGNALS else recast(event, Crash)
    return recast(event, Finished) if event.status == 0 else event


def _is_from_a_runtime(event: Raised) -> bool:
    """Under XLA a runtime's error may come out of any line of the user's, so in a pool its type must do."""
    if event.context in (TracebackContext.POOL, TracebackContext.HELD) and _OF_A_RUNTIME.match(event.text):
        return True
    path = library_path(event.frames[0].file) if event.frames else None
    return (path or "").startswith(_TALKS_TO_PEERS)


def _by_words(event: Raised) -> Event:
    """For an error over a wait or a connection, in words that no table has."""
    if _WAITED.search(event.text):
        return recast(event, Timeout)
    return recast(event, LostPeer) if _LOST.search(event.text) else event


def _by_phase(event: Timeout | LostPeer) -> Event:
    """The same words mean something else as the job starts, and as it ends."""
    if isinstance(event, LostPeer) and event.by_heartbeat:
        return event
    activity = activity_in(event.frames)
    state = activity.state if activity else None
    at_exit = state == "exiting" or torch.EXIT_BARRIER.function in map(last_name, event.frames)
    if isinstance(event, Timeout) and at_exit:
        return replace(event, of=TimeoutOf.SHUTDOWN)
    if state == "starting":
        return recast(event, StartupFailure, missing=event.missing, arrived=event.arrived, expected=event.expected)
    return event
