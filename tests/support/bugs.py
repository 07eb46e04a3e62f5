"""The scripts of tests/jobs/bugs: how each is run, the verdict that it should get, and the fixes that mend it."""

import json
import shlex
import shutil
from dataclasses import dataclass, field

from tests.support.fixes import edited
from tests.support.launch import LOG, PATIENCE, await_stillness
from tests.support.polling import wait_for
from tests.support.scenario import JOBS

FOLDER = JOBS / "bugs"
MISMATCHED, EARLY_EXIT = "hang mismatched-collective", "hang early-exit"


@dataclass(frozen=True)
class Bug:
    verdict: str
    """Its outcome and cause."""
    culprits: tuple[int, ...]
    size: int = 3
    says: tuple[str, ...] = ()
    """What the summary or the evidence must hold."""
    proven: bool | None = None
    """What `parting.proven` must be; None where there need be no parting."""
    fixes: dict[str, dict[str, str]] = field(default_factory=dict)
    """By words that the advice must hold: the replacements in the source that follow them."""
    runtime: str = "torch"
    piped_to: str = ""


def _agree_on(condition):
    return {f"if {condition}:": f"if common.on_any_rank({condition}):"}


_SAME_WAY = "decide alike"
BUGS = {
    "nan_skip": Bug(
        MISMATCHED,
        (2,),
        says=("skipped backward", "non-finite loss at step 7"),
        proven=True,
        fixes={_SAME_WAY: _agree_on("not torch.isfinite(loss)")},
    ),
    "caught_oom": Bug(
        MISMATCHED,
        (0, 2),
        says=("ran out of memory at step 4",),
        proven=True,
        fixes={"a loss of zero": {"optimizer.zero_grad()": "(model(inputs[:1]).sum() * 0).backward()"}},
    ),
    "silent_skip": Bug(MISMATCHED, (1, 2), proven=False, fixes={_SAME_WAY: _agree_on("inputs.numel() == 0")}),
    "master_metric": Bug(
        MISMATCHED, (0,), 2, proven=True, fixes={"out of the `if`": {"        dist.barrier()": "    dist.barrier()"}}
    ),
    "empty_expert": Bug(MISMATCHED, (2,), proven=False, fixes={_SAME_WAY: _agree_on("len(tokens) == 0")}),
    "uneven_shards": Bug(
        EARLY_EXIT,
        (1,),
        says=("len(loader.dataset)",),
        proven=True,
        fixes={
            "`DistributedSampler`": {
                "6 if rank == 1 else 8": "22",
                "batch_size=2": "batch_size=2, sampler=torch.utils.data.DistributedSampler(rows)",
            },
        },
    ),
    "uneven_exit": Bug("crash early-exit", (1,), fixes={"same number of steps": {"[10, 9, 10][rank]": "9"}}),
    "local_early_stop": Bug(EARLY_EXIT, (1, 2), proven=False, fixes={_SAME_WAY: _agree_on("stale >= patience")}),
    "best_checkpoint": Bug(
        MISMATCHED, (1, 2), says=("score",), proven=True, fixes={_SAME_WAY: _agree_on("score > best")}
    ),
    "accumulation": Bug(
        MISMATCHED, (1,), says=("accumulate",), proven=True, fixes={"same on every": {"32 // rows": "4"}}
    ),
    "master_evaluates": Bug(
        MISMATCHED,
        (0,),
        2,
        says=("buffers",),
        proven=True,
        fixes={
            "`model.module`": {"evaluate(model)": "evaluate(model.module)"},
            "`broadcast_buffers=False`": {"BatchNorm1d(8))": "BatchNorm1d(8)), broadcast_buffers=False"},
        },
    ),
    "unused_parameters": Bug(
        MISMATCHED,
        (1,),
        proven=True,
        fixes={
            "`find_unused_parameters=True`": {"(Captioner())": "(Captioner(), find_unused_parameters=True)"},
            "multiplied by zero": {"return hidden": "return hidden + 0 * self.vision(tokens)"},
        },
    ),
    "layer_drop": Bug(MISMATCHED, (2,), proven=False, fixes={_SAME_WAY: _agree_on("depth == dropped")}),
    "timed_save": Bug(
        MISMATCHED, (1,), proven=True, fixes={_SAME_WAY: _agree_on("step > 3 and time.time() - last_save > 900")}
    ),
    "microbatches": Bug(
        MISMATCHED, (2,), says=("n_micro",), proven=True, fixes={"same on every": {"8 if last else 4": "4"}}
    ),
    "full_pipe": Bug("hang io-stall", (0,), 2, says=("sleep (pid",), piped_to="(head -n 1; exec sleep 9999)"),
    "swallowed_error": Bug(
        "hang data-stall",
        (1,),
        2,
        says=("KeyError", "label"),
        fixes={"Fix the error": {"{} if (rank, number) == (1, 9) else ": ""}},
    ),
    "dead_producer": Bug(
        "hang data-stall",
        (1,),
        2,
        says=("ZeroDivisionError",),
        fixes={"Fix the error": {"1 / weight": "1 / max(weight, 1)"}},
    ),
    "forked_lock": Bug(
        "hang lock-deadlock",
        (1,),
        2,
        says=("fork",),
        fixes={
            "`spawn`": {'"fork"': '"spawn"'},
            "`worker_init_fn`": {
                '"fork"': '"fork", worker_init_fn=lambda _: globals().update(cache_lock=threading.Lock())'
            },
        },
    ),
    "slow_checkpoint": Bug("slow slow", (0,), 2),
    "long_call": Bug("slow slow", (0,), 2, says=("CPU",)),
    "slow_map": Bug("slow slow", (0,), 2, runtime="frameworks"),
    "trainer_stops": Bug(
        EARLY_EXIT,
        (0,),
        2,
        says=("should_training_stop",),
        proven=True,
        runtime="frameworks",
        fixes={_SAME_WAY: _agree_on("state.is_world_process_zero and state.global_step == 4")},
    ),
    "trainer_uneven": Bug(
        EARLY_EXIT,
        (1,),
        2,
        says=("step 5",),
        proven=False,
        runtime="frameworks",
        fixes={"`max_steps`": {"max_steps=100": "max_steps=5"}},
    ),
    "trainer_bad_token": Bug("crash exception", (1,), 2, says=("IndexError",), runtime="frameworks"),
    "deepspeed_saves": Bug(
        MISMATCHED,
        (0,),
        2,
        says=("save_checkpoint",),
        proven=True,
        runtime="frameworks",
        fixes={"out of the `if`": {"rank == 0 and ": ""}},
    ),
    "accelerate_waits": Bug(
        MISMATCHED,
        (0,),
        2,
        proven=True,
        runtime="frameworks",
        fixes={"out of `if accelerator.is_main_process`": {"accelerator.is_main_process and ": ""}},
    ),
    "accelerate_uneven": Bug(
        EARLY_EXIT,
        (1,),
        2,
        says=("len(loader.dataset)",),
        proven=True,
        runtime="frameworks",
        fixes={"`accelerator.prepare`": {"[rank::2]": "", "in loader:": "in accelerator.prepare(loader):"}},
    ),
    "sharded_state": Bug(
        MISMATCHED,
        (0,),
        2,
        proven=True,
        fixes={
            "keep only the printing or writing inside": {
                "(model.weight.full_tensor(),": "(whole,",
                "if rank == 0:": "whole = model.weight.full_tensor()\nif rank == 0:",
            }
        },
    ),
    "lightning_saves": Bug(
        MISMATCHED,
        (0,),
        2,
        says=("after step",),
        proven=True,
        runtime="frameworks",
        fixes={"out of `if trainer.is_global_zero`": {"trainer.is_global_zero and ": ""}},
    ),
    "lightning_uneven": Bug(
        EARLY_EXIT,
        (1,),
        2,
        says=("shards.py:10",),
        proven=False,
        runtime="frameworks",
        fixes={"`limit_train_batches`": {"make_trainer()": "make_trainer(limit_train_batches=4)"}},
    ),
    "lightning_stops": Bug(
        EARLY_EXIT, (1,), 2, proven=False, runtime="frameworks", fixes={_SAME_WAY: _agree_on('outputs["loss"] > 100')}
    ),
}


