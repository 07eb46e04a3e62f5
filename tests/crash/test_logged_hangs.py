"""Hangs that only logs show."""
# ruff: noqa: E501 (a log has long lines)

import pytest

from tests.crash.logs import (
    GLOO_TIMEOUT,
    IN_ALL_REDUCE,
    IN_INIT,
    IN_LOADER,
    IN_SPAWN,
    SITE,
    TRAINING,
    agent,
    cancelled,
    check,
    connected,
    diagnosis_of,
    dump_signal,
    jax_barrier,
    lost,
    steps,
    tasks,
    torchrun,
    traceback,
    watchdog,
)  # fmt: skip

STUCK = "E0304 10:00:00.000000 9 rendezvous.cc:98] This thread has been waiting for `all reduce` for 10 seconds and may be stuck. Expected 4 threads to join the rendezvous, but not all of them arrived on time."
UNSTUCK = "E0304 10:00:05.000000 9 rendezvous.cc:99] Thread is unstuck! Warning above was a false-positive."
SLOW_COMPILE = "[Compiling module jit_step] Very slow compile? If you want to file a bug, run with envvar XLA_FLAGS"
FIRST_CALL = "torch.distributed.DistBackendError: [{}] is setting up NCCL communicator and retrieving ncclUniqueId from [0] via c10d key-value store by key '0', but store->get('0') got error: wait timeout after 600000ms"
OLD_WATCHDOG = "[E ProcessGroupNCCL.cpp:828] [Rank {}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=9, OpType=BROADCAST, Timeout(ms)=1800000) ran for 1800001 milliseconds before timing out."
REACHED = "RuntimeError: Rank {} successfully reached monitoredBarrier, but received errors while waiting for rank 0."
STALLED = "Some tensors were submitted by a subset of ranks and are waiting for remainder of ranks for more than 60 s"
COMPILED = "Compilation Analysis: Compilation Cause"
EXECUTED = "Execution Analysis: Execution Cause"
PY_SPY = [
    "Process 1002: python train.py",
    "Python v3.11.7 (/usr/bin/python3.11)",
    "",
    'Thread 1002 (idle): "MainThread"',
    "    _next_data (torch/utils/data/dataloader.py:701)",
    "    fit (train.py:41)",
]


def timeouts(*ranks, **work):
    return [watchdog(rank, **work) for rank in ranks]


def nccl(rank, *messages):
    return [f"n1:{100 + rank}:7 [{rank}] NCCL INFO {message}" for message in messages]


def listed(rank, *sizes):
    calls = (f"AllReduce: opCount {n:x} sendbuff 0x1 recvbuff 0x1 count {size} datatype 7 op 0 root 0 comm 0x5 [nranks=3]" for n, size in enumerate(sizes, 9))  # fmt: skip
    return nccl(rank, "Using network IB", f"comm 0x5 rank {rank} nranks 3 cudaDev {rank} - Init COMPLETE", *calls)


def gloo(*ranks):
    return [traceback(GLOO_TIMEOUT, rank, IN_ALL_REDUCE) for rank in ranks]


