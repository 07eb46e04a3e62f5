"""XLA and TPUs, under JAX, torch_xla and Pathways."""

from postmortem.catalogue.entry import KnownFailure, Only, Topic, Words
from postmortem.model.events import LostPeer
from postmortem.model.platforms import Platform
from postmortem.model.reports import FailureTrait

_XLA = "https://github.com/openxla/xla/blob/main"
_JAX = "https://github.com/jax-ml/jax/blob/main/jax/_src"
_JAX_ISSUES = "https://github.com/jax-ml/jax/issues"

_MEMORY = (
    KnownFailure(
        "xla-out-of-memory",
        title="An XLA program does not fit in the device's memory",
        signs=(
            Words("Ran out of memory in memory space hbm"),
            Words("That was not possible. There are"),
            Words("Out of memory while trying to allocate"),
            FailureTrait.XLA_OOM,
        ),
        meaning="The program's arrays and temporaries, with what the device already holds, need more memory than it "
        "has.",
        steps=(
            "Use a smaller batch for each device, recompute activations, or shard the weights and the optimizer's "
            "state. In JAX, donate the old state with `donate_argnums`.",
            "Read the list of the largest allocations, if the message has one. One huge array is usually replicated "
            "where it should be sharded.",
            "If it fails only after many steps, look for arrays that are kept alive, and for shapes that change and so "
            "leave more compiled programs on the device.",
        ),
        documented=f"{_XLA}/docs/errors/error_1000.md",
        example="RESOURCE_EXHAUSTED: Ran out of memory in memory space hbm. Used 20.10G of 15.75G hbm.",
        is_general=True,
    ),
    KnownFailure(
        "tpu-vmem",
        title="A kernel does not fit in the TPU's vector memory",
        signs=(Words("Ran out of memory in memory space vmem"), Words("would exceed memory", "space=vmem")),
        meaning="Vmem is the small scratch memory of a TPU's core, and not its main memory. One operation, usually a "
        "Pallas kernel, needs more of it than it may use.",
        steps=(
            "Give the kernel that the message names smaller blocks.",
            "If the chip has room, raise the kernel's `vmem_limit_bytes`, or `--xla_tpu_scoped_vmem_limit_kib` in "
            "`LIBTPU_INIT_ARGS`.",
            "If the operation is no custom kernel, it is likely a bug in the compiler: try another libtpu.",
        ),
        documented=f"{_XLA}/docs/errors/error_1001.md",
        example="RESOURCE_EXHAUSTED: Ran out of memory in memory space vmem while allocating on stack for %attention.1",
    ),
)