def torchrun(sandbox, bug, script, *options):
    python = sandbox.python(bug.runtime)
    return [python, python.removesuffix("python") + "torchrun", "--nproc-per-node", str(bug.size), *options, script]


def dump_of(sandbox, name):
    """Run a script until its bug has struck, and return its dump folder: a capture, or the log of a job that died."""
    bug, dumps = BUGS[name], sandbox.folder / "dumps"
    command = torchrun(sandbox, bug, f"/srv/train/bugs/{name}.py")
    if bug.piped_to:
        command = ["sh", "-c", f"{shlex.join(command)} | {bug.piped_to}"]
    job = sandbox.start(command, log=LOG, cwd="/srv/run")
    if bug.verdict.startswith("crash"):
        job.wait(PATIENCE)
        dumps.mkdir()
        shutil.copy(job.log, dumps)
        return dumps
    cue = "joined" if bug.verdict.startswith("hang") else "at work"
    wait_for(lambda: cue in job.output() or job.popen.poll() is not None, f"{name} to begin", timeout=PATIENCE)
    if cue == "joined":
        await_stillness(sandbox)
    if job.popen.poll() is not None:
        raise RuntimeError(f"{name} has ended:\n{job.output()}")
    sandbox.postmortem("collect", "--pid-all", cwd="/srv/run", check=True)
    return dumps


