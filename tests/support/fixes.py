"""The fixes that we advise for the scenarios, each as the edit that follows the advice."""

from dataclasses import replace

from tests.support.catalogue import SCENARIOS
from tests.support.scenario import JOBS

STEPS = 12
"""In the epoch of a mended job. Every fault strikes before that."""


def _decide_alike(votes):
    return {"if not rows:": f"if {votes}:"}


# `xm.mesh_reduce` needs real results, so the CPU client. There, every new graph must be compiled in turns.
_ALWAYS_IN_TURNS = {"xla_on_cpu.prepare(": "xla_on_cpu.WARM_UP_SYNCS = 1000\nxla_on_cpu.prepare("}
_SAME_GRAPH = {'if fault == "other-graph":': "if step == plan.step:"}
_OUT_OF_THE_IF = {"xm.is_master_ordinal(local=False) and ": ""}
_LOOP = "    for step, (inputs, targets) in enumerate(loader):"
_OTHER_OP = 'plan.strikes(index, step) == "other-op"'
_JAX_LOOP = "range(plan.batches(index))"

FINISHES = {
    "tpu-master-saves": {"Every core must call `xm.save`": _OUT_OF_THE_IF},
    "tpu-master-reads": {"out of the `if`": _OUT_OF_THE_IF},
    "xla-master-reduces": {"out of the `if`": _OUT_OF_THE_IF | _ALWAYS_IN_TURNS},
    "tpu-other-graph": {"the same graphs": _SAME_GRAPH},
    "tpu-other-shape": {"same shapes": {"64 if fault else 32": "64"}},
    "xla-skip-step": {"decide alike": _decide_alike('xm.mesh_reduce("skip", not rows, any)') | _ALWAYS_IN_TURNS},
    "xla-fewer-batches": {
        "agree on the smallest count": {
            _LOOP: '    steps = xm.mesh_reduce("steps", len(loader), min)\n'
            "    for step, (inputs, targets) in zip(range(steps), loader):",
            **_ALWAYS_IN_TURNS,
        },
        "`DistributedSampler`": {
            "    train(model, MpDeviceLoader(make_loader(index, plan),": (
                "    rows = [(torch.ones(8), torch.ones(1))] * 99\n"
                "    sampler = torch.utils.data.DistributedSampler(rows, plan.size, index, drop_last=True)\n"
                "    train(model, MpDeviceLoader(torch.utils.data.DataLoader(rows, 4, sampler=sampler),"
            ),
            **_ALWAYS_IN_TURNS,
        },
    },
    "spmd-other-graph": {"the same graphs": _SAME_GRAPH},
    "jax-fewer-batches": {
        "`multihost_utils.process_allgather`": {
            _JAX_LOOP: "range(multihost_utils.process_allgather(np.int32(plan.batches(index))).min())"
        }
    },
    "jax-skip-step": {"decide alike": _decide_alike("multihost_utils.process_allgather(not rows).any()")},
    "jax-other-op": {"decide alike": {_OTHER_OP: f"multihost_utils.process_allgather({_OTHER_OP}).any()"}},
    "jax-pod-other-graph": {
        "same collective calls": {'plan.strikes(index, step) == "other-graph"': "step == plan.step"}
    },
}
"""By scenario, then by words that its advice must hold: the replacements in the source after which the job finishes."""

RAISES = {
    "torch-loader": {
        "`DataLoader(timeout=...)`": (
            {
                'train(model, make_loader(rank, plan, workers=2 if plan.fault == "loader" else 0),': (
                    "train(model, torch.utils.data.DataLoader(make_loader(rank, plan).dataset, 4, num_workers=2, "
                    "timeout=20),"
                )
            },
            "DataLoader timed out",
        )
    },
    "tpu-raise": {
        "in a `try`": (
            {
                "torch_xla.launch(main,": "torch_xla.launch(print_failure,",
                "def start(plan):": "def print_failure(*arguments):\n"
                "    try:\n"
                "        main(*arguments)\n"
                "    except Exception as error:\n"
                '        print("failed:", error, flush=True)\n'
                "        raise\n\n\n"
                "def start(plan):",
            },
            "failed: label 1000",
        )
    },
}
"""The same for advice that only turns a silent hang into an error: the replacements, and what the job then prints."""

SPEEDS_UP = {"xla-recompile": {"pad to a few fixed sizes": {"length=step": "length=64"}}}
"""The same for advice after which a slow job no longer compiles at every step."""


def advice_for(name):
    """The words that a scenario's advice must hold."""
    return [words for table in (FINISHES, RAISES, SPEEDS_UP) for words in table.get(name, ())]


def edited(source, replacements):
    for old, new in replacements.items():
        assert source.count(old) == 1, old
        source = source.replace(old, new)
    return source


def mended(sandbox, name, replacements, steps=STEPS):
    """A scenario with its fault still planted, and an edited copy of its script."""
    scenario = SCENARIOS[name]
    source = edited((JOBS / scenario.script).read_text(), replacements)
    (sandbox.folder / "mended.py").write_text(f"import plan\nplan.ENDLESS = {steps}\n{source}")
    return replace(scenario, script="../run/mended.py", env={**scenario.env, "PYTHONPATH": "/srv/train"})