_TPU = (
    KnownFailure(
        "tpu-in-use",
        title="Another process holds the TPU",
        signs=(
            Words("TPU is already in use"),
            Words("Device or resource busy", r"/dev/(?:accel|vfio)"),
            FailureTrait.TPU_IN_USE,
        ),
        meaning="A TPU chip serves one process at a time. The holder is often a notebook, what is left of the last "
        "run, or this job's own parent process.",
        steps=(
            "`sudo lsof -w /dev/accel* /dev/vfio/*` shows the holder. End it if it is left over, and do so on every "
            "host of the slice.",
            "Keep helper processes, such as a loader's workers, off the TPU, for instance with `JAX_PLATFORMS=cpu`.",
            "If nothing holds it, remove a stale `/tmp/libtpu_lockfile`.",
        ),
        documented=f"{_JAX_ISSUES}/10192",
        example="RuntimeError: TPU initialization failed: open(/dev/vfio/2): Device or resource busy",
        action="investigate",
    ),
    KnownFailure(
        "tpu-slice-incomplete",
        title="The hosts of a TPU slice did not all start",
        signs=(Words("Failed to establish SliceBuilder"), Words("Failed to get global TPU topology")),
        meaning="The TPU's runtime starts only once every host of the slice has joined. Usually the program ran on "
        "some hosts only, or failed early on one.",
        steps=(
            "Start the same program on all hosts at once, and read each host's log for an earlier error.",
            Only(Platform.TPU, "With `gcloud compute tpus tpu-vm ssh`, pass `--worker=all`."),
            "If all did start, or there is only one, read `/tmp/tpu_logs`, and check that libtpu fits the framework.",
        ),
        documented="https://github.com/pytorch/xla/issues/7939",
        example="RuntimeError: Unable to initialize backend 'tpu': INTERNAL: Failed to get global TPU topology.",
        action="fix",
    ),
    KnownFailure(
        "tpu-initialisation",
        title="The TPU's runtime did not start",
        signs=(Words("TPU initialization failed"), Words("Unable to initialize backend 'tpu'"), FailureTrait.TPU_INIT),
        meaning="The process could not open the TPU, so no work had begun.",
        steps=(
            "Read the newest files in `/tmp/tpu_logs`, where libtpu gives the reason.",
            "Check that libtpu fits the framework's version and the TPU's type, and that a container can reach "
            "`/dev/accel*` or `/dev/vfio`.",
        ),
        documented=f"{_JAX_ISSUES}/13260",
        example="RuntimeError: UNKNOWN: TPU initialization failed: No such device",
        is_general=True,
        action="investigate",
    ),
    KnownFailure(
        "tpu-core-halted",
        title="A TPU core halted",
        signs=(
            Words("Core halted unexpectedly"),
            Words("Accelerator device halted prematurely"),
            FailureTrait.TPU_HALT,
        ),
        meaning="A core stopped in the middle of a program. A failed check in a kernel does that, as do a bug in the "
        "compiler and bad hardware.",
        steps=(
            "If the message names `BoundsCheck` or a semaphore, check the indices and the copies of your Pallas "
            "kernels.",
            "If it blames `Hardware`, `Network` or `Power`, resume from the last checkpoint, and replace a host on "
            "which it recurs.",
            "Keep every worker's `/tmp/tpu_logs`. If it halts at the same step on another slice, suspect the program "
            "or the compiler.",
        ),
        documented=f"{_XLA}/docs/errors/error_0200.md",
        example="jax.errors.JaxRuntimeError: INTERNAL: Core halted unexpectedly: BoundsCheck 7",
        is_general=True,
        action="investigate",
    ),
    KnownFailure(
        "tpu-launch-id",
        title="The hosts ran different programs",
        signs=(Words("shows up in the launch group"), FailureTrait.LAUNCH_ID),
        meaning="The cores of a slice must all run the same programs in the same order, and one ran another. The "
        "hardware is not at fault.",
        steps=(
            "Look for work on the device that only some hosts do, such as logging, evaluating or saving under a test "
            "of the rank.",
            "Give all hosts the same code, shapes, `XLA_FLAGS` and version of libtpu.",
        ),
        documented=f"{_XLA}/docs/errors/error_0200.md",
        example="Core halted unexpectedly: An unexpected peer shows up in the launch group with a different launch id",
    ),
    KnownFailure(
        "xla-used-before-spawn",
        title="The XLA device was used before the workers started",
        signs=(Words("Runtime is already initialized", "XLA device"),),
        meaning="The parent process has started the runtime, and so holds the devices that its workers need.",
        steps=(
            "Move every use of the device, even asking for it or for the world's size, into the function that you "
            "spawn. Check what runs on import too.",
            "In a notebook, restart the kernel first.",
        ),
        documented="https://github.com/pytorch/xla/blob/master/torch_xla/_internal/pjrt.py",
        example="RuntimeError: Runtime is already initialized. Do not use the XLA device before calling xmp.spawn.",
    ),
)

