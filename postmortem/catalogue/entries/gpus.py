"""NVIDIA's and AMD's GPUs: their memory, their drivers, their kernels and their faults."""

from postmortem.catalogue.entry import KnownFailure, Only, Topic, Words
from postmortem.model.events import Raised
from postmortem.model.platforms import Platform
from postmortem.model.reports import FailureTrait

_TORCH = "https://github.com/pytorch/pytorch"
_CUDA_FUNCTIONS = f"{_TORCH}/blob/main/c10/cuda/CUDAFunctions.cpp"
_CUDA_ERRORS = "https://docs.nvidia.com/cuda/cuda-runtime-api/group__CUDART__TYPES.html"
_XIDS = "https://docs.nvidia.com/deploy/xid-errors/analyzing-xid-catalog.html"

_IN_KERNEL = r"thread: \[\d+,\d+,\d+\] Assertion `"
_FIND_KERNEL = (
    "Run with `CUDA_LAUNCH_BLOCKING=1` (on AMD GPUs, `AMD_SERIALIZE_KERNEL=3`), so that the traceback ends at the "
    "call that failed."
)
_OTHER_HOST = "Leave this host out, and resume from the last checkpoint."
_BUG_REPORT = Only(Platform.CUDA, "Run `nvidia-bug-report.sh` there before any reset, and give it to the host's owner.")
_SUSPECT_GPU = Only(
    Platform.CUDA, "If it keeps to one GPU whatever the data, suspect that GPU, and look for Xid lines in `dmesg`."
)

_MEMORY = (
    KnownFailure(
        "gpu-out-of-memory",
        title="The GPU's memory ran out",
        signs=(
            Words("CUDA out of memory"),
            Words("HIP out of memory"),
            Words("CUDA_ERROR_OUT_OF_MEMORY"),
            Words("CUBLAS_STATUS_ALLOC_FAILED"),
            Words("CUDNN_STATUS_ALLOC_FAILED"),
        ),
        meaning="The weights, the optimizer's state and one batch's activations did not fit on the GPU together.",
        steps=(
            "Use a smaller batch with gradient accumulation, activation checkpointing, bfloat16, or a sharded "
            "optimizer.",
            "If only some ranks run out, look there for longer inputs, another job, or every rank putting something "
            "on device 0, as `torch.load` can without `map_location`.",
            Only(
                Platform.CUDA,
                "If much memory is reserved but unallocated, set `PYTORCH_CUDA_ALLOC_CONF=expandable_segments:True`.",
            ),
        ),
        documented=f"{_TORCH}/blob/main/c10/cuda/CUDACachingAllocator.cpp",
        example="torch.OutOfMemoryError: CUDA out of memory. Tried to allocate 3.50 GiB.",
        is_general=True,
    ),
    KnownFailure(
        "gpu-already-full",
        title="The GPU had no room even for the runtime",
        signs=(Words("CUDA error: out of memory"), Words("HIP error: out of memory")),
        meaning="The GPU's runtime failed here, and not torch's allocator. At the start of a job, that most often "
        "means that another process has filled the GPU.",
        steps=(
            "See what else holds the GPU. End what is left of an earlier run, or choose free GPUs with "
            "`CUDA_VISIBLE_DEVICES`.",
            "Call `torch.cuda.set_device(local_rank)` before any other use of a GPU, or each rank also takes memory "
            "on device 0.",
            "If it comes in the middle of training, the job itself has filled the GPU: use a smaller batch.",
        ),
        documented=f"{_TORCH}/issues/3477",
        example="RuntimeError: CUDA error: out of memory",
        action="restart-elsewhere",
    ),
    KnownFailure(
        "garbage-size",
        title="An allocation of an absurd size",
        signs=(Words("Tried to allocate more than 1EB"), FailureTrait.GARBAGE_SIZE),
        meaning="No model needs that much. The size is most likely garbage, read from a collective that went wrong.",
        steps=(
            "Check that all ranks make the same collective calls in the same order, above all around "
            "`all_gather_object` and `broadcast_object_list`. `TORCH_DISTRIBUTED_DEBUG=DETAIL` compares them.",
            "Look for an earlier error or timeout on another rank. A smaller batch will not help.",
        ),
        documented=f"{_TORCH}/issues/145965",
        example="torch.OutOfMemoryError: CUDA out of memory. Tried to allocate more than 1EB memory.",
    ),
)

