"""The last lines of the job's output, and its variables, in a dump."""

import sys

import pytest

from tests.probe.helpers import QUICK, collect
from tests.support.polling import wait_for

SCRIPT = """
import os, sys, time
class Holder:
    def __init__(self):
        self.rows, self.title, self.api_key = [1, 2, 3], "a-private-title", 123456789
    def wait(self, limit):
        if len(self.rows) > limit:
            open("pid", "w").write(str(os.getpid()))
            time.sleep(600)
print("an old line\\n" * 1000 + "password=hunter2hunter2 " + os.environ["HF_TOKEN"] + "\\nthe last words", flush=True)
Holder().wait(2)
"""


def collect_from(sandbox, redirection, *options):
    (sandbox.folder / "job.py").write_text(SCRIPT)
    sandbox.start(["sh", "-c", f"{sys.executable} job.py {redirection}"], env={"HF_TOKEN": "plainsecretword"})
    pid = wait_for(lambda: (sandbox.folder / "pid").exists() and (sandbox.folder / "pid").read_text())
    return collect(sandbox, "--pid", pid, *QUICK, *options), int(pid)


@pytest.mark.parametrize("redirection", ["", "> own.log", "| tee copy.log > /dev/null", "2>&1 | cat"])
def test_the_tail_is_taken_wherever_the_output_goes_less_its_secrets(sandbox, redirection):
    dump, pid = collect_from(sandbox, redirection)

    tails = [dump.json(path.name) for path in dump.folder.glob("output-*.json")]
    assert [(tail["writers"], tail["lines"][-1], len(tail["lines"])) for tail in tails] == [
        ([pid], "the last words", 300)
    ]
    assert "hunter2hunter2" not in "".join(tails[0]["lines"]) and "plainsecretword" not in dump.everything()


def test_the_tail_can_be_left_out(sandbox):
    dump, _ = collect_from(sandbox, "", "--no-output-tail")

    assert not list(dump.folder.glob("output-*"))


def test_variables_give_numbers_and_lengths_and_no_string_or_secret(sandbox):
    dump, pid = collect_from(sandbox, "")

    values = dump.json(dump.last(pid, "variables.json"))["frames"][0]["values"]
    assert (values["limit"], values["len(self.rows)"]) == ("2", "3")
    assert "123456789" not in str(values) and "a-private-title" not in str(values)
    (statements,) = dump.json("source.json")["statements"].values()
    assert [each["test"] for each in statements if each["kind"] == "if"] == ["len(self.rows) > limit"]