_JAX_ITSELF = (
    KnownFailure(
        "jax-initialize-too-late",
        title="JAX was used before it joined the job",
        signs=(Words("jax.distributed.initialize() must be called before"),),
        meaning="Some earlier call started JAX's backend for this process alone. Making an array is enough, and so is "
        "`jax.devices()`.",
        steps=(
            "Call `jax.distributed.initialize()` first, and only once, before importing modules that make arrays or "
            "keys as they load.",
        ),
        documented=f"{_JAX}/distributed.py",
        example="RuntimeError: jax.distributed.initialize() must be called before any JAX calls",
    ),
    KnownFailure(
        "jax-no-cluster",
        title="JAX does not know the job's layout",
        signs=(
            Words("coordinator_address should be defined"),
            Words("Number of processes must be defined"),
            Words("process id of the current process must be defined"),
        ),
        meaning="`jax.distributed.initialize` found no scheduler that it knows, and its arguments do not say enough.",
        steps=(
            "Pass `coordinator_address`, `num_processes` and `process_id`. A lone process can leave the call out.",
            Only(Platform.SLURM, "Start the processes with `srun`, from whose variables JAX reads all three."),
        ),
        documented=f"{_JAX}/distributed.py",
        example="ValueError: coordinator_address should be defined.",
    ),
    KnownFailure(
        "jax-coordinator-timeout",
        title="Not all of JAX's processes reached the coordinator",
        signs=(
            Words("CoordinationService/RegisterTask"),
            Words("Barrier timed out", "PjRT_Client_Connect|Wait_for_all_tasks|cluster_register"),
        ),
        meaning="Each process must register with process 0 as the job starts. One never started, came too late, or "
        "could not reach that address.",
        steps=(
            "Check that `num_processes` processes were started, each with its own `process_id`, and that none failed "
            "early.",
            "Check that every host can reach the coordinator's address and port. Unset `HTTP_PROXY` and "
            "`HTTPS_PROXY`, which can divert the connection.",
            "If the hosts start far apart, raise `initialization_timeout` from its five minutes.",
        ),
        documented=f"{_JAX}/distributed.py",
        example="DEADLINE_EXCEEDED: Barrier timed out. Barrier_id: PjRT_Client_Connect",
        action="restart",
    ),
    KnownFailure(
        "jax-task-restarted",
        title="One of JAX's processes joined twice",
        signs=(Words("tried to connect with a different incarnation"),),
        meaning="The coordinator already knew a process by that number. Either it died and was restarted alone, or two "
        "processes have the same `process_id`.",
        steps=(
            "Read the log of that task's first attempt for why it ended, and restart all processes together.",
            "Check that each process has its own `process_id`, and that no coordinator is left from an earlier run.",
        ),
        documented=f"{_JAX}/distributed.py",
        example="ABORTED: /job:jax_worker/replica:0/task:3 unexpectedly tried to connect with a different incarnation.",
        action="restart",
    ),
    KnownFailure(
        "jax-task-died",
        title="JAX ended this process because another had gone",
        signs=(Words("stopped sending heartbeats"), Words("JAX distributed service detected fatal errors")),
        meaning="JAX ends every process once one of them fails or falls silent, so the cause most likely lies with "
        "another.",
        steps=(
            "Read the log of the task that the message names, or else of the first to stop. Run with `python -u`, so "
            "that its last lines are not lost.",
            "If that log ends without an error, look for a preemption, or a kill for lack of host memory.",
        ),
        documented=f"{_JAX}/distributed.py",
        example="UNAVAILABLE: The following tasks are unhealthy (stopped sending heartbeats):",
        is_general=True,
        action="investigate",
    ),
    KnownFailure(
        "jax-non-addressable",
        title="An array lies partly on other hosts",
        signs=(Words("that spans non-addressable"),),
        meaning="A process can read only the shards on its own devices, and this code needs the whole array.",
        steps=(
            "To print or save it, call `multihost_utils.process_allgather` on every process, or read only its "
            "`addressable_shards`.",
            "If a jitted function closes over the array, pass it as an argument.",
        ),
        documented=f"{_JAX}/array.py",
        example="RuntimeError: Fetching value for `jax.Array` that spans non-addressable (non process local) devices",
    ),
    KnownFailure(
        "jax-sharding-indivisible",
        title="An array does not divide among the devices",
        signs=(
            Words("implies that array axis", "is partitioned"),
            Words("should be divisible by", "implies that the (?:global )?size of its dimension"),
            Words("not evenly divisible by the corresponding mesh axis sizes"),
        ),
        meaning="A sharded dimension must be a multiple of the number of devices that it is split over.",
        steps=(
            "If it is the batch, make it a multiple of that number, and drop or pad the last batch of each epoch.",
            "If it is a weight, pad that dimension, change the mesh's shape, or leave the dimension unsharded.",
        ),
        documented=f"{_JAX}/sharding.py",
        example="ValueError: Sharding rows implies that array axis 0 is partitioned 8 times",
    ),
    KnownFailure(
        "pallas-not-compiled",
        title="A Pallas kernel does not compile for this TPU",
        signs=(Words("Mosaic failed to compile TPU kernel"), Words("Pallas TPU lowering currently requires")),
        meaning="The kernel uses a shape, a type or an operation that this TPU or this libtpu does not support.",
        steps=(
            "If the message is about a shape, make the last two dimensions of each block multiples of 8 and 128. If it "
            "is about a type, cast to float32 inside the kernel.",
            "Upgrade JAX and libtpu together. If the kernel is a library's, choose its plain implementation meanwhile.",
        ),
        documented=f"{_XLA}/docs/errors/error_2001.md",
        example="jax.errors.JaxRuntimeError: INTERNAL: Mosaic failed to compile TPU kernel: Unsupported cast",
    ),
    KnownFailure(
        "jax-versions",
        title="JAX's packages do not fit each other",
        signs=(
            Words("but this version of jax requires version"),
            Words("is newer than and incompatible with jax version"),
            Words("Mismatched PJRT plugin PJRT API version"),
            Words("Pallas TPU requires a libtpu version"),
        ),
        meaning="The framework, its compiled half and the device's plugin are released together, and these come from "
        "different releases.",
        steps=(
            "Install them in one command, by the framework's extra for your device, as in `pip install -U "
            '"jax[tpu]"`, and do so on every host.',
            "`pip check` shows whether another package has pinned one of them.",
        ),
        documented=f"{_JAX}/lib/__init__.py",
        example="RuntimeError: jaxlib is version 0.5.1, but this version of jax requires version >= 0.6.0.",
    ),
    KnownFailure(
        "xla-cudnn-version",
        title="XLA cannot start cuDNN",
        signs=(Words("DNN library initialization failed"), Words("Loaded runtime CuDNN library")),
        meaning="Usually the cuDNN that was loaded is older than the one that XLA was built with. A full GPU gives the "
        "same error.",
        steps=(
            "If a line above gives two versions, reinstall the framework with its own CUDA packages in a fresh "
            "environment, and unset `LD_LIBRARY_PATH`. Installing torch afterwards can put an older cuDNN back.",
            "Otherwise leave cuDNN some room, with `XLA_PYTHON_CLIENT_PREALLOCATE=false`.",
        ),
        documented=f"{_JAX_ISSUES}/16901",
        example="jax.errors.JaxRuntimeError: FAILED_PRECONDITION: DNN library initialization failed.",
    ),
)

