"""The kernel's and the scheduler's records, earlier attempts, and clocks that differ."""
# ruff: noqa: E501 (a log has long lines)

import json

import pytest

from tests.crash.logs import (
    BAD_LABEL,
    CUDA_OOM,
    JAX_VICTIM,
    TRAINING,
    agent,
    cancelled,
    check,
    diagnosis_of,
    lost,
    oom_kill,
    prefixed,
    steps,
    torchrun,
    traceback,
    unhealthy,
    watchdog,
    xid,
)  # fmt: skip

KILLED = torchrun({2: -9}, [0, 1, 3])
LAUNCH_FAILURE = "RuntimeError: CUDA error: unspecified launch failure"
TIMEOUTS = ["world_size=4", [watchdog(rank) for rank in (0, 1, 3)]]
CAUGHT = traceback("ConnectionError: the metrics server is away", frames=TRAINING[1:])
BANNER = "Setting OMP_NUM_THREADS environment variable for each process to be 1 in default"
SIGTERM = agent("Received Signals.SIGTERM death signal, shutting down workers")
SACCT = ["JobID  JobName  State  ExitCode", "70  train  TIMEOUT  0:0", "77  train  OUT_OF_ME+  0:125"]


def described(pod, *lines):
    return [f"Name:             {pod}", "Namespace:        default", "Node:             gke-a/192.0.2.3", lines]


def waiting(rank):
    return [
        f"rank {rank}:",
        f"Process {1000 + rank}: python train.py",
        "Python v3.11.7 (/usr/bin/python3.11)",
        "",
        f'Thread {1000 + rank} (idle): "MainThread"',
        "    all_reduce (torch/distributed/distributed_c10d.py:2501)",
        "    fit (train.py:41)",
        "",
    ]


def core(caller):
    return [
        "Program terminated with signal SIGABRT, Aborted.",
        "[Current thread is 1 (Thread 0x7f01 (LWP 90))]",
        "",
        "Thread 1 (Thread 0x7f01 (LWP 90)):",
        "#0  0x00007f02 in abort () from /lib/libc.so.6",
        f"#1  0x00007f03 in {caller} () from /lib/libtorch.so",
    ]


def pod_json(name, reason):
    state = {"terminated": {"exitCode": 137, "finishedAt": "2025-03-04T10:00:20Z", "reason": reason}}
    metadata = {"labels": {"name": "other"}, "name": name, "ownerReferences": [{"kind": "Job", "name": "job"}]}
    return {"kind": "Pod", "metadata": metadata, "status": {"containerStatuses": [{"name": "main", "state": state}]}}


POD_LOGS = [
    prefixed(f"[pod/job-worker-{n}/main] ", lost(n) if n != 1 else "[rank1]: step 4 loss 0.3") for n in range(3)
]
YAML = ["kind: Pod", "metadata:", "  name: job-worker-1", "status:", "  containerStatuses:", "  - lastState:", "      terminated:", "        exitCode: 137", "        reason: OOMKilled"]  # fmt: skip

