"""Conditions of the user's source, worked out from a dump's values."""

import pytest

from postmortem.analysis.parting.conditions import evaluate, names_in
from postmortem.model.common import ProcessIds

VALUES = {
    "step": "5",
    "every": "0",
    "loss": "nan",
    "image": "None",
    "done": "False",
    "args.limit": "0.5",
    "batch": "<Tensor>",
    "len(batch)": "0",
    "rows": "<list>",
    "len(rows)": "3",
}


@pytest.mark.parametrize(
    ("test", "truth"),
    [
        ("step % 10 == 5 and not done", True),
        ("(step + 1) % 4 == 0 or done", False),
        ("0 < args.limit < 1", True),
        ("step > -1", True),
        ("loss != loss", True),
        ("image is not None", False),
        ("batch is None", False),
        ("len(batch) == 0", True),
        ("batch.size(0) > 0", False),
        ("batch.shape[0] == 0", True),
        ("rows", True),
        ("step in (4, 5)", True),
        ("dist.get_rank() == 2", True),
        ("int(os.environ['RANK']) != 2", False),
        ("accelerator.is_main_process", False),
        ("(rank, other) == (1, 5)", False),
        ("done and anything()", False),
        # What the values do not decide.
        ("batch", None),
        ("(rank, other) == (2, 5)", None),
        ("not done and anything()", None),
        ("dist.get_rank(group) == 2", None),
        ("xm.is_master_ordinal()", None),
        ("mode == 'train'", None),
        ("step % every == 0", None),
        ("9 ** 9 ** 9 ** 9 > 0", None),
        ("__import__('os').abort()", None),
        ("token == <hidden>", None),
        ("(" * 300, None),
    ],
)
def test_truth(test, truth):
    assert evaluate(test, VALUES, ProcessIds(rank=2)) is truth


def test_a_condition_reads_variables_and_whatever_functions_may_give():
    assert names_in("len(self.rows) > max(n, 1) and time.time() > end") == ("self.rows", "n", "time.time", "end")