def marked_line(name):
    lines = (FOLDER / f"{name}.py").read_text().splitlines()
    return next((number for number, line in enumerate(lines, 1) if line.endswith("# BUG")), None)


def expected(name):
    """The right answer, in the form that a scenario gives it."""
    bug, lines = BUGS[name], (FOLDER / f"{name}.py").read_text().splitlines()
    outcome, cause = bug.verdict.split()
    answer = {"outcome": outcome, "cause": cause, "also_acceptable": [], "culprits": list(bug.culprits)}
    statement = lines[marked_line(name) - 1].removesuffix("# BUG").strip()
    return {**answer, "location": None, "parting": statement, "mentions": list(bug.says)}


def is_exact(name, verdict):
    bug = BUGS[name]
    return f"{verdict['outcome']} {verdict['cause']}" == bug.verdict and verdict["culprits"] == list(bug.culprits)


def mistakes(name, verdict):
    """In words, each way in which a verdict departs from the right answer. A log does not show the line."""
    bug, parting, found = BUGS[name], verdict["parting"], []
    if not is_exact(name, verdict):
        found.append("says {outcome} {cause} {culprits}".format_map(verdict))
    place = parting or verdict["location"] or {}
    if marked_line(name) not in (None, place.get("line")) and not bug.verdict.startswith("crash"):
        found.append(f"points to line {place.get('line')}, not {marked_line(name)}")
    if bug.proven is not None and (parting or {}).get("proven") != bug.proven:
        found.append(f"has a parting that is {'not ' * bug.proven}proven")
    told, advice = json.dumps([verdict["summary"], verdict["evidence"]]), " ".join(verdict["next_steps"])
    found += [f"does not say {words}" for words in bug.says if words not in told]
    return found + [f"does not advise {words}" for words in bug.fixes if words not in advice]


def run_mended(sandbox, name, replacements):
    """Run an edited copy of a script to its end."""
    (sandbox.folder / "mended.py").write_text(edited((FOLDER / f"{name}.py").read_text(), replacements))
    command = torchrun(sandbox, BUGS[name], "mended.py")
    return sandbox.run(command, env={"PYTHONPATH": "/srv/train/bugs"}, cwd="/srv/run")
