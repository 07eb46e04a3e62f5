"""Diagnoses of jobs that never ran, of any size, for the tests and the benchmark."""

from msgspec.structs import replace

from postmortem.activity.frames import Frame
from postmortem.model.common import Gap, ProcessIds, Source
from postmortem.model.diagnosis import (
    Claim,
    Diagnosis,
    Edge,
    Moment,
    Node,
    Position,
    ProgressView,
    RankView,
    ShownFrame,
    StackGroup,
    Verdict,
)
from postmortem.model.recorded import MemoryCurve


def user(function, line):
    return ShownFrame(function, "/srv/job/train.py", line, False, True)


def library(function, file="torch/distributed/distributed_c10d.py", line=10):
    return ShownFrame(function, f"/opt/env/lib/python3.11/site-packages/{file}", line, False, False)


def native(*functions):
    return tuple(ShownFrame(function, "/opt/env/lib/libtorch_cpu.so", None, True, False) for function in functions)


OUTER = (
    user("main", 120),
    *(library(name, "torch_xla/_internal/pjrt.py") for name in ("_thread_fn", "run", "_worker")),
)
WAITING = (library("wait"), library("all_reduce"), library("wrapper"), user("step", 61), user("train", 97), *OUTER)
STUCK = (library("get", "queue.py"), user("publish", 88), user("train", 95), *OUTER)
NATIVE_WAITING = native("futex_wait", "c10d::Work::wait(std::chrono::duration<long>)", *"abcdefgh")
NATIVE_STUCK = native("sem_wait", "PyThread_acquire_lock_timed", *"abcdefgh")
IDLE = (library("wait", "threading.py"), library("_feed", "multiprocessing/queues.py"))
CODE = ["def publish(metrics, step):", "    if step % 100:", "        return", "    outbox.put(metrics)"]
CODE += ["    receipt = receipts.get()", "    log.info('published %s', receipt)", "", "", "def train(loader):"]


def hung_pod(size=8, per_host=4, culprit=5):
    def view(number):
        host, guilty = f"w{number // per_host}", number == culprit
        frame = (STUCK[1] if guilty else WAITING[3])[:3]
        return RankView(
            f"{host}/{4000 + number}",
            number,
            host,
            4000 + number,
            "waiting" if guilty else "in-collective",
            "culprit" if guilty else "victim",
            "waiting on a queue" if guilty else "in all_reduce #1042",
            Frame(*frame),
            "RANK in its environment",
            STUCK if guilty else WAITING,
            NATIVE_STUCK if guilty else NATIVE_WAITING,
        )

    def group(kind, frames, members, idle=False):
        return StackGroup(kind, len(members), tuple(r.number for r in members), ids(members), frames, idle, ("Main",))

    def ids(members):
        return tuple(rank.id for rank in members)

    ranks = tuple(map(view, range(size)))
    guilty, others = ranks[culprit], ranks[:culprit] + ranks[culprit + 1 :]
    names = f"cores 0-{culprit - 1}, {culprit + 1}-{size - 1}"
    source = Source(f"dumps/{guilty.host}-20250102T030405Z-1a2b/pid-{guilty.pid}/sample-2/py-spy.txt", 5)
    verdict = Verdict(
        "hang",
        "missed-collective",
        "high",
        f"Core {culprit} never reached all_reduce #1042; {size - 1:,} cores wait for it.",
        (culprit,),
        (guilty.id,),
        location=guilty.location,
        evidence=(Claim(f"Core {culprit} stood in publish() in all 3 samples.", source, ("publish (train.py:88)",)),),
        next_steps=("Find out why publish() does not return.", "Look again with `postmortem collect --pid-all`."),
    )
    facts = {"python": "3.11.7", "torch": "2.9.0", "libtpu": "0.0.21", "memory": "400 GiB", "PJRT_DEVICE": "TPU"}
    return Diagnosis(
        verdict,
        "core",
        "run-7",
        ranks=ranks,
        stack_groups=(
            group("python", STUCK, [guilty]),
            group("python", WAITING, others),
            group("native", NATIVE_STUCK, [guilty]),
            group("native", NATIVE_WAITING, others),
            group("python", IDLE, ranks, idle=True),
        ),
        nodes=(
            Node("a", "ranks", names, "in step(), train.py:61", "victim", ids(others)),
            Node("b", "collective", "all_reduce #1042", "default group"),
            Node("c", "ranks", f"core {culprit}", "in publish(), train.py:88", "culprit", (guilty.id,)),
        ),
        edges=(Edge("a", "b", on_path=True), Edge("b", "c", on_path=True)),
        progress=(
            ProgressView(
                "Default group",
                "collective",
                (Position(1042, names, size - 1, False, "all_reduce"), Position(1041, f"core {culprit}", 1, True)),
            ),
        ),
        code=dict(enumerate(CODE, 84)),
        environment={r.host: facts | ({"libtpu": "0.0.17"} if r.host == guilty.host else {}) for r in ranks},
        gaps=(Gap("Native stacks on w0", "gdb is not installed.", "Run `apt install gdb`, and collect again."),),
    )


