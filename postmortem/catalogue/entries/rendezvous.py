"""Starting a job: torchrun, the store, and the variables that they need."""

from postmortem.catalogue.entry import KnownFailure, Only, Topic, Words
from postmortem.model.events import Raised
from postmortem.model.platforms import Platform

_TORCH = "https://github.com/pytorch/pytorch/blob/main"

ENTRIES = (
    KnownFailure(
        "port-in-use",
        title="The rendezvous port is taken",
        signs=(Words("EADDRINUSE"), Words("Address already in use")),
        meaning="Another job on that host, or what is left of the last one, already listens on the port.",
        steps=(
            "`ss -ltnp` shows which process holds the port. End it if it is left over from an earlier run.",
            "Otherwise choose another port, with `--master-port` or `MASTER_PORT`. On one host, `torchrun "
            "--standalone` picks a free one.",
            Only(Platform.SLURM, "Where jobs share hosts, derive the port from `SLURM_JOB_ID`."),
        ),
        documented=f"{_TORCH}/torch/distributed/run.py",
        example="torch.distributed.DistNetworkError: The server socket has failed to listen on any local network "
        "address. port: 29500, useIpv6: false, code: -98, name: EADDRINUSE, message: address already in use",
        action="restart",
    ),
    KnownFailure(
        "launcher-variables-missing",
        title="The launcher's variables are not set",
        signs=(
            Words("expected, but not set", r"variable (?:RANK|WORLD_SIZE|MASTER_ADDR|MASTER_PORT) "),
            Words("KeyError: '", r"KeyError: '(?:(?:LOCAL_)?(?:RANK|WORLD_SIZE)|MASTER_ADDR|MASTER_PORT)'"),
        ),
        meaning="The script expects a launcher to tell it its place in the job, and it was started without one that "
        "does.",
        steps=(
            "Start it with `torchrun --nproc-per-node=N SCRIPT` instead of `python SCRIPT`.",
            "With a launcher of your own, set `RANK`, `LOCAL_RANK`, `WORLD_SIZE`, `MASTER_ADDR` and `MASTER_PORT` for "
            "each process.",
            Only(
                Platform.SLURM,
                "srun sets none of them. Run torchrun under srun, or take the first three from `SLURM_PROCID`, "
                "`SLURM_LOCALID` and `SLURM_NTASKS` inside each task.",
            ),
        ),
        documented=f"{_TORCH}/torch/distributed/rendezvous.py",
        example="ValueError: Error initializing torch.distributed using env:// rendezvous: environment variable RANK "
        "expected, but not set",
        action="fix",
    ),
    KnownFailure(
        "process-group-missing",
        title="There is no process group",
        signs=(Words("Default process group has not been initialized"),),
        meaning="Distributed code ran before `init_process_group`, after `destroy_process_group`, or in a process "
        "that never joined the job.",
        steps=(
            "Start the script with torchrun, and call `init_process_group` before making a `DistributedSampler`, DDP "
            "or FSDP. Call `destroy_process_group` last of all.",
            "If the script is meant to run alone too, guard its distributed calls with `dist.is_initialized()`, and "
            "use `BatchNorm` in place of `SyncBatchNorm` there.",
        ),
        documented=f"{_TORCH}/torch/distributed/distributed_c10d.py",
        example="ValueError: Default process group has not been initialized, please make sure to call "
        "init_process_group.",
    ),
    KnownFailure(
        "process-group-twice",
        title="The process group was set up twice",
        signs=(Words("initialize the default process group twice"),),
        meaning="A process can have one default group, and the script or a framework had already made it.",
        steps=(
            "Remove your own `init_process_group` if a framework makes the group, or call it only `if not "
            "dist.is_initialized()`.",
            "To get a further group, call `dist.new_group`.",
        ),
        documented=f"{_TORCH}/torch/distributed/distributed_c10d.py",
        example="ValueError: trying to initialize the default process group twice!",
    ),
    KnownFailure(
        "store-unreachable",
        title="The job's store could not be reached",
        signs=(
            Words("client socket has timed out after", r"while trying to connect"),
            Words(
                "client socket has failed to connect to any network address", r"^(?!.*The (?:IPv4 )?network addresses)"
            ),
        ),
        meaning="Nothing answered at the address where the ranks meet. The first host did not start its store, or "
        "this host cannot reach it.",
        steps=(
            "Read the first host's log: it may have failed, or started too late.",
            "Give every host the same `MASTER_ADDR` and `MASTER_PORT`, or the same `--rdzv-endpoint`. On several "
            "hosts the address must not be `localhost`.",
            "While the job waits, try `nc -zv ADDRESS PORT` from this host. A firewall, or a container without a "
            "shared network, may block the port.",
        ),
        documented=f"{_TORCH}/torch/csrc/distributed/c10d/socket.cpp",
        example="torch.distributed.DistNetworkError: The client socket has timed out after 600000ms while trying to "
        "connect to (node-a, 29500).",
        action="restart",
    ),
    KnownFailure(
        "store-name-unresolved",
        title="The first host's name does not resolve",
        signs=(Words("cannot be retrieved (gai error", r"The (?:IPv4 )?network addresses of"),),
        meaning="This host could not turn the name of the host where the ranks meet into an address.",
        steps=(
            "Check the name in the message with `getent hosts NAME` on this host. If it fails, put an IP address in "
            "`MASTER_ADDR` or `--rdzv-endpoint`.",
            Only(
                Platform.SLURM,
                'Use one name and not the whole list: `scontrol show hostnames "$SLURM_JOB_NODELIST" | head -n 1`.',
            ),
            Only(Platform.KUBERNETES, "Other pods can resolve a pod's name only through a headless Service."),
        ),
        documented=f"{_TORCH}/torch/csrc/distributed/c10d/socket.cpp",
        example="RuntimeError: The client socket has failed to connect to any network address of (node-[1-4], 29500). "
        "The IPv4 network addresses of (node-[1-4], 29500) cannot be retrieved (gai error: -2 - Name or service not "
        "known).",
        action="fix",
    ),
    KnownFailure(
        "rendezvous-incomplete",
        title="Fewer processes joined than the job expects",
        signs=(
            Words("seconds waiting for clients"),
            Words("Timed out initializing process group"),
            Words("RendezvousTimeoutError"),
        ),
        meaning="The job begins only when all its processes have joined, and the count did not come out right in time.",
        steps=(
            "Read the log of each host that did not join, and check that the command ran there at all.",
            "Check that `--nnodes` or `WORLD_SIZE` fits what was started, that all hosts share one address and "
            "`--rdzv-id`, and that no two have the same `--node-rank`.",
            "If hosts only start far apart, raise `--rdzv-conf join_timeout=SECONDS` and the `timeout` of "
            "`init_process_group`.",
        ),
        documented=f"{_TORCH}/torch/distributed/elastic/rendezvous/dynamic_rendezvous.py",
        example="torch.distributed.DistStoreError: Timed out after 601 seconds waiting for clients. 3/4 clients "
        "joined.",
    ),
    KnownFailure(
        "gloo-interface",
        title="Gloo has no usable network interface",
        signs=(
            Words("Unable to find address for"),
            Words("Unable to find interface for"),
            Words(
                "connectFullMesh failed",
                r"\[(?:127\.[\d.]+|::1)\].*Connection refused|Connection refused.*\[(?:127\.[\d.]+|::1)\]",
            ),
        ),
        meaning="Gloo listens on the interface that `GLOO_SOCKET_IFNAME` names, or else on the address of the host's "
        "own name. That gave no address at which its peers answer.",
        steps=(
            "Set `GLOO_SOCKET_IFNAME` on each host to an interface that `ip -br addr` lists there, and that the other "
            "hosts can reach. On one host, `lo` will do.",
            "Check that `/etc/hosts` does not give the host's own name a loopback address such as 127.0.1.1.",
        ),
        documented=f"{_TORCH}/torch/csrc/distributed/c10d/ProcessGroupGloo.hpp",
        example="RuntimeError: [enforce fail at gloo/transport/tcp/device.cc:84] ifa != nullptr. Unable to find "
        "address for: eth7",
        action="fix",
    ),
    KnownFailure(
        "local-rank-flag",
        title="The script does not accept --local-rank",
        signs=(
            Words(
                ": error: unrecognized arguments: ",
                r"^[\w.-]{1,99}: error: unrecognized arguments: .*--local[-_]rank\b",
                alone=True,
            ),
            Words("not used by the HfArgumentParser", r"--local[-_]rank\b"),
        ),
        meaning="The launcher adds this flag to the command of each rank. `torch.distributed.launch` has spelt it "
        "with a hyphen since torch 2.0, and with an underscore before.",
        steps=(
            'Start the script with `torchrun`, which adds no flag, and read `int(os.environ["LOCAL_RANK"])`.',
            'Or accept both spellings: `parser.add_argument("--local-rank", "--local_rank", type=int)`.',
        ),
        documented=f"{_TORCH}/torch/distributed/launch.py",
        example="fit.py: error: unrecognized arguments: --local-rank=3",
        event=Raised,
    ),
    KnownFailure(
        "backend-not-built",
        title="This torch lacks the backend",
        signs=(Words("Distributed package doesn't have", r"have \w+ built in"),),
        meaning="The installed torch was built without that backend. Builds for the CPU, Windows and macOS have no "
        "NCCL, and MPI needs a build from source.",
        steps=(
            'Pass `backend="gloo"` to `init_process_group` to run on the CPU, or on Windows or macOS.',
            "For GPUs on Linux, install a CUDA or ROCm build of torch. A `torch.__version__` that ends in `+cpu` is "
            "neither.",
        ),
        documented=f"{_TORCH}/torch/distributed/distributed_c10d.py",
        example="RuntimeError: Distributed package doesn't have NCCL built in",
    ),
)

TOPIC = Topic("Starting a job", ENTRIES)