_SETUP = (
    KnownFailure(
        "gpu-busy",
        title="The GPU admits no further process",
        signs=(Words("busy or unavailable", "CUDA-capable device"), Words("CUDA_ERROR_DEVICE_UNAVAILABLE")),
        meaning="Most often the GPU is set to serve one process at a time, and another process already has it.",
        steps=(
            "Give each rank a GPU of its own: call `torch.cuda.set_device(local_rank)` before any other use of one.",
            Only(
                Platform.CUDA,
                "`nvidia-smi` shows the GPU's compute mode and the processes that hold it. End any that is left over "
                "from an earlier run.",
            ),
        ),
        documented=_CUDA_ERRORS,
        example="RuntimeError: CUDA error: CUDA-capable device(s) is/are busy or unavailable",
        action="restart-elsewhere",
    ),
    KnownFailure(
        "invalid-device-ordinal",
        title="A GPU was asked for that the process cannot see",
        signs=(Words("invalid device ordinal"),),
        meaning="The device's number is too high. A process numbers the GPUs that it can see from 0, whatever their "
        "numbers on the host.",
        steps=(
            "Start no more ranks on a host than `torch.cuda.device_count()` gives there, and check "
            "`CUDA_VISIBLE_DEVICES`.",
            "Choose the device by the local rank, and not by the global one.",
            Only(Platform.SLURM, "With `--gpus-per-task=1` each task sees one GPU, which is always device 0."),
        ),
        documented=_CUDA_ERRORS,
        example="RuntimeError: CUDA error: invalid device ordinal",
    ),
    KnownFailure(
        "no-gpu",
        title="The process sees no GPU",
        signs=(
            Words("No CUDA GPUs are available"),
            Words("No HIP GPUs are available"),
            Words("Found no NVIDIA driver"),
            Words("no CUDA-capable device is detected"),
            Words("only supported with GPUs, no GPUs found"),
        ),
        meaning="The job or its container was given no GPU, the GPUs are hidden from it, or the host has no driver.",
        steps=(
            "Check that `CUDA_VISIBLE_DEVICES` is unset, or names GPUs that exist. An empty value hides them all.",
            Only(
                Platform.CUDA,
                "Run `nvidia-smi` where the job runs. If it fails only in the container, start that with `--gpus all` "
                "(Docker) or `--nv` (Apptainer).",
            ),
            Only(Platform.SLURM, "Ask for GPUs with `--gpus-per-node`, and do not run on the login node."),
        ),
        documented=_CUDA_FUNCTIONS,
        example="RuntimeError: No CUDA GPUs are available",
    ),
    KnownFailure(
        "gpu-driver-too-old",
        title="The driver is older than the program's CUDA",
        signs=(
            Words("NVIDIA driver on your system is too old"),
            Words("CUDA driver version is insufficient"),
            Words("PTX was compiled with an unsupported toolchain"),
        ),
        meaning="The framework, or an extension, was built with a newer CUDA than this host's driver supports.",
        steps=(
            "Install builds for an older CUDA, or have the driver upgraded. Another CUDA toolkit does not change the "
            "driver.",
            Only(
                Platform.CUDA,
                "Compare `torch.version.cuda` with the CUDA version that `nvidia-smi` prints. If that command fails, "
                "the job sees no driver at all.",
            ),
        ),
        documented=_CUDA_FUNCTIONS,
        example="RuntimeError: The NVIDIA driver on your system is too old (found version 11060).",
    ),
    KnownFailure(
        "gpu-driver-mismatch",
        title="The driver's library does not fit its kernel module",
        signs=(
            Words("unsupported display driver / cuda driver combination"),
            Words("forward compatibility was attempted on non supported HW"),
            Words("Driver/library version mismatch"),
        ),
        meaning="The driver's library and its kernel module are of different versions. Either the driver was upgraded "
        "without a reboot, or a container brings its own copy of the library.",
        steps=(
            "If the host's driver was upgraded lately, have the host rebooted.",
            "In a container, take CUDA's `compat` folder off `LD_LIBRARY_PATH` and the loader's path, or use an image "
            "whose CUDA is no newer than the host's driver supports.",
        ),
        documented=_CUDA_ERRORS,
        example="RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 803: system has unsupported display "
        "driver / cuda driver combination",
        action="restart-elsewhere",
    ),
    KnownFailure(
        "gpu-fabric-manager",
        title="The host's Fabric Manager is not ready",
        signs=(Words("system not yet initialized"), Words("CUDA_ERROR_SYSTEM_NOT_READY")),
        meaning="On a host whose GPUs are joined by NVSwitch, CUDA cannot start until the Fabric Manager service has "
        "set up the switches.",
        steps=(
            "Have the host's `nvidia-fabricmanager` service started. Its version must be that of the driver.",
            "If the host is not yours, leave it out and report it. No change to the job will help.",
        ),
        documented=f"{_TORCH}/issues/35710",
        example="RuntimeError: Unexpected error from cudaGetDeviceCount(). Error 802: system not yet initialized",
        action="restart-elsewhere",
    ),
    KnownFailure(
        "no-kernel-image",
        title="A package was not built for this GPU",
        signs=(Words("no kernel image is available"), Words("CUDA_ERROR_NO_BINARY_FOR_GPU")),
        meaning="The framework, or an extension, holds no code for this generation of GPU.",
        steps=(
            "Compare `torch.cuda.get_device_capability()` with `torch.cuda.get_arch_list()`. A new GPU needs a build "
            "for a newer CUDA, and an old GPU may need an older release.",
            "If torch itself fits, rebuild the extension in the traceback with this GPU in `TORCH_CUDA_ARCH_LIST`.",
        ),
        documented=_CUDA_ERRORS,
        example="RuntimeError: CUDA error: no kernel image is available for execution on the device",
    ),
)

