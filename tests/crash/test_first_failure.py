"""The first failure wins, and what follows from it is no cause."""
# ruff: noqa: E501 (a log has long lines)

import json

import pytest

from tests.crash.logs import (
    BAD_LABEL,
    BROKEN_POOL,
    CLOSED,
    CUDA_OOM,
    GLOO_TIMEOUT,
    IN_ALL_REDUCE,
    SITE,
    TRAINING,
    agent,
    cancelled,
    check,
    diagnosis_of,
    jax_barrier,
    lost,
    prefixed,
    steps,
    text,
    torchrun,
    traceback,
    unhealthy,
    watchdog,
)  # fmt: skip

HANDLING = ["", "During handling of the above exception, another exception occurred:", ""]
ABSL_TERM = "*** SIGTERM received by PID {0} (TID {0}) on cpu 5 from PID 80; stack trace: ***"
ILLEGAL_ACCESS = "Process group watchdog thread terminated with exception: CUDA error: an illegal memory access was"
SPAWNED = [
    "torch.multiprocessing.spawn.ProcessRaisedException: ",
    "",
    "-- Process 2 terminated with the following error:",
    traceback(BAD_LABEL, frames=[(f"{SITE}/torch/multiprocessing/spawn.py", 90, "_wrap"), TRAINING[1]]),
]
REMOTE = ["concurrent.futures.process._RemoteTraceback: ", '"""', traceback(BAD_LABEL), '"""', ""]


def error_json(message, second):
    extra = {"py_callstack": text(traceback(message)), "timestamp": str(1741083000 + second)}
    return json.dumps({"message": {"message": message, "extraInfo": extra}})


def mismatch(rank, mine, peer, theirs):
    call = "is running collective: CollectiveFingerPrint(SequenceNumber=7, OpType=ALLREDUCE, TensorShape=[{}])"
    sides = f"Rank {rank} {call.format(mine)}, but Rank {peer} {call.format(theirs)}"
    return f"RuntimeError: Detected mismatch between collectives on ranks. {sides}.Collectives differ in: shapes"