_PATHWAYS = (
    KnownFailure(
        "pathways-proxy-lost",
        title="The client lost Pathways' proxy",
        signs=(Words("Connection to IFRT proxy server was terminated", "terminated: UNAVAILABLE", alone=True),),
        meaning="The script reaches its devices only through the proxy, which has gone away. The reason is not in the "
        "script's own log.",
        steps=(
            "Read the logs of the proxy, the resource manager and the workers at that time, and see which ended first.",
            Only(
                Platform.KUBERNETES,
                "`kubectl describe pod POD` shows whether one of them was preempted, or killed for its memory.",
            ),
            "Restart the whole workload from the last checkpoint.",
        ),
        documented=f"{_XLA}/xla/python/ifrt_proxy/client/rpc_helper.cc",
        example="JaxRuntimeError: Connection to IFRT proxy server was terminated: UNAVAILABLE: Socket closed",
        event=LostPeer,
        action="restart",
    ),
    KnownFailure(
        "pathways-compiler-lost",
        title="Pathways' compilation service went away",
        signs=(Words("Compilation service has crashed or shut down"),),
        meaning="Under Pathways another process compiles the programs, and it ended during this compile. The script "
        "only reports the loss.",
        steps=(
            "Read the logs of Pathways' servers on the host that the message names. If one was killed for its memory, "
            "give it more.",
            "If the same computation fails each time, make it smaller, for instance by scanning over the layers.",
        ),
        documented="https://github.com/google/tunix/blob/b8eda03bb89d2b93b50ccef4da06d4396f0b6226/canon-zero-tim/"
        "debug_logs/p35_r25_gsm8k_envelope.raw.log",
        example="jax.errors.JaxRuntimeError: ABORTED: Compilation service has crashed or shut down",
        event=LostPeer,
        action="restart",
    ),
)

ENTRIES = (*_MEMORY, *_TPU, *_JAX_ITSELF, *_PATHWAYS)

TOPIC = Topic("XLA, TPUs and JAX", ENTRIES)
