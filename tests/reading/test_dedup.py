import subprocess

import pytest

from tests.support import POSTMORTEM

GDB = """\
Thread 4 (Thread 0x7f04 (LWP 93) "alone"):
#0  0x00007f09 in read (fd=3) at read.c:1

Thread 3 (LWP 92):

Thread 2 (Thread 0x7f02 (LWP 91) "python"):
#0  0x00007f02 in poll (n=1, arg1=5, p=p@entry=0x55, x=-1.5) at poll.c:29
#1  0x00007f03 in run () from /x/lib.so

Thread 1 (Thread 0x7f01 (LWP 90) "python"):
#0  0x00006e02 in poll (n=2, arg1=6,
    p=p@entry=0x66, x=2.5) at poll.c:29
#1  0x00006e03 in run ()
   from /x/lib.so"""

MERGED = """\
STACK (count=2):
#0  0x00007f02 in poll (n=X, arg1=X, p=p@entry=X, x=X) at poll.c:29
#1  0x00007f03 in run () from /x/lib.so

LOCATIONS:
  0x7f02
  0x7f01

STACK (count=1):
#0  0x00007f09 in read (fd=X) at read.c:1

LOCATIONS:
  0x7f04

STACK (count=1):

LOCATIONS:
  92

"""


def dedup(*arguments, text="", **options):
    options.setdefault("stdout", subprocess.PIPE)
    return subprocess.run([POSTMORTEM, "dedup", *arguments], input=text, text=True, stderr=subprocess.PIPE, **options)


@pytest.mark.parametrize("arguments", [[], ["stacks"], ["--input", "stacks"]], ids=" ".join)
def test_gdb(arguments, tmp_path):
    (tmp_path / "stacks").write_text(GDB)
    done = dedup(*arguments, text="" if arguments else GDB, cwd=tmp_path)
    assert (done.returncode, done.stdout, done.stderr) == (0, MERGED, "")


def test_google_frames_are_kept_as_they_are():
    frames = "  PC:  0x7f02: epoll_wait\n  0x5603: Foo(int)\n"
    text = f"--- Thread 7f01 (name: main/1) stack: ---\n{frames}--- Thread 7f02 (name: w/2) stack: ---\n"
    names = "  Thread 7f01 (name: main/1)\n  Thread 7f02 (name: w/2)\n"
    assert (
        dedup(text=f"{text}  [same as previous thread]\n").stdout
        == f"STACK (count=2):\n{frames}\nLOCATIONS:\n{names}\n"
    )


def test_python_stacks_merge_too():
    done = dedup(text="Thread 5 (idle)\n    f (a.py:3)\nThread 6 (idle)\n    f (a.py:3)\n")
    assert done.stdout == "STACK (count=2):\n    f (a.py:3)\n\nLOCATIONS:\n  5\n  6\n\n"


def test_control_characters_do_not_reach_the_terminal():
    assert 'f (s="\\x9b2J\\x07")' in dedup(text='Thread 1 (LWP 9):\n#0  f (s="\x9b2J\a") at a.c:1\n').stdout


@pytest.mark.parametrize(
    ("arguments", "text", "code", "message"),
    [
        ([], "hello\n", 0, "found no stacks"),
        ([], "", 1, "stdin: it is empty"),
        (["missing"], "", 1, "missing: it cannot be read: no such file"),
        (["a", "--input", "b"], "", 2, "Give one of them"),
    ],
)
def test_bad_input(arguments, text, code, message):
    done = dedup(*arguments, text=text)
    assert (done.returncode, done.stdout) == (code, "")
    assert message in done.stderr


def test_a_full_disk():
    with open("/dev/full", "w") as full:
        done = dedup(text=GDB, stdout=full)
    assert done.returncode == 1
    assert done.stderr.startswith("postmortem: Cannot write the output: No space left") and done.stderr.count("\n") == 1
