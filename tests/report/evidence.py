"""The project's samples and cases, and a small hang: rank 2 sleeps while the others wait in an all-reduce."""

from pathlib import Path

ROOT = Path(__file__).parents[2]
INPUTS = sorted([*(path for path in ROOT.glob("sample_dumps/*") if path.is_dir()), *ROOT.glob("tests/cases/*/input")])
WAITING = "    all_reduce (torch/distributed/distributed_c10d.py:3252)\n    step (/home/alice/train.py:61)\n"
STUCK = "    publish (/home/alice/train.py:88)\n"


def py_spy(rank):
    head = f"Process {100 + rank}: python train.py --token hunter2\nPython v3.11.7 (/usr/bin/python3.11)\n\n"
    thread = f'Thread {100 + rank} (idle): "MainThread"\n'
    return head + thread + (STUCK if rank == 2 else WAITING) + "    main (/home/alice/train.py:120)\n"


def write_hang(folder, size=4):
    folder.mkdir()
    for rank in range(size):
        (folder / f"rank{rank}.txt").write_text(py_spy(rank))
    (folder / "job.log").write_text("step 1\n")
    return folder