_KERNELS = (
    KnownFailure(
        "gpu-embedding-index",
        title="An index lies outside an embedding table",
        signs=(
            Words("srcIndex < srcSelectDimSize", _IN_KERNEL, alone=True),
            Words("vectorized gather kernel index out of bounds", _IN_KERNEL, alone=True),
        ),
        meaning="A lookup asked for a row that its table lacks: most often a token id beyond the vocabulary, or "
        "a position beyond the model's longest sequence.",
        steps=(
            "Compare the batch's smallest and largest ids with the embedding's size. If the tokenizer has gained "
            "tokens, such as one for padding, resize the embeddings.",
            "Cut the inputs to the model's longest sequence.",
            "Run that batch on the CPU, where the same mistake raises an error at the right line.",
        ),
        documented="https://github.com/huggingface/transformers/issues/28104",
        example="Indexing.cu:900: indexSelectLargeIndex: block: [4,0,0], thread: [9,0,0] Assertion `srcIndex < "
        "srcSelectDimSize` failed.",
        event=Raised,
    ),
    KnownFailure(
        "gpu-class-label",
        title="A label lies outside the classes",
        signs=(Words("< n_classes` failed", _IN_KERNEL, alone=True),),
        meaning="The loss was given a label that is negative, or not below the number of the model's outputs.",
        steps=(
            "Print the smallest and the largest label. Labels count from 0, and the last layer needs an output for "
            "each.",
            "Mark padding with the loss's `ignore_index`, which is -100 unless you set another.",
        ),
        documented=f"{_TORCH}/blob/main/aten/src/ATen/native/cuda/Loss.cu",
        example="Loss.cu:200: nll_loss_forward_reduce_cuda_kernel_2d: block: [0,0,0], thread: [3,0,0] Assertion "
        "`t >= 0 && t < n_classes` failed.",
        event=Raised,
    ),
    KnownFailure(
        "gpu-kernel-assertion",
        title="A kernel's assertion failed",
        signs=(
            Words("] Assertion `", rf"{_IN_KERNEL}.{{1,400}}` failed", alone=True),
            Words("device-side assert triggered"),
            FailureTrait.CUDA_ASSERT,
        ),
        meaning="A kernel refused its input, most often an index or a label that is out of range. The traceback may "
        "point at a later call.",
        steps=(
            "The kernel's own line, which ends in `failed.`, gives the condition. Check the batch against it.",
            "Run with `CUDA_LAUNCH_BLOCKING=1`, or on the CPU, to see the line at fault.",
        ),
        documented=_CUDA_ERRORS,
        example="Loss.cu:90: operator(): block: [0,0,0], thread: [5,0,0] Assertion `input_val >= zero && input_val <= "
        "one` failed.",
        event=Raised,
        is_general=True,
    ),
    KnownFailure(
        "gpu-illegal-access",
        title="A kernel touched memory that is not its own",
        signs=(
            Words("illegal memory access was"),
            Words("CUDA_ERROR_ILLEGAL_ADDRESS"),
            Words("error: misaligned address"),
        ),
        meaning="A kernel used a bad address. The error shows at some later call, so the traceback, even one in NCCL, "
        "may not be the place.",
        steps=(
            _FIND_KERNEL,
            "If that is a fused or custom kernel, try the plain operation. Check its indices, that its tensors are on "
            "the current device, and that none has over 2**31 elements.",
            _SUSPECT_GPU,
        ),
        documented=_CUDA_ERRORS,
        example="RuntimeError: CUDA error: an illegal memory access was encountered",
    ),
    KnownFailure(
        "cublas-failed",
        title="A cuBLAS call failed",
        signs=(Words("CUBLAS_STATUS_", r"CUBLAS_STATUS_(?:NOT_INITIALIZED|EXECUTION_FAILED|INTERNAL_ERROR)"),),
        meaning="The library for matrix products is seldom at fault itself. Usually the GPU's memory is full, or an "
        "earlier kernel has failed.",
        steps=(
            "Look above for a kernel's failed assertion. Run with `CUDA_LAUNCH_BLOCKING=1`, or on the CPU, for a "
            "clearer error.",
            "Try a smaller batch, and see that no other process or framework has taken the GPU's memory.",
            "Unset `LD_LIBRARY_PATH`, in case it puts another CUDA's libraries before the framework's own.",
        ),
        documented="https://github.com/jax-ml/jax/issues/7118",
        example="RuntimeError: CUDA error: CUBLAS_STATUS_NOT_INITIALIZED when calling `cublasCreate(handle)`",
        is_general=True,
    ),
    KnownFailure(
        "cudnn-failed",
        title="A cuDNN call failed",
        signs=(
            Words("CUDNN_STATUS_", r"CUDNN_STATUS_(?:NOT_INITIALIZED|EXECUTION_FAILED|INTERNAL_ERROR)"),
            Words("Unable to find a valid cuDNN algorithm"),
            Words("was unable to find an engine to execute this computation"),
        ),
        meaning="Usually the GPU had no memory left for cuDNN's workspace, or the wrong copy of cuDNN was loaded.",
        steps=(
            "Try a smaller batch, and see that no other process has taken the GPU's memory.",
            "Unset `LD_LIBRARY_PATH`, in case it puts another cuDNN before the framework's own.",
            "Run with `CUDA_LAUNCH_BLOCKING=1` and `torch.backends.cudnn.enabled = False`, which may show an earlier "
            "error.",
        ),
        documented="https://github.com/jax-ml/jax/issues/7118",
        example="RuntimeError: cuDNN error: CUDNN_STATUS_NOT_INITIALIZED",
        is_general=True,
    ),
    KnownFailure(
        "gpu-error",
        title="The GPU's runtime reported an error",
        signs=(Words("CUDA error: "), Words("HIP error: "), FailureTrait.CUDA_ERROR),
        meaning="Kernels run after the calls that launch them have returned, so the fault may lie before the line that "
        "reports it.",
        steps=(_FIND_KERNEL, _SUSPECT_GPU),
        documented=_CUDA_ERRORS,
        example="RuntimeError: CUDA error: unspecified launch failure",
        is_general=True,
        action="investigate",
    ),
)

