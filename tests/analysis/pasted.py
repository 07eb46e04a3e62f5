"""Builds the text that people paste: py-spy's and gdb's, for made-up processes."""

import postmortem

C10D = "torch/distributed/distributed_c10d.py"
XM = "torch_xla/core/xla_model.py"
LOOP = ["train (fit.py:40)", "<module> (fit.py:90)"]
ALL_REDUCE = [f"all_reduce ({C10D}:2900)", "wrapper (torch/distributed/c10d_logger.py:81)", *LOOP]
THREAD_START = ["run (threading.py:982)", "_bootstrap_inner (threading.py:1045)", "_bootstrap (threading.py:1002)"]


def py_spy(pid, frames, status="idle", command="python fit.py", threads=(), heading=None):
    lines = [heading] if heading else []
    lines += [f"Process {pid}: {command}", "Python v3.11.7 (/usr/bin/python3.11)", ""]
    lines += [f'Thread {pid} ({status}): "MainThread"', *(f"    {frame}" for frame in frames)]
    for index, (name, its_status, its_frames) in enumerate(threads, 1):
        lines += [f'Thread {pid * 10 + index} ({its_status}): "{name}"']
        lines += [f"    {frame}" for frame in (*its_frames, *THREAD_START)]
    return "\n".join(lines) + "\n\n"


def ranks(*stacks):
    """One dump a rank, each headed with its number. A stack is a list of frames, or that and a status."""
    pairs = [stack if isinstance(stack, tuple) else (stack, "idle") for stack in stacks]
    return "".join(py_spy(100 + rank, *pair, heading=f"rank {rank}:") for rank, pair in enumerate(pairs))


def gdb(pid, *threads):
    """The first thread is the main one."""
    blocks = []
    for index, functions in enumerate(threads):
        frames = [*functions, "__libc_start_main" if index == 0 else "start_thread"]
        header = f'Thread {index + 1} (Thread 0x7f{pid:04x}{index:02x} (LWP {pid + index}) "python"):'
        blocks.append(
            "\n".join([header, *(f"#{n}  0x00007f02 in {f} () from /x/lib.so" for n, f in enumerate(frames))])
        )
    return "\n\n".join(reversed(blocks)) + "\n"


def diagnosis_of(folder, *texts, **named):
    for name, text in {**{f"paste{index}": text for index, text in enumerate(texts)}, **named}.items():
        (folder / f"{name}.txt").write_text(text)
    return postmortem.diagnose(folder)


def ruling(folder, *texts, **named):
    verdict = diagnosis_of(folder, *texts, **named).verdict
    return verdict.outcome, verdict.cause, list(verdict.culprits)
