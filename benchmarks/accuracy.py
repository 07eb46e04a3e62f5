"""How often the verdict is right, on real jobs with random faults, and how often torchfrtrace's is.

Each run's dump is kept, and a run that is already there is only scored again:

    python -m benchmarks.accuracy [--runs N] [--gpu-runs N] [--tpu-runs N] [--seed N] [--folder DIR] [--score-only]

After the random faults come the bugs that people write, in tests/jobs/bugs.
"""

import argparse
import contextlib
import json
import re
import shutil
import tempfile
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, dataclass, replace
from pathlib import Path

from tests.support import ROOT, bugs
from tests.support.capture import collect, report_on
from tests.support.faults import FAULTS
from tests.support.launch import start_job
from tests.support.polling import wait_for
from tests.support.random_scenarios import draw, draw_on_gpus, draw_on_tpus
from tests.support.sandbox import Sandbox
from tests.support.scenario import Scenario, is_exact, mistakes

RUNS = 120
GPU_RUNS = 60
TPU_RUNS = 40
SIDE_BY_SIDE = 2
FOLDER = ROOT / "build" / "accuracy"
RECORD = "run.json"


@dataclass
class Result:
    name: str
    scenario: dict
    expected: dict
    verdict: dict
    peer_blames: list[int] | None
    """The ranks that torchfrtrace names, where it applies."""


def suits_torchfrtrace(scenario: Scenario) -> bool:
    """It reads the Flight Recorder of a torch.distributed job that hangs in its collectives."""
    hangs_at_work = FAULTS[scenario.fault].outcome == "hang" and scenario.fault not in ("never-joins", "teardown")
    return scenario.runtime == "torch" and hangs_at_work


def ask_torchfrtrace(sandbox: Sandbox, scenario: Scenario) -> str:
    traces = sandbox.folder / "traces"
    traces.mkdir()
    with contextlib.suppress(TimeoutError):  # a rank that is frozen, or has lost the GIL, writes nothing
        wait_for(lambda: len(list(traces.iterdir())) == scenario.size, timeout=5)
    python = sandbox.python("torch")
    command = [python, Path(python).with_name("torchfrtrace"), traces, "--prefix", "trace_", "--allow-incomplete-ranks"]
    done = sandbox.run(command)
    return done.stdout + done.stderr


def ranks_named_by_torchfrtrace(output: str) -> list[int]:
    """Every rank that one of its findings calls missing or a culprit: it has no single verdict."""
    named = re.findall(r"(?:missing ranks: |missed FR dumps from ranks \()\{([\d, ]+)\}|Culprit rank (\d+)", output)
    return sorted({int(rank) for several, one in named for rank in (several or one).split(",")})


def run(scenario: Scenario, destination: Path) -> None:
    with_peer = suits_torchfrtrace(scenario)
    if with_peer:
        scenario = replace(scenario, env={"RECORDER_DUMPS": "/srv/run/traces"})
    with tempfile.TemporaryDirectory() as folder, Sandbox(folder) as sandbox:
        dumps = collect(sandbox, scenario, start_job(sandbox, scenario))
        peer = ask_torchfrtrace(sandbox, scenario) if with_peer else None
        shutil.rmtree(destination, ignore_errors=True)
        shutil.copytree(dumps, destination / "dumps")
    record = {"scenario": asdict(scenario), "expected": scenario.expected(), "torchfrtrace": peer}
    (destination / RECORD).write_text(json.dumps(record, indent=1))


def describe(scenario: dict) -> str:
    return "{runtime} {script} {launcher} {style}, {size} ranks: {fault} on {culprits} at {step}".format_map(scenario)


def run_if_missing(scenario: Scenario, folder: Path) -> None:
    if (folder / RECORD).exists():
        return
    print(f"{folder.name}: {describe(asdict(scenario))}", flush=True)
    try:
        run(scenario, folder)
    except (RuntimeError, TimeoutError) as error:
        print(f"{folder.name}: no dump was made: {str(error)[-500:]}", flush=True)


def score(folder: Path) -> Result:
    record = json.loads((folder / RECORD).read_text())
    peer = None if record["torchfrtrace"] is None else ranks_named_by_torchfrtrace(record["torchfrtrace"])
    return Result(folder.name, record["scenario"], record["expected"], report_on(folder / "dumps")["verdict"], peer)


def share(results: list, counts) -> str:
    return f"{sum(map(bool, map(counts, results)))} of {len(results)}"


def exact(result: Result) -> bool:
    return is_exact(result.verdict, result.expected)


def innocents(blamed: list[int], result: Result) -> set[int]:
    return set(blamed) - set(result.expected["culprits"])


