"""What is missing from a process's Python stacks, for what reason, and what would bring it."""

from __future__ import annotations

from postmortem.probe import doctor
from postmortem.probe.process_sample import ProcessSample

_ALL, _DETAILS = "The Python stacks", "The holder of the GIL, and most variables"
_NOT_INSTALLED = "py-spy is not installed"


def gap_in(look: ProcessSample, has_py_spy: bool) -> tuple[str, str, str] | None:
    """What, why, and the remedy."""
    if not look.is_python or look.status != "seen" or (has_py_spy and look.py_spy_failure is None):
        return None
    is_free_threaded = any(thread.get("free_threaded") for thread in look.threads or ())
    if has_py_spy and (is_free_threaded or "free-threaded" in (look.own_failure or "")):
        what = _ALL if look.threads is None else "The Python variables"
        return what, "it runs a free-threaded Python that py-spy cannot read", "Run the job on a Python with the GIL."
    left_out = max((thread.get("frames_left_out", 0) for thread in look.threads or ()), default=0)
    if left_out:
        why = "a stack is too deep for py-spy, so we read its two ends ourselves"
        return f"{left_out:,} frames in the middle of a Python stack", why, "Look for a recursion that does not end."
    why = f"py-spy failed: {look.py_spy_failure}" if has_py_spy else _NOT_INSTALLED
    may_be_too_old = not has_py_spy or "version" in why.lower()
    remedy = doctor.install_py_spy() if may_be_too_old else "Collect again; py-spy can fail on a process that moves."
    if look.threads is None:
        return _ALL, f"{why}, and {look.own_failure}", remedy
    return _DETAILS, f"{why}, so we read the Python stacks ourselves", remedy
