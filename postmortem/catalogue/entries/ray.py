"""Ray: its memory monitor, its scheduler, its actors and its head node."""

from postmortem.catalogue.entry import KnownFailure, Only, Topic, Words
from postmortem.model.events import LostPeer, StartupFailure
from postmortem.model.platforms import Platform

_RAY = "https://github.com/ray-project/ray"
_EXCEPTIONS = f"{_RAY}/blob/master/python/ray/exceptions.py"

ENTRIES = (
    KnownFailure(
        "ray-memory-monitor",
        title="Ray killed a worker to free the host's memory",
        signs=(
            Words("due to the node running low on memory"),
            Words("killed due to memory pressure (OOM)"),
            Words("Memory on the node (IP: ", "exceeds the memory usage threshold"),
        ),
        meaning="Ray kills a worker when the host's memory, not the GPU's, is nearly full. The one that it picks need "
        "not be the one that uses most.",
        steps=(
            "Find the largest users in the list of processes that Ray prints. Offloaded weights, a loader's workers "
            "and the object store all count.",
            "Run fewer tasks on each host, by raising their `num_cpus` or `memory`, or use hosts with more memory.",
            "Turning the monitor off frees nothing, and leaves the killing to the kernel.",
        ),
        documented="https://docs.ray.io/en/latest/ray-core/scheduling/ray-oom-prevention.html",
        example="ray.exceptions.OutOfMemoryError: Task was killed due to the node running low on memory.",
    ),
    KnownFailure(
        "ray-unschedulable",
        title="Ray has nowhere to place the work",
        signs=(
            Words("The actor is not schedulable"),
            Words("The task is not schedulable"),
            Words("Cannot provide a placement group of"),
        ),
        meaning="No living node offers what was asked for. Each task, actor or bundle must fit on a single node.",
        steps=(
            "Compare the demands that `ray status` lists with the cluster's resources, and check that every node has "
            "joined with its GPUs.",
            "Ask for fewer workers, or for less for each. Actors of an earlier job may still hold their share.",
        ),
        documented=_EXCEPTIONS,
        example="ray.exceptions.ActorUnschedulableError: The actor is not schedulable: no node fits",
    ),
    KnownFailure(
        "ray-worker-died",
        title="A Ray worker died",
        signs=(
            Words("The actor died unexpectedly before finishing this task"),
            Words("The actor is dead because its worker"),
            Words("The worker died unexpectedly while executing this task"),
            Words("A worker died or was killed while"),
        ),
        meaning="Ray reports only that the process has gone. The usual causes are a kill for lack of host memory, and "
        "a crash in native code.",
        steps=(
            "On that worker's node, read the `worker-*.err` file with its pid in `/tmp/ray/session_latest/logs`.",
            "If that ends without an error, look for a kill in the kernel's record: `postmortem collect --logs LOG` "
            "adds it.",
        ),
        documented=_EXCEPTIONS,
        example="ray.exceptions.ActorDiedError: The actor died unexpectedly before finishing this task.",
        is_general=True,
        action="investigate",
    ),
    KnownFailure(
        "ray-socket-path",
        title="Ray's temporary folder has too long a path",
        signs=(Words("AF_UNIX path length cannot exceed"),),
        meaning="Ray keeps its sockets deep in its temporary folder, and a socket's whole path may have only about a "
        "hundred bytes.",
        steps=("Set `RAY_TMPDIR`, or `--temp-dir` of `ray start`, to a local path of under 35 characters.",),
        documented=f"{_RAY}/issues/7945",
        example="OSError: AF_UNIX path length cannot exceed 107 bytes: '/scratch/lab/ray/session_1/sockets/raylet'",
    ),
    KnownFailure(
        "ray-no-cluster",
        title="No Ray cluster answers",
        signs=(
            Words("Could not find any running Ray instance"),
            Words("Failed to connect to GCS at address"),
            Words("Timed out while waiting for GCS to become available"),
        ),
        meaning="The head node has not started yet, has failed, or is not at the address that this process tried.",
        steps=(
            "Run `ray start --head` first, and wait until `ray status --address HOST:PORT` answers from the other "
            "hosts. Give the job that address in `RAY_ADDRESS`.",
            "If the head did start, read `gcs_server.out` in its `/tmp/ray/session_latest/logs`, and check the "
            "firewall.",
        ),
        documented=f"{_RAY}/issues/24986",
        example="ConnectionError: Could not find any running Ray instance.",
        event=StartupFailure,
    ),
    KnownFailure(
        "ray-head-lost",
        title="Ray's head node stopped answering",
        signs=(Words("GCS may have been killed", r"^(?!.*\(raylet\)).*The program will terminate", alone=True),),
        meaning="Each of Ray's processes ends once it has lost the cluster's control service, the GCS. That was "
        "stopped, has died, or is overloaded.",
        steps=(
            "Read `gcs_server.out` in the head's `/tmp/ray/session_latest/logs`, and see whether that host ran out of "
            "memory.",
            "Check that no other job on that host has run `ray stop`.",
            Only(Platform.KUBERNETES, "`kubectl describe pod POD` shows whether the head was evicted or restarted."),
        ),
        documented=f"{_RAY}/issues/34334",
        example="rpc_client.h:200: Failed to connect to GCS within 60 seconds. GCS may have been killed. The program "
        "will terminate.",
        event=LostPeer,
        action="restart",
    ),
)

TOPIC = Topic("Ray", ENTRIES)
