"""Watches a job that is already running."""

from collections.abc import Iterable

from postmortem.api.collect import Options, check_options
from postmortem.api.run import Settings, check_settings, judge
from postmortem.model.errors import PostmortemError, UsageError
from postmortem.watch.settings import CannotStart


def watch_job(settings: Settings, *, pid_all: bool = False, pids: Iterable[int] = (), match: str | None = None) -> int:
    """Watches as `postmortem watch` does, until the job ends. Returns 0, or 124 if `settings.kill` ended it."""
    check_settings(settings)
    choice = Options(pid_all=pid_all, pids=list(pids), match=match)
    if not choice.wants_processes:
        raise UsageError("Say what to watch: --pid-all, --pid PID or --match REGEX.")
    check_options(choice)
    from postmortem.watch.attach import attach

    try:
        return attach(choice, settings, judge)
    except CannotStart as error:
        raise PostmortemError(str(error)) from error
