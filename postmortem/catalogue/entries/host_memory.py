"""The host's memory, its shared memory and its threads running out."""

from postmortem.catalogue.entry import KilledBy, KnownFailure, Only, Topic, Words
from postmortem.model.events import Raised
from postmortem.model.platforms import Platform
from postmortem.model.reports import FailureTrait

_TORCH = "https://github.com/pytorch/pytorch/blob/main"
_KUBERNETES = "https://github.com/kubernetes/website/blob/main/content/en/docs"

_USE_LESS = (
    "Use less host memory: fewer loader workers, less prefetching, and no copy of the data set in each process. "
    "If it happens at a checkpoint, save and load shards instead of the whole model."
)
_LEAK_OR_PEAK = "`postmortem run -- COMMAND` draws each process's memory over time, which tells a leak from a peak."

ENTRIES = (
    KnownFailure(
        "shared-memory-full",
        title="/dev/shm is full",
        signs=(FailureTrait.SHARED_MEMORY,),
        meaning="The processes of a job pass data to each other through `/dev/shm`, and a container has only 64 MB of "
        "it by default.",
        steps=(
            "Check `df -h /dev/shm` where the job runs. With Docker, enlarge it with `--shm-size=16g`, or pass "
            "`--ipc=host`.",
            Only(Platform.KUBERNETES, "Mount an `emptyDir` with `medium: Memory` at `/dev/shm`."),
            "If it is large already, delete what your dead jobs left there, or lower `num_workers` and "
            "`prefetch_factor`.",
        ),
        documented=f"{_TORCH}/README.md",
    ),
    KnownFailure(
        "bus-error",
        title="A mapped file or shared memory went away",
        signs=(KilledBy("SIGBUS"),),
        meaning="The process touched mapped memory with nothing behind it. Most often that means that shared memory "
        "is full.",
        steps=(
            "Check `df -h /dev/shm`. In a container, raise `--shm-size` or mount a memory-backed volume there.",
            "Otherwise a mapped file was cut short, or its storage went away. Do not rewrite a data set or reinstall "
            "packages under a running job.",
        ),
        documented=f"{_TORCH}/torch/csrc/DataLoader.cpp",
        is_general=True,
    ),
    KnownFailure(
        "scheduler-memory-limit",
        title="The job used more memory than it asked the scheduler for",
        signs=(FailureTrait.SLURM_OOM,),
        meaning="The limit is on the host's memory and not the device's, and the ranks and their loader workers all "
        "count against it.",
        steps=(
            Only(
                Platform.SLURM,
                "Ask for more with `--mem`, where `--mem=0` takes all that a node has. `sacct -j JOB -o "
                "MaxRSS,ReqMem` shows the need, though it can miss a short peak.",
            ),
            _USE_LESS,
            _LEAK_OR_PEAK,
        ),
        documented="https://docs.nesi.org.nz/General/FAQs/What_does_oom_kill_mean/",
    ),
    KnownFailure(
        "pod-oom-killed",
        title="A container was OOMKilled",
        signs=(FailureTrait.POD_OOM,),
        meaning="The kernel killed it for lack of host memory, most often because the container had reached its own "
        "limit.",
        steps=(
            "Raise the container's `resources.limits.memory`. A memory-backed `/dev/shm` counts against it.",
            _USE_LESS,
            _LEAK_OR_PEAK,
        ),
        documented=f"{_KUBERNETES}/tasks/configure-pod-container/assign-memory-resource.md",
    ),
    KnownFailure(
        "pod-evicted-for-memory",
        title="A pod was evicted from a node that ran low on memory",
        signs=(FailureTrait.EVICTED_MEMORY,),
        meaning="Kubernetes first evicts the pods that use more than they requested, even where they are within their "
        "limit.",
        steps=(
            "Set `resources.requests.memory` to as much as the pod uses at its peak, and resume from the last "
            "checkpoint.",
            _USE_LESS,
        ),
        documented=f"{_KUBERNETES}/concepts/scheduling-eviction/node-pressure-eviction.md",
        action="restart",
    ),
    KnownFailure(
        "cgroup-memory-limit",
        title="The job reached its cgroup's memory limit",
        signs=(FailureTrait.CGROUP_OOM,),
        meaning="The limit of its container or allocation was reached, even if the host itself had memory to spare.",
        steps=(
            "Raise the job's memory limit, for example with `docker run --memory`, or in its request to the scheduler.",
            _USE_LESS,
            _LEAK_OR_PEAK,
        ),
        documented=f"{_KUBERNETES}/tasks/configure-pod-container/assign-memory-resource.md",
        is_general=True,
    ),
    KnownFailure(
        "kernel-oom-killer",
        title="The kernel's OOM killer ended a process",
        signs=(
            Words("Out of memory: Kill"),
            Words("oom-kill:constraint=CONSTRAINT_NONE"),
            FailureTrait.OOM_COUNTER,
        ),
        meaning="When memory runs out, the kernel kills a large process to free some. That process gets no chance to "
        "say so in its own log.",
        steps=(
            _USE_LESS,
            "Or give the job more memory, and check what else was running on that host.",
            _LEAK_OR_PEAK,
        ),
        documented="https://github.com/torvalds/linux/blob/master/Documentation/admin-guide/mm/concepts.rst",
        example="Out of memory: Killed process 4711 (python3) total-vm:90000000kB, anon-rss:60000000kB",
        is_general=True,
    ),
    KnownFailure(
        "host-allocation-failed",
        title="An allocation of host memory failed",
        signs=(
            Words("DefaultCPUAllocator: "),
            Words("Cannot allocate memory", r"^(?!.*(?:ibv_|NCCL|shared memory))"),
            Words("std::bad_alloc"),
            Words("MemoryError", r"(?:^|[\s._])(?:Array|Arrow)?MemoryError\b"),
        ),
        meaning="The system refused a request for the host's memory. Either too little was left, or the request was "
        "far too large.",
        steps=(
            "If the message gives a size, check that it makes sense. A huge one points to a wrong shape, or to "
            "broadcasting that was not meant.",
            _USE_LESS,
            "If the host has memory to spare, look for a limit in `ulimit -v` or `sysctl vm.max_map_count`.",
        ),
        documented=f"{_TORCH}/c10/core/impl/alloc_cpu.cpp",
        example="RuntimeError: DefaultCPUAllocator: can't allocate memory: you tried to allocate 80000000000 bytes.",
        is_general=True,
    ),
    KnownFailure(
        "thread-limit",
        title="No more threads can be started",
        signs=(
            Words("can't start new thread"),
            Words("libgomp: Thread creation failed", r"^libgomp: Thread creation failed: ", alone=True),
            Words("blas_thread_init: pthread_create"),
        ),
        meaning="The job reached a limit on its threads or its address space. Numerical libraries start a thread for "
        "each core, in every rank and every loader worker.",
        steps=(
            "Set `OMP_NUM_THREADS` and `OPENBLAS_NUM_THREADS` to a small number, and use fewer loader workers.",
            "Check `ulimit -u`, `ulimit -v` and the container's `pids.max`, and look for processes that earlier runs "
            "left behind.",
        ),
        documented="https://github.com/OpenMathLib/OpenBLAS/issues/1767",
        example="RuntimeError: can't start new thread",
        event=Raised,
    ),
    KnownFailure(
        "datasets-map-died",
        title="A process of Dataset.map died",
        signs=(Words("subprocesses has abruptly died during map operation"),),
        meaning="One of the `num_proc` processes ended without an exception. Most often it was killed for lack of "
        "host memory.",
        steps=(
            "Lower `num_proc`, `batch_size` and `writer_batch_size`. Let one rank do the mapping while the others "
            "wait, so that they can read its cache.",
            "Run once without `num_proc`, to see whether the function itself crashes.",
        ),
        documented="https://github.com/huggingface/datasets/blob/main/src/datasets/utils/py_utils.py",
        example="RuntimeError: One of the subprocesses has abruptly died during map operation.",
        action="investigate",
    ),
)

TOPIC = Topic("Host memory", ENTRIES)