def out_of_memory():
    pod = hung_pod()
    log, gib = "dumps/job.log", 1 << 30

    def curve(rank):
        growth = gib // 25 if rank.blame == "culprit" else 0
        points = tuple((1_700_000_000 + 10 * n, 3 * gib + rank.number * gib // 9 + growth * n) for n in range(500))
        return MemoryCurve(ProcessIds(rank.host, rank.pid), Source("dumps/memory.jsonl"), points, 34 * gib)

    return replace(
        pod,
        verdict=replace(
            pod.verdict, outcome="crash", cause="host-oom", summary="The kernel killed core 5.", location=None
        ),
        timeline=(
            Moment("23:30:01", "core 5", "Allocation exceeds 10% of free memory", "earlier", Source(log, 80)),
            Moment("23:36:30", "core 5", "Out of memory: Killed process 4005 (python)", "first", Source(log, 90)),
            Moment("23:36:31", "cores 0-4, 6-7", "Connection closed by peer", "consequence", Source(log, 95), 7),
        ),
        memory_curves=tuple(map(curve, pod.ranks)),
    )


def pod_where_everything_differs(size):
    """Each rank has a host, a stack, a position, a gap and a node of its own, and C++ names are long."""
    pod = hung_pod(size, per_host=1)
    name = "std::function<void (std::vector<std::pair<int, int>>&)>::operator()" * 6
    states = ("in-collective", "running", "waiting-for-data", "finished", "gone", "unknown")
    ranks = tuple(
        replace(
            rank,
            state=states[rank.number // 700 % 6],
            blame="culprit" if rank.number % 7 == 5 else "victim",
            detail=f"in step {rank.number}",
        )
        for rank in pod.ranks
    )
    groups = tuple(
        StackGroup(
            "native" if n % 2 else "python",
            1,
            (n,),
            (rank.id,),
            native(*(f"f{n}_{k}{name}" for k in range((n < 400 and 40) or 2))),
            n % 4 > 1,
        )
        for n, rank in enumerate(ranks)
    )
    claims = tuple(Claim(f"Rank {n} {name}", Source(f"{n}.log", n), (name,) * 20) for n in range(2000))
    positions = tuple(Position(size - n, f"core {n}", 1, n > 0) for n in range(size))
    return replace(
        pod,
        verdict=replace(pod.verdict, evidence=claims),
        ranks=ranks,
        stack_groups=groups,
        nodes=(pod.nodes[1], *(Node(r.id, "ranks", f"core {r.number}", r.detail, r.blame) for r in ranks)),
        edges=tuple(Edge("b", r.id, on_path=True) if r.blame == "culprit" else Edge(r.id, "b") for r in ranks),
        progress=tuple(ProgressView(f"Group {n}", "collective", positions) for n in range(50)),
        timeline=tuple(Moment("", f"core {n}", name, "consequence", Source("job.log", n)) for n in range(size)),
        environment={rank.host: {"kernel": f"6.1.{rank.number}", f"NCCL_{rank.number % 200}": "1"} for rank in ranks},
        gaps=tuple(Gap(f"Host w{n}", f"ssh to w{n} failed.", f"Try `ssh w{n}`.") for n in range(size)),
    )


def ring_of_waits(length):
    nodes = [Node(f"r{n}", "ranks", f"rank {n}", f"in recv from {n + 1}", "suspect") for n in range(length)]
    edges = [Edge(f"r{n}", f"r{(n + 1) % length}", in_cycle=True) for n in range(length)]
    pod = hung_pod()
    return replace(pod, nodes=(*nodes, *pod.nodes[:2]), edges=(*edges, Edge("a", "b"), Edge("b", "r0")))


def saying_everywhere(text):
    """Every string that could have come from a job is `text`, or holds it."""
    frame = ShownFrame(text, text, 1, False, True)
    stack = (frame, frame._replace(user=False), frame._replace(user=False), frame._replace(user=False))
    place, source = Frame(text, text, 1), Source(text, 1)
    ranks = (
        RankView(text, None, text, 1, "waiting", "culprit", text, place, text, stack, stack),
        RankView(f"{text} 2", 1, f"{text} 2", 2, "in-collective", "suspect", text, place, text, stack[1:], stack[1:]),
    )
    claim = Claim(text, source, (text,))
    return Diagnosis(
        Verdict("crash", "exception", "low", text, (), (text,), (text,), (text,), place, (claim,), (text,)),
        job=text,
        other_jobs=(text,),
        ranks=ranks,
        stack_groups=(StackGroup("python", 1, (), (text,), stack, False, (text,)),),
        nodes=(Node(text, "ranks", text, text, "culprit", (text,)), Node("b", "file", text, text)),
        edges=(Edge("b", text),),
        progress=(ProgressView(text, text, (Position(1, text, 1, True, text),)),),
        timeline=(Moment(text, text, text, "first", source),),
        code={1: text},
        environment={text: {text: text}, "other": {text: "1"}},
        memory_curves=(MemoryCurve(ProcessIds(text, 9), source, ((1.0, 1),)),),
        gaps=(Gap(text, text, text),),
    )
