import json

import pytest

from postmortem.probe.source import Excerpts

FILLER = "    pass\n" * 10
SCRIPT = f"""\
def train():
{FILLER}    for step in range(9):
        if rank == 0:
{FILLER.replace("    ", " " * 12)}        else:
{FILLER.replace("    ", " " * 12)}            raise ValueError("bad batch", "held by a local", "r4nd0m-l00king")
"""


def test_a_traceback_gets_its_lines_and_the_headers_above_them(tmp_path):
    script = tmp_path / "train.py"
    script.write_text(SCRIPT)
    last = SCRIPT.count("\n")
    reading = {"pool": [{"failure": {"frames": [{"function": "train", "file": str(script), "line": last}]}}]}
    excerpts = Excerpts()
    excerpts.note_tracebacks(json.dumps(reading).encode(), "/proc/self")
    lines = excerpts.read(set(), {"held by a local"}).files[str(script)]
    assert [text.strip() for text in lines.values()] == [
        *("def train():", "for step in range(9):", "if rank == 0:", "else:"),
        *["pass"] * 5,
        'raise ValueError("bad batch", "<hidden>", "<hidden>")',
    ]


@pytest.mark.parametrize(("package", "is_users"), [("my_trainer", True), ("uvloop", False), ("torch", False)])
def test_an_installed_package_gets_its_lines_unless_it_is_a_known_library(package, is_users, tmp_path):
    module = tmp_path / "lib" / "python3.11" / "site-packages" / package / "loop.py"
    module.parent.mkdir(parents=True)
    module.write_text(SCRIPT)
    reading = {"pool": [{"failure": {"frames": [{"function": "train", "file": str(module), "line": 2}]}}]}
    excerpts = Excerpts()

    excerpts.note_tracebacks(json.dumps(reading).encode(), "/proc/self")

    assert (str(module) in excerpts.read(set(), set()).files) == is_users


@pytest.mark.parametrize(
    ("text", "stays"),
    [
        *((text, True) for text in ("step5.ckpt", "runs/exp_12/model.safetensors", "validation", "llama-3-8b")),
        *((text, False) for text in ("hunter2xyzzy", "correct horse battery", "a8F3k2Lq9z.txt", "Passw0rd-123")),
    ],
)
def test_a_string_that_a_local_holds_stays_if_it_is_a_plain_name_or_word(text, stays, tmp_path):
    script = tmp_path / "train.py"
    script.write_text(f'save_checkpoint("{text}")\n')
    excerpts = Excerpts()
    excerpts.want(str(script), "<module>", 1, "/proc/self")

    (line,) = excerpts.read(set(), {text}).files[str(script)].values()

    assert line == 'save_checkpoint("{}")'.format(text if stays else "<hidden>")
