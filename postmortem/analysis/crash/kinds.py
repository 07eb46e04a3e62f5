"""What one event amounts to, taken alone."""

from dataclasses import replace

from postmortem.analysis.activity import Activity, activity_of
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
    return event.frames[-1].native or event.frames[-1].function.startswith(_ENTRY_POINTS) or event.who.rank is not None


def is_bare_abort(event: Event) -> bool:
    """Whether it is an abort that gives no reason, and so is explained by any message before it."""
    return event.signal == "SIGABRT" and (event.topic != "check-failed" or "echo" in event.facts)


def is_kill(event: Event) -> bool:
    return event.signal == "SIGKILL" and event.kind != "cleanup"


def is_death(event: Event) -> bool:
    """Whether a launcher reports that a process failed."""
    return event.witness == "launcher" and (event.kind == "signal" or (event.kind == "exit" and bool(event.status)))


def settled(event: Event) -> Event:
    """The event, of the kind that its signal or its traceback shows it to be."""
    if event.kind == "exit" and event.signal:
        if event.signal in (*_POLITE, "SIGINT"):
            return replace(event, kind="interrupt" if event.signal == "SIGINT" else "sigterm")
        return replace(event, kind="signal")
    if event.kind == "exit" and event.status == 0:
        return replace(event, kind="finished")
    if event.facts.get("context") == "ignored" and event.kind not in WAITS:
        return replace(event, kind="warning")
    if event.kind in ("timeout", "lost-peer") and event.topic != "heartbeat" and (activity := doing(event)):
        if activity.state == "starting":
            return replace(event, kind="startup")
        if activity.state == "exiting" and event.kind == "timeout":
            return replace(event, topic="shutdown")
    return event
