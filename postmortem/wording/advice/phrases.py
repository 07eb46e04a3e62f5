"""The form of a table of advice, and the steps that several tables give."""

from postmortem.catalogue.entry import Only
from postmortem.model.explanation import Doubt
from postmortem.model.faults import FaultKind
from postmortem.model.platforms import Platform
from postmortem.model.reports import FailureTrait, TimeoutOf

Topic = FaultKind | FailureTrait | Doubt | TimeoutOf | str | None
"""A `str` is the id of a known failure."""
Advice = dict[Topic, tuple[str | Only, ...]]

KERNEL = "`postmortem collect --logs LOG` on its host adds the kernel's record and the cgroup's OOM counters."
COLLECT = (
    "While the job hangs, run `postmortem collect --pid-all` on each host: it reads each {noun}'s stack and progress."
)
RUN = "Start the next run with `postmortem run -- COMMAND`: it keeps each process's stacks, memory and exit."
RECORDER = (
    "Set `TORCH_FR_BUFFER_SIZE=2000` (up to torch 2.7, `TORCH_NCCL_TRACE_BUFFER_SIZE`), and give the dumps that a "
    "timeout writes to `postmortem report`."
)
LESS_MEMORY = "Use less host memory: fewer loader workers, less prefetching, no copy of the data set in each process."
RESUME = "Resume from the last checkpoint."
SAME_CALLS = (
    "Every {noun} must make the same collective calls, in the same order, with the same shapes. Find the condition "
    "that sends {who} another way{at}."
)
DECIDE_ALIKE = (
    "Have all {nouns} decide alike{fork}: reduce the condition's truth over them first, and branch on the result."
)
UNKNOWN_ERROR = (
    "This error is not one that postmortem knows, so start from its own words{at}. It came first, and the errors after "
    "it need no fix of their own."
)
CHECK_NCCL = tuple(
    Only(gpu, f"Check `NCCL_SOCKET_IFNAME`, `NCCL_IB_HCA` and `NCCL_IB_GID_INDEX`, and run {tests} on the same hosts.")
    for gpu, tests in ((Platform.CUDA, "nccl-tests"), (Platform.ROCM, "rccl-tests"))
)
