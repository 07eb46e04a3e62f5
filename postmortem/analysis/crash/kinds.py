"""What one event amounts to, taken alone."""

import re
from dataclasses import replace

from postmortem.analysis.activity import Activity, activity_of
from postmortem.analysis.frames import library_path
from postmortem.analysis.looks import Look
from postmortem.model.events import Event
from postmortem.model.job import Sample
from postmortem.model.stacks import Thread

OWN_FAILURES = ("exception", "signal", "host-oom", "device-oom", "device-fault", "mismatch")
WAITS = ("timeout", "startup", "standing")
VICTIMS = (*WAITS, "lost-peer", "aborted")
ENDINGS = ("terminated", "interrupt", "sigterm", "cleanup", "relay", "exit")
TROUBLE = (*OWN_FAILURES, "transport", *VICTIMS, *ENDINGS)

_ENTRY_POINTS = ("<module>", "_run_module_as_main", "_bootstrap", "_wrap", "_process_worker", "wrapper", "<cell")
_RUNTIMES = ("torch/distributed/distributed_c10d", "torch/distributed/rendezvous", "torch_xla/", "jax/", "horovod/")
_WAITED = re.compile(r"(?i)timed out|deadline.exceeded|: [\w ]{0,20}timeout\b")
_LOST = re.compile(r"(?i)connection (?:reset|closed|refused)|broken pipe|socket closed|name or service not known")
_POLITE = ("SIGTERM", "SIGHUP", "SIGUSR1", "SIGUSR2", "SIGXCPU", "SIGQUIT", "SIGALRM")


def doing(event: Event) -> Activity | None:
    """What the process was doing, by the event's traceback."""
    if not event.frames or event.frames[0].native:
        return None
    return activity_of(Look(Sample(), Thread("python", event.frames, event.source)), {}, lazy_device=False)


def is_uncaught(event: Event) -> bool:
    """Whether it surely ended its process. A caught exception's traceback starts at its handler, not at the top."""
    context = event.facts.get("context")
    if context:
        return context == "child"
    if event.kind == "signal" or event.witness != "self" or event.facts.get("level") == "F":
        return True
    if not event.frames:
        return False
    return event.frames[-1].native or event.frames[-1].function.startswith(_ENTRY_POINTS) or "uncaught" in event.facts


def is_bare_abort(event: Event) -> bool:
    """Whether it is an abort that gives no reason, and so is explained by any message before it."""
    return event.signal == "SIGABRT" and (event.topic != "check-failed" or "echo" in event.facts)


def is_kill(event: Event) -> bool:
    return event.signal == "SIGKILL" and event.kind != "cleanup"


def is_death(event: Event) -> bool:
    """Whether a launcher reports that a process failed."""
    return event.witness == "launcher" and (event.kind == "signal" or (event.kind == "exit" and bool(event.status)))


def is_stale_start(event: Event) -> bool:
    """Whether more ranks joined than the job has: a restart found the last attempt's keys in the store."""
    arrived, world = event.number("arrived"), event.number("world")
    return bool(arrived and world and arrived > world)


def is_relayed(event: Event) -> bool:
    """Whether it is a launcher's word that something failed, which gives no reason."""
    return event.kind in ("exit", "relay", "cleanup")


def _is_about_peers(event: Event) -> bool:
    """Whether a runtime raised it over a connection or a wait, in words that no table has."""
    path = library_path(event.frames[0].file) if event.frames else None
    return bool(path and path.startswith(_RUNTIMES) and (_WAITED.search(event.text) or _LOST.search(event.text)))


def settled(event: Event) -> Event:
    """The event, of the kind that its signal or its traceback shows it to be."""
    if event.kind == "exit" and event.signal == "SIGTERM" and "listed" in event.facts:
        return replace(event, kind="cleanup")
    if event.kind == "exit" and event.signal:
        if event.signal in (*_POLITE, "SIGINT"):
            return replace(event, kind="interrupt" if event.signal == "SIGINT" else "sigterm")
        return replace(event, kind="signal")
    if event.kind == "exit" and event.status == 0:
        return replace(event, kind="finished")
    if event.facts.get("context") == "ignored" and event.kind not in WAITS:
        return replace(event, kind="warning")
    if event.kind == "exception" and not event.topic and _is_about_peers(event):
        event = replace(event, kind="timeout" if _WAITED.search(event.text) else "lost-peer")
    if event.kind == "timeout" and any(frame.function == "_exit_barrier" for frame in event.frames):
        return replace(event, topic="shutdown")
    if event.kind in ("timeout", "lost-peer") and event.topic != "heartbeat" and (activity := doing(event)):
        if activity.state == "starting":
            return replace(event, kind="startup")
        if activity.state == "exiting" and event.kind == "timeout":
            return replace(event, topic="shutdown")
    return event