_HARDWARE = (
    KnownFailure(
        "gpu-ecc",
        title="The GPU's memory is faulty",
        signs=(
            Words("uncorrectable ECC error"),
            Words("CUDA_ERROR_ECC_UNCORRECTABLE"),
            Words("NVRM: Xid", r"\): (?:48|64|94|95|140|171|172)\b"),
        ),
        meaning="The GPU's memory had an error that it could not correct. The hardware is at fault, not the code.",
        steps=(
            _OTHER_HOST,
            _BUG_REPORT,
            Only(
                Platform.CUDA,
                "`nvidia-smi -q -d ECC,ROW_REMAPPER` shows the errors. A reset lets the GPU set the bad memory aside; "
                "if they come back, it must be replaced.",
            ),
        ),
        documented=_XIDS,
        example="RuntimeError: CUDA error: uncorrectable ECC error encountered",
    ),
    KnownFailure(
        "gpu-nvlink",
        title="A link between GPUs failed",
        signs=(
            Words("uncorrectable NVLink error"),
            Words("CUDA_ERROR_NVLINK_UNCORRECTABLE"),
            Words("NVRM: Xid", r"\): (?:74\b|(?:14[4-9]|150)\b.*\bFatal)"),
            Words("SXid (PCI", ", Fatal"),
        ),
        meaning="An NVLink, or the switch behind it, failed. The GPU that reports it may only be at the other end of "
        "the bad link.",
        steps=(
            _OTHER_HOST,
            _BUG_REPORT,
            Only(Platform.CUDA, "`nvidia-smi nvlink --status` shows which links are down."),
        ),
        documented=_XIDS,
        example="RuntimeError: CUDA error: uncorrectable NVLink error detected during the execution",
    ),
    KnownFailure(
        "gpu-off-the-bus",
        title="The host has lost a GPU",
        signs=(
            Words("has fallen off the bus"),
            Words("NVRM: Xid", r"\): 79\b"),
            Words("GPU is lost"),
            Words("Unable to determine the device handle for GPU"),
        ),
        meaning="The driver can no longer reach the GPU. The usual causes are its power, its heat and its PCIe link.",
        steps=(
            _OTHER_HOST,
            _BUG_REPORT,
            "The host needs a reboot. If it happens again, have the GPU's power supply, cooling and seating checked.",
        ),
        documented=_XIDS,
        example="NVRM: Xid (PCI:0000:1a:00): 79, pid=4100, GPU has fallen off the bus.",
    ),
    KnownFailure(
        "gpu-xid",
        title="The driver recorded a fault of the GPU",
        signs=(FailureTrait.XID,),
        meaning="The driver has recorded a fault of the GPU or of its firmware. The number after `Xid` says which.",
        steps=(
            _OTHER_HOST,
            _BUG_REPORT,
            "NVIDIA's catalogue of Xids says whether that number needs a reset or a repair.",
        ),
        documented=_XIDS,
        is_general=True,
    ),
)

