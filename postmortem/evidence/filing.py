"""Files one finding under its process and sample."""

from msgspec.structs import replace

from postmortem.model.common import Identity, merged
from postmortem.model.findings import Finding
from postmortem.model.job import Process, Sample
from postmortem.model.progress import Counters, PoolResult, Progress, Uncaught, Variables
from postmortem.model.stacks import StackDump
from postmortem.model.system import ProcessFacts, ProcessState
from postmortem.model.waits import ProcessWaits

AboutProcess = Identity | ProcessFacts
AboutSample = StackDump | ProcessState | Progress | Counters | PoolResult | Uncaught | Variables | ProcessWaits


def add_to_process(process: Process, finding: Finding) -> None:
    if isinstance(finding, Identity):
        if process.who.rank is None and finding.who.rank is not None:
            process.origin = finding.origin
        process.who = merged(process.who, finding.who)
        if finding.coordinator_id is not None:
            process.who, process.origin = replace(process.who, rank=finding.who.rank), finding.origin
            process.coordinator_id = finding.coordinator_id
        process.world_size = process.world_size or finding.world_size
    elif isinstance(finding, ProcessFacts):
        process.parent = process.parent or finding.parent
        process.inner_pid = process.inner_pid or finding.inner_pid
        process.command = process.command or finding.command
        process.started = process.started or finding.started
        process.versions.update(finding.versions)
        if finding.live_environment:
            process.environment.update(finding.environment)
        else:
            process.environment = {**finding.environment, **process.environment}


def add_to_sample(process: Process, sample: Sample, finding: Finding) -> None:
    if isinstance(finding, StackDump):
        process.command = process.command or finding.command
        process.fatal_signal = process.fatal_signal or finding.fatal_signal
        for thread in finding.threads:
            (sample.python if thread.kind == "python" else sample.native).append(thread)
    elif isinstance(finding, ProcessState):
        sample.state, sample.time = finding, finding.time
    elif isinstance(finding, Progress):
        sample.progress.append(finding)
    elif isinstance(finding, Counters):
        sample.counters.append(finding)
    elif isinstance(finding, PoolResult):
        sample.pool_results.append(finding)
    elif isinstance(finding, Uncaught):
        sample.uncaught = finding
    elif isinstance(finding, Variables):
        sample.variables = finding
    elif isinstance(finding, ProcessWaits):
        sample.waits = finding


def has_room_for(sample: Sample, finding: Finding) -> bool:
    """Whether `finding` adds to this sample, or repeats a part of it and so belongs to a later one."""
    if isinstance(finding, StackDump):
        return not any(sample.python if thread.kind == "python" else sample.native for thread in finding.threads)
    if isinstance(finding, ProcessState):
        return sample.state is None
    if isinstance(finding, Progress):
        return all(progress.origin != finding.origin for progress in sample.progress)
    return not (isinstance(finding, Counters) and sample.counters)
