"""An issue's own words around a log, mp.spawn's index, torch_xla's pool, and each runtime's word for a rank."""
# ruff: noqa: E501 (a log has long lines)

import json

import pytest

from tests.crash.logs import (
    BAD_LABEL,
    BROKEN_POOL,
    IN_ALL_REDUCE,
    IN_INIT,
    IN_SPAWN,
    SITE,
    TRAINING,
    check,
    connected,
    diagnosis_of,
    jax_barrier,
    lost,
    oom_kill,
    steps,
    text,
    torchrun,
    traceback,
    watchdog,
)  # fmt: skip

HANG = ["```", [watchdog(rank) for rank in (0, 1, 3)], torchrun({1: -6}, [0, 2, 3]), "```"]
SEGFAULT = traceback(
    "torch.multiprocessing.spawn.ProcessExitedException: process 1 terminated with signal SIGSEGV", None, IN_SPAWN
)
ENDED = [
    f"W0304 10:10:03.3 13 torch/multiprocessing/spawn.py:165] Terminating process {pid} via signal SIGTERM"
    for pid in (14, 16)
]
RAISED = [
    traceback("torch.multiprocessing.spawn.ProcessRaisedException: ", None, IN_SPAWN),
    "-- Process 1 terminated with the following error:",
    traceback(BAD_LABEL),
]
POOL = traceback(BROKEN_POOL, None, (TRAINING[0], (f"{SITE}/torch_xla/_internal/pjrt.py", 214, "spawn")))
POOL_ENDS = [
    f"*** SIGTERM received by PID {pid} (TID {pid}) on cpu 5 from PID 13; stack trace: ***" for pid in (21, 22, 24)
]
KERNEL_SEGFAULT = "[Tue Mar  4 10:10:02 2025] python3[23]: segfault at 10 ip 00007f1 sp 00007ffc error 4"
OLD_KILL = oom_kill(777, "[Sat Mar  1 03:11:02 2025]")
STALE = "RuntimeError: Timed out initializing process group in store based barrier on rank: {}, for key: k (world_size=2, worker_count=4, timeout=0:30:00)"
HALTED = ("XlaRuntimeError: The program continuator has halted unexpectedly.", "XlaRuntimeError: INTERNAL: Core halted unexpectedly")  # fmt: skip


def pod(name, reason):
    ended = {"state": {"terminated": {"reason": reason, "exitCode": 137 if reason == "OOMKilled" else 1}}}
    return {"status": {"containerStatuses": [ended]}, "metadata": {"name": name}}


def minified(**document):
    return json.dumps({"apiVersion": "v1", **document}, separators=(",", ":"))


PODS = {f"job-{rank}.log": [connected(3)[rank], lost(rank) if rank != 1 else []] for rank in range(3)}
CASES = {
    "an error that the writer once had": (["At first I got CUDA out of memory, but not now.", HANG], "hang missed-collective 2"),
    "an error in backquotes": (["No sign of any `uncorrectable ECC error` here.", HANG], "hang missed-collective 2"),
    "code that handles an error": (["if 'CUDA out of memory' in str(e):", 'print("CUDA out of memory")', HANG], "hang missed-collective 2"),
    "gcloud's line is no heading": ([lost(0), "##### Command execution on worker 1 failed with exit status 139. Continuing."], "crash signal"),
    "the writer's word, and nothing else": (["After an hour I get CUDA out of memory."], "crash device-oom"),
    "spawn, with no sign of the job's size": ([ENDED, SEGFAULT], "crash signal"),
    "spawn of as many as the job has": (["world_size=3", ENDED, SEGFAULT], "crash signal 1"),
    "spawn of a part of the job": ([connected(6)[3:], ENDED, SEGFAULT], "crash signal"),
    "an older spawn, that meets on loopback": (["| distributed init (rank 0): tcp://localhost:1234", traceback("Exception: ", None, IN_SPAWN), RAISED[1:]], "crash exception 1"),
    "spawn, with every rank's line": ([connected(3), RAISED], "crash exception 1"),
    "spawn, in a file that all hosts write to": ({"slurm-7.out": [connected(6), RAISED]}, "crash exception"),
    "spawn, with the other ranks' prefixes": ([lost(0, 2), SEGFAULT], "crash signal 1"),
    "spawn of the world's size": ([SEGFAULT[:2], "    mp.spawn(fit, nprocs=world_size)", SEGFAULT[3:]], "crash signal 1"),
    "a pool, and a segfault after an old kill": ({"job.log": POOL, "dmesg.txt": [OLD_KILL, KERNEL_SEGFAULT]}, "crash signal"),
    "a pool, and a kill among its workers' pids": ({"job.log": [POOL_ENDS, POOL], "dmesg.txt": [oom_kill(23, "[ 90.1]"), KERNEL_SEGFAULT.replace("23", "900")]}, "crash host-oom"),
    "a pool, and faulthandler": (["Fatal Python error: Segmentation fault", POOL_ENDS, POOL], "crash signal"),
    "a pool alone": ([POOL_ENDS, POOL], "crash undetermined"),
    "a core that halts its peers": ({f"rank{rank}.log": traceback(HALTED[rank == 2]) for rank in range(4)}, "crash device-fault 2"),
    "a restart into a stale store": ([steps(1), torchrun({1: -11}, [0]), "will restart worker group", [traceback(STALE.format(rank), None, IN_INIT) for rank in range(2)]], "crash signal 1"),
    "a watchdog's own rank, with no prefix": (["[E ProcessGroupNCCL.cpp:915] [Rank 2] NCCL watchdog thread terminated with exception: CUDA error: unknown error"], "crash exception 2"),
    "a kill at the end of torchrun's grace": ([traceback("RuntimeError: reduce failed", 1, IN_ALL_REDUCE), text(torchrun({1: 1, 0: -9})).replace("_10:10:05", "_10:10:36", 1)], "crash exception 1"),
    "a core whose session was torn down": (["Exception in device=TPU:1: Check failed: session->Run() (", "Cancelled by TearDown. vs. OK)"], "crash undetermined"),
    "NCCL never reaches its peer": (["n1:7:8 [0] misc/socket.cc:480 NCCL WARN socketStartConnect: exceeded retries (20000)"], "crash fabric"),
    "a minified pod": ({**PODS, "pod.json": minified(**pod("job-1", "OOMKilled"))}, "crash host-oom 1"),
    "a minified list of pods": ({**PODS, "pods.json": minified(items=[pod("job-0", "Error"), pod("job-1", "OOMKilled"), pod("job-2", "Error")])}, "crash host-oom 1"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_verdict(name, tmp_path):
    check(tmp_path, *CASES[name])


def test_a_pool_alone_says_how_to_learn_more(tmp_path):
    verdict = diagnosis_of(tmp_path, [POOL_ENDS, POOL]).verdict

    assert "the pool ending the rest" in verdict.summary
    assert "PYTHONFAULTHANDLER" in " ".join(verdict.next_steps)


def test_jax_has_processes(tmp_path):
    diagnosis = diagnosis_of(tmp_path, jax_barrier("save", 3, 4, 0, 2))

    assert diagnosis.noun == "process"
    assert diagnosis.verdict.summary.startswith("Process 2 never reached")


def test_torch_xla_has_cores_and_a_quotation_stays_as_it_was(tmp_path):
    log = ["Exception in device=TPU:3: no", traceback("ValueError: rank 2 tensor expected")]

    summary = diagnosis_of(tmp_path, log).verdict.summary

    assert summary.startswith("Core 3 raised ValueError: rank 2 tensor expected")