def summarise(results: list[Result]) -> None:
    by_script = defaultdict(list)
    for result in results:
        by_script[result.scenario["script"]].append(result)
        if wrong := mistakes(result.verdict, result.expected):
            print(f"{result.name} ({describe(result.scenario)}) {'; '.join(wrong)}")
    healthy = [result for result in results if result.expected["outcome"] == "healthy"]
    both = [result for result in results if result.peer_blames is not None]
    rows = {
        "outcome, cause and culprits exact": share(results, exact),
        **{f"  {script}": share(some, exact) for script, some in sorted(by_script.items())},
        "and the line too": share(results, lambda r: not mistakes(r.verdict, r.expected)),
        "an innocent rank blamed": share(results, lambda r: innocents(r.verdict["culprits"], r)),
        "a healthy job called hung": share(healthy, lambda r: r.verdict["outcome"] == "hang"),
        "where torchfrtrace applies": "",
        "  culprits exact, postmortem": share(both, lambda r: r.verdict["culprits"] == r.expected["culprits"]),
        "  culprits exact, torchfrtrace": share(both, lambda r: r.peer_blames == r.expected["culprits"]),
        "  an innocent blamed, postmortem": share(both, lambda r: innocents(r.verdict["culprits"], r)),
        "  an innocent blamed, torchfrtrace": share(both, lambda r: innocents(r.peer_blames, r)),
    }
    for title, figure in rows.items():
        print(f"{title:38}{figure}")


def run_bug_if_missing(name: str, destination: Path) -> None:
    if destination.exists():
        return
    print(destination.name, flush=True)
    try:
        with tempfile.TemporaryDirectory() as folder, Sandbox(folder) as sandbox:
            shutil.copytree(bugs.dump_of(sandbox, name), destination)
    except (RuntimeError, TimeoutError) as error:
        print(f"{destination.name}: no dump was made: {str(error)[-500:]}", flush=True)


def summarise_bugs(verdicts: dict[str, dict]) -> None:
    names = list(verdicts)
    for name in names:
        if wrong := bugs.mistakes(name, verdicts[name]):
            print(f"{name} {'; '.join(wrong)}")
    healthy = [name for name in names if bugs.BUGS[name].verdict.startswith("slow")]
    rows = {
        "bugs: outcome, cause, culprits exact": share(names, lambda name: bugs.is_exact(name, verdicts[name])),
        "  and the line, values and advice": share(names, lambda name: not bugs.mistakes(name, verdicts[name])),
        "  an innocent rank blamed": share(names, lambda n: set(verdicts[n]["culprits"]) - set(bugs.BUGS[n].culprits)),
        "  long work called a hang": share(healthy, lambda name: verdicts[name]["outcome"] == "hang"),
    }
    for title, figure in rows.items():
        print(f"{title:38}{figure}")


def main(
    runs: int = RUNS,
    gpu_runs: int = GPU_RUNS,
    tpu_runs: int = TPU_RUNS,
    seed: int = 0,
    folder: Path = FOLDER,
    score_only: bool = False,
) -> None:
    scenarios = {folder / f"{seed}-{number:03}": draw(seed, number) for number in range(runs)}
    scenarios |= {folder / f"{seed}-gpu-{number:03}": draw_on_gpus(seed, number) for number in range(gpu_runs)}
    scenarios |= {folder / f"{seed}-tpu-{number:03}": draw_on_tpus(seed, number) for number in range(tpu_runs)}
    of_bugs = {name: folder / f"bug-{name}" for name in bugs.BUGS}
    with ThreadPoolExecutor(SIDE_BY_SIDE) as pool:
        if not score_only:
            list(pool.map(run_if_missing, scenarios.values(), scenarios))
            list(pool.map(run_bug_if_missing, of_bugs, of_bugs.values()))
        results = list(pool.map(score, (folder for folder in scenarios if (folder / RECORD).exists())))
    print(f"{len(results)} of {len(scenarios)} runs have a dump, in {folder}")
    summarise(results)
    summarise_bugs({name: report_on(dumps)["verdict"] for name, dumps in of_bugs.items() if dumps.exists()})


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--runs", type=int, default=RUNS)
    parser.add_argument("--gpu-runs", type=int, default=GPU_RUNS, help="further runs, over NCCL")
    parser.add_argument("--tpu-runs", type=int, default=TPU_RUNS, help="further runs, on the pretend TPU")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--folder", type=Path, default=FOLDER, help="where the dumps are kept")
    parser.add_argument("--score-only", action="store_true", help="start no job")
    main(**vars(parser.parse_args()))
