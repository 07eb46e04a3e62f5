"""Which runtime a job runs on."""

import re
from typing import Literal

from postmortem.analysis.frames import library_path
from postmortem.model.job import Job

Runtime = Literal["torch", "torch_xla", "jax"]
NOUNS: dict[Runtime, Literal["rank", "core", "process"]] = {"torch": "rank", "torch_xla": "core", "jax": "process"}

# A frame's file, a native library, or a counter. That a package is installed says nothing.
_SIGNS: dict[Runtime, re.Pattern[str]] = {
    "torch_xla": re.compile(r"^torch_xla/|/_XLAC\.|/torch_xla/lib/|^(ExecuteTime|MarkStep|CreateXlaTensor)$"),
    "torch": re.compile(r"^torch/distributed/|^torch/nn/parallel/"),
    "jax": re.compile(r"^jax/|/jaxlib/|^Launches$"),
}
_ENOUGH_PROCESSES = 256


def runtime_of(job: Job) -> Runtime:
    if job.core_logs:
        return "torch_xla"
    samples = [sample for process in job.processes[:_ENOUGH_PROCESSES] for sample in process.samples[-1:]]
    stacks = {thread.frames for sample in samples for thread in (*sample.python, *sample.native)}
    signs = {(frame.file if frame.native else library_path(frame.file)) or "" for stack in stacks for frame in stack}
    signs.update(name for sample in samples for counters in sample.counters for name in counters.metrics)
    return next((runtime for runtime, pattern in _SIGNS.items() if any(map(pattern.search, signs))), "torch")
