"""The settings that a job is seen to have, so that none of them is advised."""

from collections.abc import Iterator

from postmortem.knowledge import torch
from postmortem.model.job import Job

_ENOUGH = 256
"""How many processes, or events, are searched."""
_FAULT_HANDLER = "PYTHONFAULTHANDLER=1"
_RECORDER = "TORCH_FR_BUFFER_SIZE=2000"
_RECORDER_SIZES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")
_SHOWN_BY = {
    "NCCL INFO": "NCCL_DEBUG=INFO",
    "NCCL WARN": "NCCL_DEBUG=WARN",
    "CollectiveFingerPrint": "TORCH_DISTRIBUTED_DEBUG=DETAIL",
    "Fatal Python error": _FAULT_HANDLER,
    "`find_unused_parameters=True` is enabled": f"{torch.DDP_FINDS_UNUSED}=True",
}
"""By words that a job prints only with that setting."""


def settings_of(job: Job) -> frozenset[str]:
    """Each as advice spells it: `NAME=value`."""
    found = {*_in_environments(job), *_in_messages(job)}
    if "NCCL_DEBUG=INFO" in found:
        found.add("NCCL_DEBUG=WARN")
    samples = (sample for process in job.processes[:_ENOUGH] for sample in process.samples)
    if any(progress.origin == torch.RECORDER for sample in samples for progress in sample.progress):
        found.add(_RECORDER)
    if job.runs or any(thread.faulted for process in job.processes[:_ENOUGH] for thread in process.python_threads):
        found.add(_FAULT_HANDLER)
    return frozenset(found)


def _in_environments(job: Job) -> Iterator[str]:
    for process in job.processes[:_ENOUGH]:
        for name, value in process.environment.items():
            yield _RECORDER if name in _RECORDER_SIZES and value != "0" else f"{name}={value}"


def _in_messages(job: Job) -> Iterator[str]:
    events = (*job.events[:_ENOUGH], *job.events[-_ENOUGH:])
    text = "\n".join({line for event in events for line in (event.text, *event.lines)})
    return (setting for words, setting in _SHOWN_BY.items() if words in text)
