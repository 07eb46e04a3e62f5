"""How fast `report` reads a long log, and in how much memory: 1 GB of each kind of training output."""

import random
import tempfile
from collections.abc import Callable
from pathlib import Path

from benchmarks.timed_report import report_on

SIZE = 1 << 30
FAILURE = (
    "[rank3]: Traceback (most recent call last):\n"
    '[rank3]:   File "/srv/train.py", line 88, in main\n'
    "[rank3]: ValueError: the loss is not finite\n"
)


def plain(step: int, loss: float) -> str:
    return f"epoch {step // 9000} step {step} loss {loss:.4f} lr {loss / 7000:.2e} tokens/s {loss * 9e4:.0f}\n"


def prefixed(step: int, loss: float) -> str:
    stamp = f"2025-03-04T05:{step // 60 % 60:02}:{step % 60:02}.{step:09}Z"
    return f"{stamp} {step % 16:2}: [default{step % 8}]:[rank{step % 128}]: INFO {plain(step, loss)}"


def progress_bars(step: int, loss: float) -> str:
    bar = f"\r\x1b[32mEpoch 3: {step % 100}%|\u2588\u258c  | {step}/99999 [21:12<8:24:40, 2.23it/s, {loss=:.3f}]\x1b[0m"
    return bar if step % 1000 else f"{bar}\n"


def json_lines(step: int, loss: float) -> str:
    return f'{{"log":"{plain(step, loss)[:-1]}\\n","stream":"stdout","time":"2025-03-04T05:06:07.{step:09}Z"}}\n'


def errors(step: int, loss: float) -> str:
    return (
        f"[rank{step % 128}]: RuntimeError: [../gloo/transport/tcp/pair.cc:534] "
        f"Connection closed by peer [192.0.2.{step % 250}]:{step % 60000}\n"
    )


KINDS: dict[str, tuple[Callable[[int, float], str], int]] = {
    "plain": (plain, SIZE),
    "stamped and prefixed": (prefixed, SIZE),
    "progress bars": (progress_bars, SIZE),
    "JSON lines": (json_lines, SIZE),
    "an error on every line": (errors, SIZE // 40),
}


def write_log(path: Path, line: Callable[[int, float], str], size: int) -> None:
    chance = random.Random(0)
    block = "".join(line(step, chance.random()) for step in range(1, 20_001)).encode()
    with path.open("wb") as log:
        while log.tell() < size:
            log.write(block)
        log.write(f"\n{FAILURE}".encode())


def main() -> None:
    print(f"{'output':24} {'MB':>6} {'MB/s':>6} {'peak MB':>8} {'time, against a tenth':>22}")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "job.log")
        for name, (line, size) in KINDS.items():
            write_log(path, line, size // 10)
            tenth = report_on(path)
            write_log(path, line, size)
            whole = report_on(path)
            if line is not errors and whole.verdict["culprits"] != [3]:
                raise SystemExit(f"wrong verdict on {name} output: {whole.verdict['summary']}")
            megabytes = path.stat().st_size / 1e6
            speed, growth = megabytes / whole.seconds, whole.seconds / tenth.seconds
            print(f"{name:24} {megabytes:6.0f} {speed:6.0f} {whole.peak_bytes / 1e6:8.0f} {growth:21.1f}x", flush=True)