CASES = {
    "an exception among its victims": ([lost(0, 3), traceback(BAD_LABEL, 2), torchrun({0: 1, 2: 1, 3: 1}, [1])], "crash exception 2"),
    "an exception with no rank, and one failed exit": ([traceback(BAD_LABEL), torchrun({2: 1}, [0, 1, 3])], "crash exception 2"),
    "an exception with no rank beside a victim with none": ([traceback(BAD_LABEL), traceback(CLOSED), torchrun({0: 1}, [1, 2])], "crash exception"),
    "the same exception on all": ([[traceback(BAD_LABEL, rank) for rank in range(4)], torchrun({0: 1}, [1, 2, 3])], "crash exception"),
    "the same on most, the rest ended before they spoke": ([[traceback(BAD_LABEL, rank) for rank in (0, 1, 3)], torchrun({0: 1}, [1, 2, 3])], "crash exception"),
    "the same on all, with no ranks": ([[traceback(BAD_LABEL)] * 4, torchrun({1: 1}, [0, 2, 3])], "crash exception"),
    "the same on two of eight": ([traceback(BAD_LABEL, 4), traceback(BAD_LABEL, 5), lost(0, 1, 2, 3, 6, 7)], "crash exception 4 5"),
    "an exception whose clean-up fails too": ([traceback(BAD_LABEL, 1), HANDLING, traceback(CLOSED, 1), lost(0)], "crash exception 1"),
    "a victim whose handler fails": ([traceback(CLOSED, 0), prefixed("[rank0]: ", HANDLING), traceback("TypeError: x", 0), torchrun({0: 1, 1: -11})], "crash signal 1"),
    "a victim in words that we do not know": ([traceback("RuntimeError: peer vanished", 0, IN_ALL_REDUCE), torchrun({1: -11}, [0])], "crash signal 1"),
    "an exception, then timeouts": ([traceback(BAD_LABEL, 1), watchdog(0), watchdog(2), torchrun({0: -6}, [1, 2])], "crash exception 1"),
    "buffered steps below the traceback": ([traceback(BAD_LABEL, 1), steps(1, 6), torchrun({1: 1}, [0])], "crash exception 1"),
    "device memory on one rank": ([traceback(CUDA_OOM, 1), torchrun({1: 1}, [0, 2, 3])], "crash device-oom 1"),
    "device memory on all": ([traceback(CUDA_OOM, rank) for rank in range(4)], "crash device-oom"),
    "device memory, by NCCL's last error": (
        [traceback("torch.distributed.DistBackendError: NCCL error in: a.cpp:1, unhandled cuda error\nncclUnhandledCudaError: Call to CUDA function failed.\nLast error:\nCuda failure 2 'out of memory'", 3)],
        "crash device-oom 3",
    ),
    "a segfault": ([lost(0, 1), torchrun({0: 1, 1: 1, 2: -11}, [3])], "crash signal 2"),
    "a segfault on the second host": ({"a.log": [lost(0, 1), torchrun({0: 1, 1: 1})], "b.log": torchrun({3: -11}, [2], 2, "n2")}, "crash signal 3"),
    "a local rank alone is no global one": ([agent("failed (exitcode: -11) local_rank: 1 (pid: 7) of binary: py")], "crash signal"),
    "a local rank on a sole host is": (["$ torchrun --nproc_per_node=2 train.py", agent("failed (exitcode: -11) local_rank: 1 (pid: 7) of binary: py")], "crash signal 1"),
    "torchrun's prefix, numbered by its summary": ([prefixed("[default1]:", traceback(BAD_LABEL)), prefixed("[default0]:", traceback(CLOSED)), torchrun({4: 1}, [5], 4)], "crash exception 5"),
    "an abort with no reason": ([lost(0), torchrun({1: -6}, [0])], "crash signal 1"),
    "an abort alone may be a watchdog's": (torchrun({1: -6}, [0, 2, 3]), "crash signal"),
    "a failed check": (["F0304 10:00:00.000000 9 array.cc:12] Check failed: size > 0", torchrun({1: -6}, [0])], "crash signal 1"),
    "a CUDA error in the watchdog": ([f"[rank2]:[E304 10:00:00.1 ProcessGroupNCCL.cpp:1] [PG 0 Rank 2] {ILLEGAL_ACCESS} encountered", torchrun({2: -6}, [0, 1])], "crash exception 2"),
    "an ECC error": ([traceback("RuntimeError: CUDA error: uncorrectable ECC error encountered", 5), watchdog(0)], "crash device-fault 5"),
    "a kill alone proves no lack of memory": (torchrun({2: -9}, [0, 1, 3]), "crash terminated 2"),
    "the launcher's own SIGKILL": ([traceback(BAD_LABEL, 0), agent("Unable to shutdown process 1001 via 15, forcefully exiting via 9"), torchrun({1: -9, 0: 1})], "crash exception 0"),
    "a loader's bus error": ([traceback("RuntimeError: DataLoader worker (pid 5) is killed by signal: Bus error. It is", 1)], "crash host-oom 1"),
    "a loader's segfault": ([traceback("RuntimeError: DataLoader worker (pid 5) is killed by signal: Segmentation fault.", 1), HANDLING, traceback("RuntimeError: DataLoader worker (pid(s) 5) exited unexpectedly", 1)], "crash signal 1"),
    "one SIGSEGV in a flood of SIGTERM": ([[ABSL_TERM.format(pid) for pid in range(100, 400)], "*** SIGSEGV (@0x0), see go/stacktraces#s15 received by PID 99 (TID 99) on cpu 1; stack trace: ***", BROKEN_POOL], "crash signal"),
    "a broken pool alone": ([ABSL_TERM.format(100), ABSL_TERM.format(101), traceback(BROKEN_POOL)], "crash undetermined"),
    "an exception in torch_xla's pool": ([REMOTE, "The above exception was the direct cause of the following exception:", "", traceback(BAD_LABEL)], "crash exception"),
    "mp.spawn's index is local": (SPAWNED, "crash exception"),
    "unless the job is on one host": ([traceback(CLOSED.replace("192.0.2.9", "127.0.0.1")), SPAWNED], "crash exception 2"),
    "an ordinal of XRT": (["Exception in device=TPU:3: label 1000 is out of range", traceback(BAD_LABEL), "Exception in device=TPU:1: Failed to meet rendezvous 'x': Socket closed (14)"], "crash exception 3"),
    "a Slurm task is a rank": ([prefixed("0: ", traceback(CLOSED)), "srun: error: n2: task 5: Segmentation fault (core dumped)", "srun: Terminating StepId=77.0", cancelled(), "srun: error: n1: tasks 0-3: Terminated"], "crash signal 5"),
    "unless it is torchrun": ([agent("Sending process 5 closing signal SIGTERM"), "srun: error: n2: task 1: Segmentation fault"], "crash signal"),
    "a labelled task's exception": ([prefixed("2: ", traceback(BAD_LABEL)), "srun: error: n1: task 2: Exited with exit code 1", cancelled(), "srun: error: n1: tasks 0-1,3: Killed"], "crash exception 2"),
    "an MPI rank": (["mpirun noticed that process rank 2 with PID 0 on node n1 exited on signal 11 (Segmentation fault)."], "crash signal 2"),
    "Lightning's child": (["[rank: 1] Child process with PID 77 terminated with code -11. Forcefully terminating all", "Killed"], "crash signal 1"),
    "DeepSpeed's last command is not the dead one": ([traceback(CUDA_OOM, 1), "[launch.py:315:sigkill_handler] Killing subprocess 7", "['py', '--local_rank=3'] exits with return code = 1"], "crash device-oom 1"),
    "a Ray worker": (["(TorchTrainer pid=5) - (ip=192.0.2.1, pid=11) world_rank=0, local_rank=0, node_rank=0", "(TorchTrainer pid=5) - (ip=192.0.2.2, pid=12) world_rank=1, local_rank=0, node_rank=1", "(RayTrainWorker pid=12, ip=192.0.2.2) *** SIGSEGV received at time=1741083000 on cpu 3 ***", "ray.exceptions.ActorDiedError: The actor died"], "crash signal 1"),
    "an exception that Ray relays": (["- (ip=192.0.2.2, pid=12) world_rank=1, local_rank=0", "ray.exceptions.RayTaskError(ValueError): ray::Worker.next() (pid=12, ip=192.0.2.2, repr=x)", traceback(BAD_LABEL)[1:]], "crash exception 1"),
    "Ray's own kill for memory": (["- (ip=192.0.2.2, pid=12) world_rank=1, local_rank=0", "Memory on the node (IP: 192.0.2.2, ID: a) where the task (pid=12) was running was 31GB, which exceeds the memory usage threshold"], "crash host-oom 1"),
    "a worker's bus error, and its rank's complaint": (["ERROR: Unexpected bus error encountered in worker. This might be caused by insufficient shared memory (shm).", traceback("RuntimeError: DataLoader worker (pid(s) 5) exited unexpectedly", 1)], "crash host-oom 1"),
    "the same on two of eight, with no victim": ([traceback(CUDA_OOM, 1), traceback(CUDA_OOM, 7)], "crash device-oom"),
    "a JAX process that its peers miss": ([traceback(BAD_LABEL), unhealthy(2)], "crash exception 2"),
    "a JAX process alone at the shutdown barrier": ([traceback(BAD_LABEL), jax_barrier("Shutdown::1", 1, 4, 2, 0, 1, 3), "Aborted (core dumped)"], "crash exception 2"),
    "a JAX process that died without a word": (unhealthy(3), "crash undetermined 3"),
    "a halted TPU core": (["F0304 10:00:00.000000 9 a.cc:1] Non-OK-status: INTERNAL: Core halted unexpectedly: at tag:pc", traceback(BROKEN_POOL)], "crash device-fault"),
    "different programs on a TPU pod": ([traceback("RuntimeError: INTERNAL: Core halted unexpectedly: An unexpected peer shows up in the launch group with a different launch id")], "crash mismatched-collective"),
    "a rank of each file": ({"rank0.log": traceback(CLOSED), "rank1.log": traceback(BAD_LABEL), "rank2.log": traceback(GLOO_TIMEOUT)}, "crash exception 1"),
    "error.json": ({"run/attempt_0/0/error.json": error_json(CLOSED, 0), "run/attempt_0/1/error.json": error_json(CUDA_OOM, 1), "run/cmd.txt": "torchrun --nproc_per_node=2 train.py"}, "crash device-oom 1"),
    "shapes that differ on one rank": ([mismatch(0, 8, 2, 9), mismatch(1, 8, 2, 9), mismatch(2, 9, 0, 8)], "crash mismatched-collective 2"),
    "shapes that differ, one against one": ([mismatch(0, 8, 1, 9), mismatch(1, 9, 0, 8)], "crash mismatched-collective"),
    "a link that fails": (["n1:5:9 [0] NCCL WARN NET/IB : Got completion from peer 192.0.2.4<1> with error 12", watchdog(0), watchdog(1), watchdog(2), torchrun({0: -6}, [1, 2, 3])], "crash fabric"),
    "a link error because a peer died": ({"a.log": "n1:5:9 [0] NCCL WARN NET/IB : Got completion from peer 192.0.2.4<1> with error 12", "b.log": torchrun({9: -11}, [8], 8, "n2")}, "crash signal 9"),
    "an exit with no word, among victims": ([lost(0, 1), torchrun({0: 1, 1: 1, 2: 3})], "crash undetermined 2"),
    "JAX's victims of a missed heartbeat": (["Segmentation fault", [traceback("jax.errors.JaxRuntimeError: INTERNAL: Barrier failed because: Task 1 heartbeat timeout.")] * 2], "crash signal 1"),
    "victims alone": ([lost(0, 1), torchrun({0: 1, 1: 1})], "crash undetermined"),
    "a summary alone": (torchrun({1: 1}, [0, 2, 3]), "crash undetermined"),
    "prose": (["Could this be a Segmentation fault, or out of memory? It was Killed once, I think."], "unknown undetermined"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_verdict(name, tmp_path):
    check(tmp_path, *CASES[name])


def test_it_points_to_the_users_innermost_frame(tmp_path):
    frames = (*TRAINING, (f"{SITE}/torch/nn/functional.py", 3000, "cross_entropy"))

    verdict = diagnosis_of(tmp_path, traceback(BAD_LABEL, 1, frames)).verdict

    assert verdict.location[:3] == ("fit", "/srv/app/train.py", 41)


def test_the_timeline_folds_repeats_and_the_evidence_sets_the_root_cause_right(tmp_path):
    log = [traceback(BAD_LABEL, 2), lost(0, 1, 3), torchrun({0: 1, 1: 1, 2: 1, 3: 1})]

    diagnosis = diagnosis_of(tmp_path, log)

    first, second, *_ = diagnosis.timeline
    assert (first.role, first.who, first.source.line) == ("first", "rank 2", 6)
    assert (second.role, second.who, second.others, second.repeats) == ("consequence", "rank 0", "ranks 1, 3", 3)
    assert any("Root Cause, rank 0" in claim.text for claim in diagnosis.verdict.evidence)
    assert set(diagnosis.verdict.culprit_ids) <= {rank.id for rank in diagnosis.ranks}


def test_a_segfault_suggests_host_memory_without_claiming_it(tmp_path):
    verdict = diagnosis_of(tmp_path, torchrun({2: -11}, [0, 1])).verdict

    assert "out of" not in verdict.summary
    assert any("host memory" in step for step in verdict.next_steps)


def test_advice_fits_the_trainer(tmp_path):
    frames = (*TRAINING, (f"{SITE}/transformers/trainer.py", 2000, "training_step"))

    verdict = diagnosis_of(tmp_path, traceback(CUDA_OOM, 1, frames)).verdict

    assert "per_device_train_batch_size" in verdict.next_steps[0]