_ROCM = (
    KnownFailure(
        "rocm-memory-access-fault",
        title="A kernel on an AMD GPU used a bad address",
        signs=(Words("Memory access fault by GPU"),),
        meaning="This is the GPU's form of a segfault, and ROCm aborts the process for it. It is usually a bug in a "
        "kernel, or an index that is out of range.",
        steps=(
            "Run with `AMD_SERIALIZE_KERNEL=3` and `PYTHONFAULTHANDLER=1`, so that the stack at the abort shows the "
            "call at fault.",
            "Check that call's indices. If it is a fused or custom kernel, try the plain operation, or a newer ROCm.",
            "If it keeps to one GPU whatever the data, leave that host out, and read the `amdgpu` lines in `dmesg`.",
        ),
        documented="https://github.com/ROCm/hip/issues/2097",
        example="Memory access fault by GPU node-5 (Agent handle: 0x1000) on address 0x2000. Reason: Unknown.",
        action="fix",
    ),
    KnownFailure(
        "rocm-gpu-hang",
        title="An AMD GPU stopped answering",
        signs=(Words("HW Exception by GPU", "GPU Hang"), Words("GPU reset begin", "amdgpu")),
        meaning="The driver gave up on the GPU and reset it. A kernel that never ends, the driver and the hardware can "
        "each cause that.",
        steps=(
            "Keep the `amdgpu` lines of `dmesg`, and resume on another host. If that cures it, report this one.",
            "If it comes back on other hosts, find the kernel with `AMD_SERIALIZE_KERNEL=3`, and try a newer ROCm and "
            "driver.",
        ),
        documented="https://github.com/ROCm/legacy-rocm-build/issues/4021",
        example="HW Exception by GPU node-5 (Agent handle: 0x1000) reason :GPU Hang",
        action="investigate",
    ),
    KnownFailure(
        "miopen-database",
        title="MIOpen failed, most often over its cache",
        signs=(Words("miopenStatusInternalError"), Words("MIOpen Error", "SQLite|sqlite_db")),
        meaning="MIOpen keeps its kernels in SQLite files under the home folder. It most often fails because those "
        "are read-only, or shared between hosts.",
        steps=(
            "Point `MIOPEN_USER_DB_PATH` and `MIOPEN_CUSTOM_CACHE_DIR` at a new folder on each host's own disk, and "
            "create it before the job starts.",
            "If that does not help, the line above that starts with `MIOpen Error` has the reason.",
        ),
        documented="https://github.com/ROCm/MIOpen/issues/2214",
        example="RuntimeError: miopenStatusInternalError",
    ),
)

ENTRIES = (*_MEMORY, *_SETUP, *_KERNELS, *_HARDWARE, *_ROCM)

TOPIC = Topic("GPUs: CUDA and ROCm", ENTRIES)
