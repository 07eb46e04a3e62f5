"""Logs: long ones of one kind of line, and what a job leaves when all its ranks time out."""

import random
from collections.abc import Callable
from pathlib import Path

from benchmarks.made_up import CULPRIT

Line = Callable[[int, float], str]
WRITERS = 128
FAILURE = (
    f"[rank{CULPRIT}]: Traceback (most recent call last):\n"
    f'[rank{CULPRIT}]:   File "/srv/train.py", line 88, in main\n'
    f"[rank{CULPRIT}]: ValueError: the loss is not finite\n"
)
_NATIVE_FRAMES = (
    ("c10::Error::Error(c10::SourceLocation, std::string)", "libc10.so"),
    ("c10d::ProcessGroupNCCL::WorkNCCL::checkTimeout(std::optional<std::chrono::milliseconds>)", "libtorch_cuda.so"),
    ("c10d::ProcessGroupNCCL::watchdogHandler()", "libtorch_cuda.so"),
    ("c10d::ProcessGroupNCCL::ncclCommWatchdog()", "libtorch_cuda.so"),
    ("<unknown function>", "libtorch.so"),
    ("<unknown function>", "libc.so.6"),
    ("clone", "libc.so.6"),
)


def plain(step: int, loss: float) -> str:
    return f"epoch {step // 9000} step {step} loss {loss:.4f} lr {loss / 7000:.2e} tokens/s {loss * 9e4:.0f}\n"


def prefixed(step: int, loss: float) -> str:
    stamp = f"2025-03-04T05:{step // 60 % 60:02}:{step % 60:02}.{step:09}Z"
    return f"{stamp} {step % 16:2}: [default{step % 8}]:[rank{step % WRITERS}]: INFO {plain(step, loss)}"


def progress_bars(step: int, loss: float) -> str:
    bar = f"\r\x1b[32mEpoch 3: {step % 100}%|\u2588\u258c  | {step}/99999 [21:12<8:24:40, 2.23it/s, {loss=:.3f}]\x1b[0m"
    return bar if step % 1000 else f"{bar}\n"


def json_lines(step: int, loss: float) -> str:
    return f'{{"log":"{plain(step, loss)[:-1]}\\n","stream":"stdout","time":"2025-03-04T05:06:07.{step:09}Z"}}\n'


def errors(step: int, loss: float) -> str:
    return (
        f"[rank{step % WRITERS}]: RuntimeError: [../gloo/transport/tcp/pair.cc:534] "
        f"Connection closed by peer [192.0.2.{step % 250}]:{step % 60000}\n"
    )


def nccl_calls(step: int, loss: float) -> str:
    """As under `NCCL_DEBUG=INFO NCCL_DEBUG_SUBSYS=COLL`."""
    rank, call = step % WRITERS, step // WRITERS
    buffer = f"0x7f{int(loss * (1 << 40)):010x}"
    return (
        f"node{rank // 8}:{4000 + rank}:{4000 + rank} [{rank % 8}] NCCL INFO {('AllGather', 'AllReduce')[call % 2]}: "
        f"opCount {call:x} sendbuff {buffer} recvbuff {buffer} count {1024 << call % 4} datatype 7 op 0 root 0 "
        f"comm 0x55d0{rank:08x} [nranks={WRITERS}] stream 0x55d1{rank:08x}\n"
    )


def write_log(path: Path, line: Line, size: int) -> None:
    """About `size` bytes, and then the culprit's exception."""
    chance = random.Random(0)
    block = "".join(line(step, chance.random()) for step in range(40 * WRITERS)).encode()
    with path.open("wb") as log:
        while log.tell() < size:
            log.write(block)
        log.write(f"\n{FAILURE}".encode())


def write_timeouts(path: Path, ranks: int, with_stacks: bool = False) -> None:
    """The culprit's all-reduce has another size than the others', and its lines come last."""
    order = [rank for rank in range(ranks) if rank != CULPRIT]
    random.Random(0).shuffle(order)
    with path.open("w") as log:
        log.writelines(plain(step, 0.5) for step in range(100))
        for place, rank in enumerate([*order, CULPRIT]):
            log.write(_timeout(rank, place / ranks, with_stacks))


def _timeout(rank: int, delay: float, with_stacks: bool) -> str:
    group, size = f"[PG ID 0 PG GUID 0(default_pg) Rank {rank}]", 4096 if rank == CULPRIT else 1313793
    counters = "5531, last enqueued NCCL work: 5531, last completed NCCL work: 5530."
    caught = (
        f"[Rank {rank}] Watchdog caught collective operation timeout: WorkNCCL(SeqNum=5531, OpType=ALLREDUCE, "
        f"NumelIn={size}, NumelOut={size}, Timeout(ms)=600000) ran for {600000 + rank % 97} milliseconds before "
        "timing out."
    )
    messages = (
        caught,
        f"{group} Exception (either an error or timeout) detected by watchdog at work: {counters}",
        f"{group} Timeout at NCCL work: {counters}",
        f"[Rank {rank}] Some NCCL operations have failed or timed out.",
        f"[Rank {rank}] To avoid data inconsistency, we are taking the entire process down.",
        f"{group} Process group watchdog thread terminated with exception: {caught}",
    )
    lines = [
        f"[rank{rank}]:[E1121 10:17:{14 + delay + number * 1e-6:.9f} ProcessGroupNCCL.cpp:{616 + number}] {message}\n"
        for number, message in enumerate(messages)
    ]
    if with_stacks:
        stack = _native_stack(rank)
        lines += stack, "terminate called after throwing an instance of 'c10::DistBackendError'\n"
        lines += f"  what():  {messages[-1]}\n", stack
    return "".join(lines)


def _native_stack(rank: int) -> str:
    frames = "".join(
        f"frame #{number}: {name} + 0x96 (0x7f{rank:05x}{number:05x} in /srv/site-packages/torch/lib/{library})\n"
        for number, (name, library) in enumerate(_NATIVE_FRAMES)
    )
    return f"Exception raised from checkTimeout at ProcessGroupNCCL.cpp:618 (most recent call first):\n{frames}\n"
