"""NCCL, the networks under it, and torch's watchdog over it."""

from postmortem.catalogue.entry import Circumstance, KnownFailure, Only, Topic, Words
from postmortem.model.events import DeviceOom
from postmortem.model.faults import FaultKind
from postmortem.model.platforms import Platform
from postmortem.model.reports import FailureTrait

_NCCL = "https://github.com/NVIDIA/nccl/blob/master"
_GPU_GUIDE = f"{_NCCL}/docs/userguide/source/troubleshooting/gpu_troubleshooting.rst"
_NETWORK_GUIDE = f"{_NCCL}/docs/userguide/source/troubleshooting/networking_troubleshooting.rst"
_TORCH = "https://github.com/pytorch/pytorch/blob/main"

_INTERFACE = (
    "Set `NCCL_SOCKET_IFNAME` on every host to an interface by which the hosts reach each other. `ip -br addr` lists "
    "them, and `NCCL_DEBUG=INFO` shows NCCL's own choice."
)

ENTRIES = (
    KnownFailure(
        "nccl-duplicate-gpu",
        title="Two ranks use the same GPU",
        signs=(
            Words("Duplicate GPU detected"),
            Words("Multiple Ranks are using the same GPU"),
            FailureTrait.DUPLICATE_GPU,
        ),
        meaning="NCCL needs a GPU for each rank. Either the ranks all stayed on device 0, or there are more ranks than "
        "GPUs.",
        steps=(
            "Call `torch.cuda.set_device(local_rank)` before the first collective, and put tensors on that device.",
            "Start no more ranks on a host than it has GPUs, and check `CUDA_VISIBLE_DEVICES`.",
        ),
        documented=f"{_NCCL}/src/init.cc",
        example="Duplicate GPU detected : rank 2 and rank 0 both on CUDA device 1a000",
        action="fix",
    ),
    KnownFailure(
        "nccl-first-collective-one-host",
        title="The first collective hangs on one host",
        signs=(Circumstance.FIRST_COLLECTIVE_ON_ONE_HOST,),
        meaning="No collective has ever finished, though all ranks share a host. Often direct copies between its GPUs "
        "are offered but do not work.",
        steps=(
            "Run with `NCCL_P2P_DISABLE=1`. If the job then runs, those copies are the cause, and the setting serves "
            "as a slower way round.",
            "For a lasting cure, have PCI Access Control Services (ACS) or the IOMMU turned off on a bare-metal host. "
            "`SrcValid+` in `sudo lspci -vvv` suggests that ACS is on.",
            "If it still hangs, check that each rank chooses its own GPU before the first collective.",
        ),
        documented=_GPU_GUIDE,
    ),
    KnownFailure(
        "nccl-first-collective",
        title="The first collective hangs between hosts",
        signs=(Circumstance.FIRST_COLLECTIVE,),
        meaning="No collective has ever finished. The ranks found each other, but NCCL makes connections of its own, "
        "and may have chosen a network that does not join the hosts.",
        steps=(
            _INTERFACE,
            "Let the hosts reach each other on all TCP ports, and not only on `MASTER_PORT`.",
            "Try `NCCL_IB_DISABLE=1`. If the job then runs, check the InfiniBand or RoCE network with `ibstat` and "
            "`ib_write_bw`.",
        ),
        documented=_NETWORK_GUIDE,
    ),
    KnownFailure(
        "long-work-on-one-rank",
        title="One rank's work outlasts the others' timeout",
        signs=(FaultKind.BUSY_PAST_TIMEOUT,),
        meaning="The other ranks wait in a collective while one works alone, and they wait only as long as the "
        "group's timeout allows.",
        steps=(
            "Do that work before the job starts, as with preparing a data set, or share it among the ranks, as with "
            "evaluation.",
            "Or allow for it: pass `timeout=timedelta(hours=2)` to `init_process_group`. NCCL's default is 10 minutes.",
        ),
        documented=f"{_TORCH}/torch/distributed/distributed_c10d.py",
        action="fix",
    ),
    KnownFailure(
        "nccl-no-interface",
        title="NCCL finds no network interface",
        signs=(Words("Bootstrap : no socket interface found"), Words("NET/Socket : no interface found")),
        meaning="Most often `NCCL_SOCKET_IFNAME` names an interface that this host or container lacks.",
        steps=(
            "Compare `NCCL_SOCKET_IFNAME` with what `ip -br addr` lists where the job runs. Correct it, or unset it.",
            "NCCL also reads it from `/etc/nccl.conf` and `~/.nccl.conf`, so look there too.",
        ),
        documented=f"{_NCCL}/src/bootstrap.cc",
        example="bootstrap.cc:40 NCCL WARN Bootstrap : no socket interface found",
        action="fix",
    ),
    KnownFailure(
        "nccl-bootstrap",
        title="NCCL's ranks cannot connect to each other",
        signs=(
            Circumstance.IN_NCCL_BOOTSTRAP,
            Words("socketStartConnect", r"exceeded|[Cc]onnect to .* failed"),
            Words("socketPollConnect", r"exceeded|[Cc]onnect to .* (?:failed|returned)"),
            Words("ncclOsSocket", r"Connect:? (?:connect )?to .* (?:failed|exceeded)"),
        ),
        meaning="NCCL's ranks first meet over TCP, on addresses and ports that it picks itself. An address is out of "
        "reach, or the rank behind it has gone.",
        steps=(
            _INTERFACE,
            "Let the hosts reach each other on all TCP ports, and not only on `MASTER_PORT`.",
            "If the connection was refused, look for an earlier error in the log of the rank at that address.",
        ),
        documented=_NETWORK_GUIDE,
        example="NCCL WARN socketStartConnect: Connect to 192.0.2.7<40001> failed : Software caused connection abort",
    ),
    KnownFailure(
        "nccl-ib-completion",
        title="An InfiniBand or RoCE transfer failed",
        signs=(
            Words("Got completion from peer", "NET/IB"),
            Words("Got completion with error", "NET/IB"),
            Words("Got CQE with error", "NET/IB"),
        ),
        meaning="The network card gave up on a transfer. Status 12, the usual one, means that the peer did not answer: "
        "it has died, or the path to it is broken.",
        steps=(
            "Read the log of the peer that the message names. If that rank failed first, this is only its echo.",
            "If it comes at the start, test the two hosts with `ibstat` and `ib_write_bw`. On RoCE, NCCL before 2.21 "
            "needs the right `NCCL_IB_GID_INDEX`, and later ones need it unset.",
            "If it comes in the middle of a run, have the links' error counters checked. On a large or busy network, "
            "try `NCCL_IB_TIMEOUT=22`.",
        ),
        documented="https://github.com/NVIDIA/nccl/issues/426",
        example="NCCL WARN NET/IB : Got completion from peer 192.0.2.7<40001> with error 12, opcode 0, len 0",
        action="restart",
    ),
    KnownFailure(
        "nccl-memlock",
        title="NCCL cannot pin memory for the network card",
        signs=(Words("Call to ibv_", r"ibv_(?:reg_mr|create_qp|create_cq)\w* failed(?! with error (?!Cannot alloc))"),),
        meaning="InfiniBand needs memory that is locked in place, and the job's limit on that is most likely too low.",
        steps=(
            "Print `ulimit -l` inside the job: it should be `unlimited`. Raise `memlock` in "
            "`/etc/security/limits.conf`, or pass `--ulimit memlock=-1` to Docker.",
            Only(
                Platform.SLURM,
                "Slurm can pass the login shell's limit on to the job, so raise it before you submit, or use `srun "
                "--propagate=NONE`.",
            ),
        ),
        documented=_NETWORK_GUIDE,
        example="NCCL WARN Call to ibv_reg_mr failed with error Cannot allocate memory",
        action="fix",
    ),
    KnownFailure(
        "nccl-ofi",
        title="NCCL's libfabric plugin failed",
        signs=(
            Words("NET/OFI", r"completed with error|Unable to register memory"),
            Words("NET/OFI", r"aws-ofi-nccl initialization failed|Unable to find a protocol that worked"),
        ),
        meaning="The plugin that carries NCCL over EFA or Slingshot failed. In the middle of a run, a peer that has "
        "died gives such an error too.",
        steps=(
            "Look for an earlier error on another host.",
            "Run `fi_info` where the job runs, to see that libfabric finds the network, and run again with "
            "`NCCL_DEBUG=INFO` and `FI_LOG_LEVEL=warn`.",
            "Check that the plugin fits the versions of NCCL and libfabric, and that `ulimit -l` is `unlimited`.",
        ),
        documented="https://github.com/aws/aws-ofi-nccl/blob/master/src/nccl_ofi_net.cpp",
        example="NCCL WARN NET/OFI Request 0x1000 completed with error. RC: 5.",
    ),
    KnownFailure(
        "nccl-nvls",
        title="NVLink SHARP cannot be set up",
        signs=(
            Words("Failed to bind NVLink SHARP (NVLS)"),
            Words("transport/nvls.cc", "NCCL WARN Cuda failure(?!.*out of mem)"),
        ),
        meaning="NCCL could not set up reductions inside the NVSwitch. That is usually a fault of the switches or of "
        "their Fabric Manager.",
        steps=(
            "Set `NCCL_NVLS_ENABLE=0`, which does without them at some cost in speed.",
            "Have the host's `nvidia-fabricmanager` service and its switches checked.",
        ),
        documented=f"{_NCCL}/src/transport/nvls.cc",
        example="Failed to bind NVLink SHARP (NVLS) Multicast memory of size 4096 : CUDA error 1 'invalid argument'.",
        action="fix",
    ),
    KnownFailure(
        "nccl-peer-access",
        title="Two GPUs cannot reach each other's memory",
        signs=(Words("peer access is not supported between"), Words("failed to peer with device", "^(?!.*out of mem)")),
        meaning="A direct path between two GPUs was tried, which these cards, their driver or this host do not allow.",
        steps=(
            "Set `NCCL_P2P_DISABLE=1`, so that NCCL goes through the host's memory.",
            Only(Platform.CUDA, "`nvidia-smi topo -p2p p` shows which pairs of GPUs have such a path over PCIe."),
        ),
        documented=_GPU_GUIDE,
        example="NCCL WARN Cuda failure 217 'peer access is not supported between these two devices'",
        action="fix",
    ),
    KnownFailure(
        "nccl-out-of-memory",
        title="NCCL has no room on the GPU",
        signs=(
            Words("Cuda failure", "'out of memory'"),
            Words("Failed to CUDA calloc"),
            Words("Failed to CUDA malloc"),
        ),
        meaning="NCCL takes its buffers from outside torch's cache, often at a group's first collective, and by then "
        "the GPU was full.",
        steps=(
            "Leave some of the GPU's memory free: use a smaller batch, or call `torch.cuda.empty_cache()` before that "
            "collective.",
            "Check that no other process holds the GPU, and that the ranks do not all use device 0.",
        ),
        documented=f"{_NCCL}/src/include/alloc.h",
        example="NCCL WARN Cuda failure 2 'out of memory'",
        event=DeviceOom,
    ),
    KnownFailure(
        "nccl-watchdog-stuck",
        title="The watchdog itself is stuck",
        signs=(Words("watchdog got stuck for"), Words("Heartbeat monitor timed out")),
        meaning="The thread that watches collectives was blocked, usually in a call to the GPU's runtime or by a "
        "thread that holds the GIL. This rank may only be waiting for another.",
        steps=(
            "Start the next run with `postmortem run -- COMMAND`, which keeps every rank's stacks, and see which rank "
            "is not in the collective.",
            "If the job was only in a long, healthy call, raise `TORCH_NCCL_HEARTBEAT_TIMEOUT_SEC`.",
        ),
        documented=f"{_TORCH}/torch/csrc/distributed/c10d/ProcessGroupNCCL.cpp",
        example="[Rank 3] ProcessGroupNCCL's watchdog got stuck for 480 seconds without making progress",
        action="restart",
    ),
    KnownFailure(
        "nccl-error",
        title="NCCL reported an error",
        signs=(Words("NCCL error"), Words("NCCL Error"), FailureTrait.NCCL_ERROR),
        meaning="This names only the class of the error. NCCL gives the reason in a warning of its own, perhaps on "
        "another rank.",
        steps=(
            "Read what follows `Last error:`, if anything does.",
            "Run with `NCCL_DEBUG=WARN`, and give every host's log: the first `NCCL WARN` line has the real error.",
        ),
        documented=f"{_NCCL}/src/init.cc",
        example="torch.distributed.DistBackendError: NCCL error in: NCCLUtils.cpp:90, unhandled system error",
        is_general=True,
        action="investigate",
    ),
)

TOPIC = Topic("NCCL", ENTRIES)
