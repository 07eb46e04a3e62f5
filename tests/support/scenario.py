"""One real job with one planted fault, and how to score a verdict on it."""

import ast
import json
from dataclasses import dataclass, field
from pathlib import PurePosixPath

from tests.support import ROOT
from tests.support.faults import FAULTS

JOBS = ROOT / "tests" / "jobs"


@dataclass(frozen=True)
class Scenario:
    runtime: str
    script: str
    launcher: str
    fault: str = "healthy"
    culprits: tuple[int, ...] = ()
    size: int = 3
    step: int = 5
    style: str = "plain"
    pace: float = 0.0
    env: dict[str, str] = field(default_factory=dict)
    ends: bool = False
    """The job dies of the fault, and leaves only its log."""
    on_gpus: bool = False
    chips: int = 0
    """Pretend TPUs on each host."""
    hosts: int = 1
    order: tuple[int, ...] = ()
    """The rank that the TPU runtime gives each task, where that is not the task's own number."""
    records_calls: bool = True
    """Whether torch records where a collective was called. If not, only the line of a later wait can be known."""

    def expected(self):
        """The right answer, in the form of a case's expected.json."""
        fault = FAULTS[self.fault]
        shows_its_call = self.records_calls or "mismatched-collective" not in fault.causes
        is_placed = fault.function and shows_its_call and not self.ends
        return {
            "outcome": fault.outcome,
            "cause": fault.causes[0],
            "also_acceptable": list(fault.causes[1:]),
            "culprits": sorted(self.culprits) if fault.is_traceable else [],
            "location": _locate(self.script, fault.function, fault.code) if is_placed else None,
            "parting": fault.parting,
            "mentions": list(fault.mentions),
        }


def _locate(script, function, code):
    """The file of a function, and the last line in it that holds `code`."""
    for name in (script, "chores.py"):
        source = (JOBS / name).read_text()
        lines = source.splitlines()
        spans = {"<module>": (1, len(lines))}
        for node in ast.walk(ast.parse(source)):
            if isinstance(node, ast.FunctionDef):
                spans[node.name] = (node.lineno, node.end_lineno)
        if function in spans:
            first, last = spans[function]
            line = code and max(number for number in range(first, last + 1) if code in lines[number - 1])
            return {"file": name, "function": function, "line": line}
    raise LookupError(f"neither {script} nor chores.py has a function {function}")


def is_exact(verdict, expected):
    """Whether the outcome, the cause and the culprits are all right."""
    return (
        verdict["outcome"] == expected["outcome"]
        and verdict["cause"] in (expected["cause"], *expected["also_acceptable"])
        and verdict["culprits"] == expected["culprits"]
    )


def mistakes(verdict, expected):
    """In words, each way in which a verdict departs from the right answer."""
    found = []
    if not is_exact(verdict, expected):
        said, right = ("{outcome} {cause} {culprits}".format_map(answer) for answer in (verdict, expected))
        found.append(f"says {said}, not {right}")
    if expected["location"] and not _is_at(verdict["location"], expected["location"]):
        found.append(f"points to {verdict['location']}, not {expected['location']}")
    if expected.get("parting") not in (None, (verdict["parting"] or {}).get("statement")):
        found.append(f"has the ranks part at {verdict['parting']}")
    words = json.dumps([verdict["summary"], verdict["evidence"], verdict["next_steps"]])
    return found + [f"does not mention {word}" for word in expected["mentions"] if word not in words]


def _is_at(location, right):
    return (
        location is not None
        and PurePosixPath(location["file"]).name == right["file"]
        and location["function"].rpartition(".")[2] == right["function"]
        and right["line"] in (None, location["line"])
    )