CASES = {
    "a kill for memory, by pid": ({"job.log": KILLED, "dmesg": [oom_kill(1002, "[5.000000]"), oom_kill(7, "[9.000000]")]}, "crash host-oom 2"),
    "by time, as a container has other pids": ({"job.log": KILLED, "dmesg": oom_kill(555)}, "crash host-oom 2"),
    "by time, in another zone": ({"job.log": KILLED, "dmesg": oom_kill(555, "[Tue Mar  4 18:10:02 2025]")}, "crash host-oom 2"),
    "by the cgroup": ({"job.log": KILLED, "dmesg": oom_kill(555, "[5.000000]", cgroup=True)}, "crash host-oom 2"),
    "by the cgroup's counter": ({"job.log": KILLED, "memory.events": ["oom 1", "oom_kill 1"]}, "crash host-oom 2"),
    "a kill of last week": ({"job.log": KILLED, "dmesg": oom_kill(555, "[Tue Feb 25 10:10:02 2025]")}, "crash terminated 2"),
    "a kill of another pid, at no known time": ({"job.log": KILLED, "dmesg": oom_kill(555, "[5.000000]")}, "crash terminated 2"),
    "a kill of another program": ({"job.log": KILLED, "dmesg": oom_kill(555, name="chrome")}, "crash terminated 2"),
    "a kill beside a segfault": ({"job.log": torchrun({2: -11}, [0, 1]), "dmesg": oom_kill(555, "[5.000000]")}, "crash signal 2"),
    "a kill beside a hang": ({"job.log": TIMEOUTS, "dmesg": oom_kill(555, "[5.000000]")}, "hang missed-collective 2"),
    "a kill of a loader's worker": ({"job.log": [traceback("RuntimeError: DataLoader worker (pid(s) 555) exited unexpectedly", 1), lost(0)], "dmesg": oom_kill(555, name="pt_data_worker")}, "crash host-oom 1"),
    "the kernel's record alone": ({"dmesg": oom_kill(555)}, "crash host-oom"),
    "the journal, which has no year": ({"job.log": KILLED, "journal": oom_kill(555, "Mar 04 10:10:02 n1 kernel:")}, "crash host-oom 2"),
    "a segfault in the kernel's record": ({"job.log": ["rank 1 pid 4411", lost(0)], "dmesg": "[5.000000] python[4411]: segfault at 0 ip 1 sp 2 error 4"}, "crash signal 1"),
    "a GPU off the bus, and timeouts": ({"job.log": TIMEOUTS, "dmesg": xid(79)}, "crash device-fault 2"),
    "an Xid of last month": ({"job.log": TIMEOUTS, "dmesg": xid(79, "[Tue Feb  4 10:00:01 2025]")}, "hang missed-collective 2"),
    "an Xid that a program causes": ({"job.log": traceback(LAUNCH_FAILURE, 1), "dmesg": xid(31)}, "crash exception 1"),
    "an Xid beside an unrelated exception": ({"job.log": traceback(BAD_LABEL, 1), "dmesg": xid(79, "[5.000000]")}, "crash exception 1"),
    "Slurm's kill for memory": ([lost(0), "slurmstepd: error: Detected 1 oom_kill event in StepId=77.0.", "srun: error: n1: task 3: Out Of Memory", cancelled()], "crash host-oom 3"),
    "marked on the wrong task": (["srun: error: n1: task 2: Killed", lost(0), "srun: error: n1: task 0: Out Of Memory"], "crash host-oom 2"),
    "a kill of the one rank that has no stack": ({"stacks": [waiting(rank) for rank in (0, 1, 3)], "dmesg": oom_kill(1002, "[5.000000]")}, "crash host-oom 2"),
    "an old kill beside stacks": ({"stacks": [waiting(rank) for rank in (0, 1, 3)], "dmesg": oom_kill(7, "[5.000000]")}, "hang undetermined"),
    "a restart of which torchrun says nothing": ([traceback(CUDA_OOM, 0), agent("failed (exitcode: 1) local_rank: 0 (pid: 5) of binary: py", "10:09:00"), traceback(BAD_LABEL, 1), torchrun({1: 1}, [0])], "crash exception 1"),
    "a core of a rank that its watchdog aborted": ({"rank1.txt": core("c10d::ProcessGroupNCCL::ncclCommWatchdog()")}, "hang undetermined"),
    "a core of a rank that aborted by itself": ({"rank1.txt": core("malloc_printerr")}, "crash signal 1"),
    "under torchrun": ([KILLED, "slurmstepd: error: Detected 1 oom_kill event in StepId=77.0.", "srun: error: n1: task 0: Out Of Memory"], "crash host-oom 2"),
    "by sacct": ({"slurm-77.out": KILLED, "sacct": SACCT}, "crash host-oom 2"),
    "preemption": ([cancelled("PREEMPTION"), SIGTERM, lost(0, 1), "srun: error: n1: task 1: Killed"], "crash terminated"),
    "a failed node, told late": ([TIMEOUTS, "srun: error: Node failure on n2", cancelled("NODE FAILURE, SEE SLURMCTLD LOG", "10:15:00")], "crash terminated"),
    "scancel": ([steps(1), cancelled(), "srun: error: n1: tasks 0-3: Terminated"], "crash terminated"),
    "a cancellation that follows a failure": ([traceback(BAD_LABEL, 1), "srun: error: n1: task 1: Exited with exit code 1", cancelled(), SIGTERM], "crash exception 1"),
    "an exception while being ended": ([SIGTERM, traceback("OSError: handle is closed", 1)], "crash terminated"),
    "a closed terminal": ([agent("Received 1 death signal, shutting down workers")], "crash terminated"),
    "SIGTERM to one rank": ([lost(0), torchrun({1: -15}, [0, 2, 3])], "crash terminated 1"),
    "a pod killed for memory, as JSON": ({"job.log": POD_LOGS, "pods": json.dumps({"items": [pod_json("job-worker-0", "Error"), pod_json("job-worker-1", "OOMKilled")]}, indent=4)}, "crash host-oom 1"),
    "as YAML": ({"job.log": POD_LOGS, "pod": YAML}, "crash host-oom 1"),
    "a pod evicted for memory": ({"job.log": POD_LOGS, "pod": described("job-worker-1", "Reason:  Evicted", "Message:  The node was low on resource: memory.")}, "crash host-oom 1"),
    "a pod evicted for disk": ({"job.log": POD_LOGS, "pod": described("job-worker-1", "Reason:  Evicted", "Message:  The node was low on resource: ephemeral-storage.", "  Exit Code:  137")}, "crash terminated 1"),
    "a TPU that was preempted": ({"job.log": JAX_VICTIM, "tpu": "state: PREEMPTED"}, "crash terminated"),
    "a node that shut down": ({"job.log": unhealthy(2), "pod": described("job-2-x", "Reason:  Terminated", "Message:  Pod was terminated in response to imminent node shutdown.")}, "crash terminated 2"),
    "an error that was caught": ([CAUGHT, steps(1), torchrun({2: -11}, [0, 1])], "crash signal 2"),
    "an error that was caught, and then a hang": ([CAUGHT, steps(1), TIMEOUTS], "hang missed-collective 2"),
    "an error that was caught, and no more": ([CAUGHT, steps(1)], "unknown undetermined"),
    "an error that Python ignored": (["Exception ignored in: <function _Iter.__del__ at 0x7f>", traceback("AssertionError: can only test a child process"), torchrun({2: -11}, [0, 1])], "crash signal 2"),
    "a batch that was skipped for memory": (["WARNING: CUDA out of memory, skipping the batch", steps(1), traceback(BAD_LABEL, 1)], "crash exception 1"),
    "a restart by torchrun": ([traceback(CUDA_OOM, 0), agent("Worker group FAILED. 2/3 attempts left; will restart worker group"), traceback(BAD_LABEL, 1), lost(0)], "crash exception 1"),
    "a second run in the same log": ([traceback(CUDA_OOM, 0), torchrun({0: 1}, [1, 2, 3], day=3), agent(BANNER, "09:00:00"), TIMEOUTS], "hang missed-collective 2"),
    "a requeue after preemption": ([cancelled("PREEMPTION", "08:00:00"), steps(1, minute="10:09"), traceback(BAD_LABEL, 1)], "crash exception 1"),
    "a second run in another file": ({"old.log": [traceback(CUDA_OOM, 0), torchrun({0: 1}, [1], day=3)], "new.log": [steps(1, minute="10:09"), torchrun({1: -11}, [0])]}, "crash signal 1"),
    "a second attempt's folder": ({"run/attempt_0/0/stderr.log": traceback(CUDA_OOM, 0), "run/attempt_1/1/stderr.log": traceback(BAD_LABEL, 1)}, "crash exception 1"),
    "two hosts' logs, one after the other": ([agent(BANNER, "09:00:00"), steps(1, minute="10:09"), traceback(BAD_LABEL, 1), torchrun({1: 1}, [0]), agent(BANNER, "09:00:01"), steps(1, minute="10:09"), lost(2, 3), torchrun({2: 1, 3: 1}, [], 2, "n2")], "crash exception 1"),
    "hosts in different zones": ({"a.log": TIMEOUTS, "b.log": torchrun({2: -11}, [], 2, "n2", "19:00:01")}, "crash signal 2"),
    "the turn of the year": ({"a.log": "F1231 23:59:50.000000 9 a.cc:1] Core halted unexpectedly: x", "b.log": "F0101 00:00:20.000000 9 a.cc:1] Check failed: ok"}, "crash device-fault"),
}  # fmt: skip


@pytest.mark.parametrize("name", CASES)
def test_verdict(name, tmp_path):
    check(tmp_path, *CASES[name])


def test_the_host_of_a_failed_device_is_named(tmp_path):
    files = {"job.log": traceback(LAUNCH_FAILURE, 1), "journal": xid(48, "Mar 04 10:00:01 n7 kernel:")}

    assert diagnosis_of(tmp_path, files).verdict.hosts == ("n7",)


def test_a_failed_node_is_named_and_the_batch_host_is_not(tmp_path):
    log = ["srun: error: Node failure on n2", cancelled("NODE FAILURE, SEE SLURMCTLD LOG")]

    assert diagnosis_of(tmp_path, log).verdict.hosts == ("n2",)


def test_what_was_set_aside_is_shown_as_earlier(tmp_path):
    files = {"job.log": [CAUGHT, steps(1), KILLED], "dmesg": oom_kill(555, "[Tue Feb 25 10:10:02 2025]")}

    timeline = diagnosis_of(tmp_path, files).timeline

    assert [moment.role for moment in timeline[:3]] == ["earlier", "earlier", "first"]
    assert "2025-02-25 10:10:02" in {moment.time for moment in timeline}
