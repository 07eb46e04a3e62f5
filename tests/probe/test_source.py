import json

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
