"""vLLM and SGLang, from stacks in the shape that their sources give: vLLM 0.36 and SGLang 1.0."""

import json

import pytest

import postmortem

EXECUTOR, SHM = "vllm/v1/executor/multiproc_executor.py", "vllm/distributed/device_communicators/shm_broadcast.py"
CORE, SCHEDULER = "vllm/v1/engine/core.py", "sglang/srt/managers/scheduler.py"
C10D = "torch/distributed/distributed_c10d.py"

DEQUEUE = [("acquire_read", SHM), ("dequeue", SHM)]
WORKER_LOOP = [("worker_busy_loop", EXECUTOR), ("worker_main", EXECUTOR)]
IN_THE_MODEL = [("forward", "vllm/model_executor/models/llama.py"), ("_execute_worker_rpc", EXECUTOR), *WORKER_LOOP]
IDLE_WORKER, REDUCING = [*DEQUEUE, *WORKER_LOOP], [("all_reduce", C10D), *IN_THE_MODEL]
IN_A_HOOK = [("wait", "threading.py"), ("publish", "hooks.py"), *IN_THE_MODEL]
CORE_LOOP = [("run_busy_loop", CORE), ("run_engine_core", CORE)]
WAITING_CORE = [*DEQUEUE, ("get_response", EXECUTOR), ("result", EXECUTOR), ("step", CORE), *CORE_LOOP]
QUEUE = [("wait", "threading.py"), ("get", "queue.py")]
IDLE_CORE = [*QUEUE, ("_process_input_queue", CORE), *CORE_LOOP]
CLIENT = [*QUEUE, ("get_output", "vllm/v1/engine/core_client.py"), ("<module>", "ask.py")]

SCHEDULER_LOOP = [("event_loop_normal", SCHEDULER), ("run_scheduler_process", SCHEDULER)]
RECEIVING = [
    ("recv_requests", "sglang/srt/managers/scheduler_components/request_receiver.py"),
    ("ingest_requests", SCHEDULER),
    *SCHEDULER_LOOP,
]
IN_A_BATCH = [("run_batch", SCHEDULER), *SCHEDULER_LOOP]


def py_spy(pid, title, frames):
    lines = "".join(f"    {function} ({file}:7)\n" for function, file in frames)
    return (
        f'Process {pid}: {title}\nPython v3.12.3 (/usr/bin/python3.12)\n\nThread {pid} (idle): "MainThread"\n{lines}\n'
    )


def vllm(core, *workers, titles=("TP0", "TP1", "TP2", "TP3")):
    dumps = (py_spy(20 + index, f"VLLM::Worker_{titles[index]}", frames) for index, frames in enumerate(workers))
    return py_spy(11, "VLLM::EngineCore", core) + "".join(dumps)


def sglang_log(*schedulers):
    """What its watchdog prints."""
    text = "[2026-05-04 10:00:00 TP0] Decode batch. #running-req: 3, #token: 812\n"
    for rank, frames in enumerate(schedulers):
        pid, prefix = 30 + rank, f"[2026-05-04 10:05:0{rank} TP{rank}]"
        text += f"{prefix} Pyspy dump for PID {pid} (py-spy dump  --pid {pid}):\n"
        text += py_spy(pid, f"sglang::scheduler_TP{rank}", frames)
        text += f"{prefix} Scheduler watchdog timeout (self.watchdog_timeout=300, self.soft=False)\n"
    return text


@pytest.fixture
def report_on(tmp_path):
    def report(text):
        (tmp_path / "paste.txt").write_text(text)
        return json.loads(postmortem.render(postmortem.diagnose(tmp_path / "paste.txt"), "json"))

    return report


def test_the_chain_leads_from_the_client_to_a_worker(report_on):
    report = report_on(py_spy(10, "python ask.py", CLIENT) + vllm(WAITING_CORE, REDUCING, IN_A_HOOK, REDUCING))

    verdict = report["verdict"]
    assert (verdict["cause"], verdict["culprits"], verdict["location"]["file"]) == (
        "missed-collective",
        [1],
        "hooks.py",
    )
    assert "The client waits for the engine core, which waits for rank 1." in verdict["summary"]
    assert [rank["pid"] for rank in report["ranks"]] == [20, 21, 22]


def test_a_worker_is_blamed_though_its_peers_have_answered(report_on):
    verdict = report_on(vllm(WAITING_CORE, IDLE_WORKER, IN_A_HOOK))["verdict"]

    assert (verdict["outcome"], verdict["culprits"]) == ("hang", [1])


def test_workers_that_all_wait_are_not_blamed(report_on):
    verdict = report_on(vllm(WAITING_CORE, REDUCING, REDUCING))["verdict"]

    assert (verdict["outcome"], verdict["cause"], verdict["culprit_ids"]) == ("hang", "undetermined", [])


@pytest.mark.parametrize(
    ("titles", "numbers"),
    [(("PP1_TP0", "PP0_TP1", "PP0_TP0", "PP1_TP1"), [2, 1, 0, 3]), (("PP1_TP0", "PP0_TP1", "PP0_TP0"), [None] * 3)],
)
def test_several_axes_give_a_rank_only_where_every_title_is_there(report_on, titles, numbers):
    ranks = report_on(vllm(IDLE_CORE, *[IDLE_WORKER] * len(titles), titles=titles))["ranks"]

    assert [rank["rank"] for rank in sorted(ranks, key=lambda rank: rank["pid"])] == numbers


@pytest.mark.parametrize(
    "text",
    [
        vllm(IDLE_CORE, IDLE_WORKER, IDLE_WORKER),
        vllm(IDLE_CORE),
        py_spy(30, "sglang::scheduler_TP0", RECEIVING)
        + py_spy(31, "sglang::scheduler_TP1", [("broadcast", C10D), *RECEIVING]),
    ],
    ids=("vllm", "vllm-on-one-gpu", "sglang"),
)
def test_an_idle_server_is_healthy(report_on, text):
    verdict = report_on(text)["verdict"]

    assert (verdict["outcome"], verdict["culprit_ids"], verdict["suspect_ids"]) == ("healthy", [], [])


def test_a_client_that_waits_for_an_idle_server_is_not_healthy(report_on):
    verdict = report_on(py_spy(10, "python ask.py", CLIENT) + vllm(IDLE_CORE, IDLE_WORKER, IDLE_WORKER))["verdict"]

    assert (verdict["outcome"], verdict["cause"], verdict["culprit_ids"]) == ("hang", "undetermined", [])


def test_the_stacks_in_sglangs_log_name_the_rank(report_on):
    reducing = [("all_reduce", C10D), *IN_A_BATCH]
    locked = [("acquire", "filelock/_api.py"), ("build", "flashinfer/jit/core.py"), *IN_A_BATCH]
    report = report_on(sglang_log(reducing, reducing, locked, reducing))

    assert (report["verdict"]["cause"], report["verdict"]["culprits"]) == ("io-stall", [2])
    assert [(rank["rank"], rank["pid"]) for rank in report["ranks"]] == [(0, 30), (1, 31), (2, 32), (3, 33)]
