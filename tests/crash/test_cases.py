import json

import pytest

from postmortem.api.diagnose import diagnose
from tests.support import ROOT

CASES = sorted(path.parent for path in (ROOT / "tests" / "cases").glob("*/expected.json"))


@pytest.mark.parametrize("case", CASES, ids=lambda case: case.name)
def test_a_labelled_case_gets_its_verdict(case):
    expected = json.loads((case / "expected.json").read_text())

    verdict = diagnose([case / "input"]).verdict

    assert verdict.outcome in (expected["outcome"], *expected.get("also_acceptable_outcomes", ()))
    assert verdict.cause in (expected["cause"], *expected["also_acceptable"])
    assert expected["culprits"] in (None, list(verdict.culprits))
    assert verdict.next_steps