CASES = {
    "one silent rank": ([steps(1), timeouts(0, 1, 3), torchrun({1: -6}, [0, 2, 3])], "hang missed-collective 2"),
    "the last rank, known only by its pid": ([steps(1), timeouts(0, 1, 2), torchrun({1: -6}, [0, 2, 3])], "hang missed-collective 3"),
    "one of two": ([steps(1), timeouts(1), torchrun({1: -6}, [0])], "hang missed-collective 0"),
    "in an older torch": ([steps(1), [OLD_WATCHDOG.format(rank) for rank in (1, 2, 3)], torchrun({1: -6}, [0, 2, 3])], "hang missed-collective 0"),
    "in Gloo": ([gloo(0, 3), lost(1), torchrun({0: 1, 1: 1, 3: 1}, [2])], "hang missed-collective 2"),
    "a log that is cut at its top": ([timeouts(0, 1, 3), torchrun({1: -6}, [0, 2, 3])], "hang undetermined"),
    "a log that is cut at its end": (["world_size=4", timeouts(0, 1), watchdog(3)[0]], "hang undetermined"),
    "a job of unknown size": ([steps(1), timeouts(0, 1, 3)], "hang undetermined"),
    "a silent rank that was aborted too": ([steps(1), timeouts(0, 1, 3), torchrun({1: -6, 2: -6}, [0, 3])], "hang undetermined"),
    "Gloo gives the size": ([connected(3), gloo(0, 1)], "hang missed-collective 2"),
    "a rank that came when the others had gone": ([connected(3), gloo(0, 2), lost(1)], "hang missed-collective 1"),
    "a monitored barrier that rank 0 never reached": ([connected(3), [traceback(REACHED.format(rank)) for rank in (1, 2)], GLOO_TIMEOUT], "hang missed-collective 0"),
    "Horovod names who is missing": ([STALLED, "grad_0 [missing ranks: 2]", "grad_1 [missing ranks: 2]"], "hang missed-collective 2"),
    "in a list": ([STALLED, "Missing ranks:", "3: [grad_0, grad_1]"], "hang missed-collective 3"),
    "but others for each tensor": ([STALLED, "grad_0 [missing ranks: 2]", "grad_1 [missing ranks: 0, 1]"], "hang missed-collective"),
    "XRT's mesh that cannot be reached": ([f"Exception in device=TPU:{n}: Check failed: impl_->channel->WaitForConnected( soon )" for n in (8, 9)], "hang startup"),
    "Ctrl-C in the launcher alone": (traceback("KeyboardInterrupt", None, IN_SPAWN), "unknown undetermined"),
    "one silent rank, among several groups": ([steps(1), watchdog(0, group=1), watchdog(2, group=1, within=1), watchdog(3, group=2, within=1), torchrun({0: -6}, [1, 2, 3])], "hang missed-collective 1"),
    "torchrun's own barrier at the end": (traceback("RuntimeError: Socket Timeout", None, [(f"{SITE}/torch/distributed/elastic/agent/server/api.py", 906, "_exit_barrier")]), "hang shutdown"),
    "a process that left while its peer is in a collective": ({"rank0.log": STUCK, "rank1.log": ["Shutdown barrier has failed: Barrier timed out. Timed out task names:", tasks(0)]}, "hang early-exit 1"),
    "a process that is a step behind those that warn": ({f"rank{rank}.log": ["world_size=3", steps(1, 3)] if rank == 1 else [steps(1), STUCK] for rank in range(3)}, "hang missed-collective 1"),
    "and one that is not behind": ({f"rank{rank}.log": ["world_size=3", steps(1)] if rank == 1 else [steps(1), STUCK] for rank in range(3)}, "hang missed-collective"),
    "a message longer than expected": (["n1:7:8 [1] NCCL WARN NET/Socket : message truncated : receiving 64 bytes instead of 8"], "crash mismatched-collective"),
    "several ended before they spoke": ([timeouts(1, 4), torchrun({1: -6}, [0, 2, 3, 4, 5, 6, 7])], "hang undetermined"),
    "a part of a log": (timeouts(1, 2), "hang undetermined"),
    "a rank whose log we lack": ({f"rank{rank}.log": timeouts(rank) for rank in (0, 1, 3)}, "hang undetermined"),
    "a rank whose log we have": ({**{f"rank{rank}.log": timeouts(rank) for rank in (0, 1, 3)}, "rank2.log": "saving"}, "hang missed-collective 2"),
    "one host of two": (["world_size=8", timeouts(0, 1, 2, 3), torchrun({1: -6}, [0, 2, 3])], "hang undetermined"),
    "ranks within groups are not global": ([watchdog(4, group=3, within=0), watchdog(5, group=3, within=1), watchdog(7, group=3, within=3)], "hang undetermined"),
    "behind by its own counters": ([timeouts(1, 2), dump_signal(3, 42, 41), dump_signal(0, 41, 41), dump_signal(4, 42, 41)], "hang missed-collective 0"),
    "behind, by dump signals alone": ([dump_signal(1, 42, 41, "this local rank"), dump_signal(2, 42, 41), dump_signal(0, 41, 41)], "hang missed-collective 0"),
    "counters of another group prove nothing": ([timeouts(1, group=1), dump_signal(0, 6, 6), dump_signal(2, 6, 6), dump_signal(3, 6, 6)], "hang undetermined"),
    "the one that only saw the signal": ([timeouts(1, 2, 3, group=1), [dump_signal(rank, 6, 6) for rank in range(4)], torchrun({1: -6}, [0, 2, 3])], "hang missed-collective 0"),
    "another operation": ([timeouts(0, 1, 3), watchdog(2, op="BROADCAST")], "hang mismatched-collective 2"),
    "another size": ([timeouts(0, 2, 3), watchdog(1, numel=512)], "hang mismatched-collective 1"),
    "two against two": ([timeouts(0, 1), timeouts(2, 3, op="BROADCAST")], "hang mismatched-collective"),
    "sizes of an all-to-all differ by right": ([timeouts(0, 1, op="ALLTOALL_BASE"), watchdog(2, op="ALLTOALL_BASE", numel=7)], "hang undetermined"),
    "all arrived": ([timeouts(0, 1, 2, 3), torchrun({1: -6}, [0, 2, 3])], "hang fabric"),
    "all arrived, with no sizes": ([[OLD_WATCHDOG.format(rank) for rank in range(4)], torchrun({1: -6}, [0, 2, 3])], "hang undetermined"),
    "garbage read after a timeout": ([steps(1), timeouts(1, 2, 3), traceback("EOFError: Ran out of input", 1), torchrun({1: 1}, [0, 2, 3])], "hang missed-collective 0"),
    "the time limit after a timeout": (["world_size=4", timeouts(0, 1, 3), cancelled("TIME LIMIT", "12:20:00")], "hang missed-collective 2"),
    "a rank that finished": (["[rank 2] training finished", gloo(0, 1)], "hang early-exit 2"),
    "a rank that DeepSpeed saw exit": (["Unable to find hostfile, will proceed", [f"process 1{n} spawned with command: ['--local_rank={n}']" for n in range(3)], "Process 12 exits successfully.", timeouts(0, 1)], "hang early-exit 2"),
    "a monitored barrier": ([traceback("RuntimeError: [Rank 0]: Ranks 2 failed to pass monitoredBarrier in 5000 ms", 0), lost(1, 3)], "hang missed-collective 2"),
    "the first collective": ([traceback(FIRST_CALL.format(rank), rank) for rank in (1, 2)], "hang missed-collective 0"),
    "a loader's own timeout": ([traceback("RuntimeError: DataLoader timed out after 60 seconds", 1, IN_LOADER), lost(0)], "hang data-stall 1"),
    "a JAX barrier": (jax_barrier("save_7", 3, 4, 0, 2), "hang missed-collective 2"),
    "JAX's start": (jax_barrier("[Init]Wait_for_all_tasks_to_register::0", 3, 4, 0, 3), "hang startup 3"),
    "JAX's end": ([jax_barrier("Shutdown::1", 3, 4, 1, 0), "Aborted (core dumped)"], "hang shutdown 0"),
    "a JAX process that ends alone": (jax_barrier("Shutdown::1", 1, 4, 1, 0, 2, 3), "hang early-exit 1"),
    "a store that cannot be reached": ([traceback("torch.distributed.DistNetworkError: The client socket has timed out after 600000ms", None, IN_INIT)], "hang startup"),
    "a store's timeout at the start": ([traceback("RuntimeError: Socket Timeout", None, IN_INIT), torchrun({0: 1}, [1])], "hang startup"),
    "a TPU that waits for its pod": (["UserWarning: TPU backend initialization is taking more than 60.0 seconds."], "hang startup"),
    "Lightning's members that never come": (["Initializing distributed: GLOBAL_RANK: 0, MEMBER: 1/4"], "hang startup"),
    "NCCL's set-up that never completes": ([nccl(rank, "Using network IB") for rank in range(2)], "hang startup"),
    "NCCL's list of calls, with one short": ([listed(0, 8, 8, 8), listed(1, 8, 8), listed(2, 8, 8, 8)], "hang missed-collective 1"),
    "with one of another size": ([listed(0, 8, 8, 8), listed(1, 8, 8, 8), listed(2, 8, 4, 8)], "hang mismatched-collective 2"),
    "with no ranks": ([listed(0, 8, 8)[2:], listed(1, 8, 4)[2:]], "hang mismatched-collective"),
    "torch's report of a desync": ([timeouts(0), "    [5] finished collective #41, but didn't join collective #42 (count from 1)"], "hang missed-collective 5"),
    "with nothing amiss": ([listed(rank, 8, 8) for rank in range(3)], "unknown undetermined"),
    "a line that a terminal wrapped": ([timeouts(0, 1), watchdog(2)[0].partition("NumelOut")[0]], "hang undetermined"),
    "a rendezvous that is stuck": ([steps(1), STUCK], "hang missed-collective"),
    "a rendezvous that aborts": ([STUCK, "F0304 10:00:30.000000 9 rendezvous.cc:1] Termination timeout for `all reduce` of 40 seconds exceeded. Expected 4 threads, but not all of them arrived", "Aborted (core dumped)"], "hang missed-collective"),
    "a rendezvous that came unstuck": ([STUCK, UNSTUCK], "unknown undetermined"),
    "and a job that then finished": ([STUCK, UNSTUCK, steps(1), "Training complete."], "healthy none"),
    "a slow compile": ([SLOW_COMPILE, cancelled("TIME LIMIT")], "slow compiling"),
    "a slow compile that ended": ([SLOW_COMPILE, steps(1)], "unknown undetermined"),
    "a compile at every step": ([[COMPILED, EXECUTED, *steps(n, 1)] for n in range(6)], "slow compiling"),
    "compiles at first only": ([[COMPILED, EXECUTED] * 4, [EXECUTED] * 6], "unknown undetermined"),
    "silence until the time limit": ([steps(1, minute="07:31"), cancelled("TIME LIMIT")], "hang undetermined"),
    "steps until the time limit": ([steps(1, minute="10:09"), cancelled("TIME LIMIT")], "crash terminated"),
    "steps in another zone until the time limit": ([steps(1, minute="02:09"), cancelled("TIME LIMIT")], "crash terminated"),
    "Ctrl-C in a rendezvous": (traceback("KeyboardInterrupt", None, IN_INIT), "hang startup"),
    "Ctrl-C on every rank": ([[traceback("KeyboardInterrupt", rank, IN_ALL_REDUCE) for rank in (0, 2)], traceback("KeyboardInterrupt", 1, IN_LOADER), agent("Received 2 death signal, shutting down workers")], "hang data-stall 1"),
    "Ctrl-C at work": (traceback("KeyboardInterrupt", None, (*TRAINING, (f"{SITE}/numpy/core/numeric.py", 1, "dot"))), "crash terminated"),
    "a stack of the silent rank": ({"job.log": [timeouts(0, 1, 3), torchrun({1: -6}, [0, 2, 3])], "rank2.txt": PY_SPY}, "hang data-stall 2"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_verdict(name, tmp_path):
    check(tmp_path, *CASES[name])


def test_ranks_that_may_have_been_ended_before_they_spoke_are_suspects(tmp_path):
    verdict = diagnosis_of(tmp_path, [timeouts(0, 1), torchrun({1: -6}, [0, 2, 3])]).verdict

    assert (verdict.culprit_ids, verdict.suspect_ids) == ((), ("rank2", "rank3"))


def test_a_silent_rank_in_a_log_that_may_be_cut_is_a_suspect(tmp_path):
    verdict = diagnosis_of(tmp_path, timeouts(0, 1, 3)).verdict

    assert (verdict.culprit_ids, verdict.suspect_ids) == ((), ("rank2",))
