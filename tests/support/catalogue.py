"""The scenarios, by name. They drive the live tests, the samples and the accuracy benchmark."""

from dataclasses import replace

from tests.support.scenario import Scenario

TORCH = Scenario("torch", "train_torch.py", "torchrun")
MESH = Scenario("torch", "train_mesh.py", "multiprocessing", size=4)
PIPELINE = Scenario("torch", "train_pipeline.py", "multiprocessing", size=4)
FLAT = Scenario("torch", "train_flat.py", "torchrun")
XLA = Scenario("xla", "train_xla.py", "xla", size=4)
TPU = replace(XLA, chips=4)
POD = replace(XLA, chips=2, hosts=2, order=(2, 0, 3, 1))
SPMD = replace(XLA, launcher="spmd", size=2, chips=2, hosts=2, order=(1, 0))
JAX = Scenario("jax", "train_jax.py", "arguments")
JAX_POD = replace(JAX, launcher="tpu", style="jit", size=2, chips=2, hosts=2, order=(1, 0))
LIGHTNING = Scenario("frameworks", "train_lightning.py", "lightning")
TRAINER = Scenario("frameworks", "train_trainer.py", "torchrun")
ACCELERATE = Scenario("frameworks", "train_accelerate.py", "torchrun")
FSDP = Scenario("frameworks", "train_fsdp.py", "torchrun")
NCCL = Scenario("torch-cuda", "train_nccl.py", "multiprocessing", on_gpus=True)
NCCL_MESH = replace(NCCL, script="train_nccl_mesh.py", size=4)
NCCL_DIRECT = replace(NCCL, script="serve_nccl.py")
FORKED = replace(TORCH, launcher="multiprocessing")  # imports torch once, so it starts soonest
PACE = 0.03
NO_RECORDER = {"TORCH_FR_BUFFER_SIZE": "0"}
TIMING = {"TORCH_NCCL_ENABLE_TIMING": "1"}
PREFETCH = 8
"""MpDeviceLoader moves this many batches at once, so it starves only at a multiple."""


def plant(job, fault, *culprits, **changes):
    return replace(job, fault=fault, culprits=culprits, **changes)


def on_second_backend(job):
    """`nccl2`, which is the default from torch 2.15 and has a Flight Recorder only from then."""
    return replace(job, env={**job.env, "TORCH_DIST_USE_NCCL2": "1"}, records_calls=False)


_GLOO = {
    "sleep": plant(TORCH, "sleep", 2, size=4),
    "sleep-rank0": plant(TORCH, "sleep", 0, size=2),
    "spawn-event": plant(TORCH, "event", 1, launcher="spawn", style="ddp"),
    "spawn-rank0": plant(TORCH, "sleep", 0, launcher="spawn"),
    "fork-busy-loop": plant(FORKED, "busy-loop", 1, style="async"),
    "mpirun-subprocess": plant(TORCH, "subprocess", 1, launcher="mpirun", size=2),
    "shell-socket": plant(TORCH, "socket", 0, launcher="shell", size=2),
    "two-culprits": plant(FORKED, "sleep", 1, 3, size=4, style="ddp"),
    "flat-sleep": plant(FLAT, "inline-sleep", 1),
    "flat-fewer-batches": plant(FLAT, "fewer-batches", 0),
    "mesh": plant(MESH, "sleep", 3),
    "mesh-wrapped": plant(MESH, "event", 2, step=1100),
    "pipeline": plant(PIPELINE, "sleep", 2),
    "group-order": plant(MESH, "group-order", 1),
    "other-op": plant(FORKED, "other-op", 2),
    "other-shape": plant(FORKED, "other-shape", 1),
    "lone-barrier": plant(FORKED, "lone-barrier", 0, style="ddp"),
    "fewer-batches": plant(FORKED, "fewer-batches", 1),
    "ddp-fewer-batches": plant(FORKED, "fewer-batches", 2, style="ddp"),
    "loader": plant(TORCH, "loader", 1),
    "queue": plant(FORKED, "queue", 2, style="async"),
    "file": plant(FORKED, "file", 0),
    "file-lock": plant(FORKED, "file-lock", 0, 1, 3, size=4),
    "deadlock": plant(FORKED, "deadlock", 1),
    "gil": plant(FORKED, "gil", 2),
    "gil-regex": plant(FORKED, "gil-regex", 0),
    "sigstop": plant(FORKED, "sigstop", 1, pace=PACE),
    "debugger": plant(FORKED, "debugger", 2, pace=PACE),
    "breakpoint": plant(TORCH, "breakpoint", 0, size=2),
    "never-joins": plant(TORCH, "never-joins", 1),
    "fork-never-joins": plant(FORKED, "never-joins", 2),
    "teardown": plant(TORCH, "teardown", 1),
    "straggler": plant(FORKED, "straggler", 2),
    "straggler-busy": plant(FORKED, "straggler-busy", 0, style="ddp"),
    "healthy": replace(FORKED, pace=PACE),
    "healthy-ddp": replace(FORKED, style="ddp"),
    "healthy-pipeline": replace(PIPELINE, pace=PACE),
    "raise": plant(TORCH, "raise", 1, ends=True),
    "segfault": plant(TORCH, "segfault", 2, ends=True),
}
# These need the groups' numbers, which each version of torch lays out in its own way.
_BY_NUMBERS = ("mesh", "mesh-wrapped", "group-order", "other-op", "fewer-batches", "healthy")

_NCCL = {
    "sleep": plant(NCCL, "sleep", 1, launcher="torchrun", size=2),
    "ddp-event": plant(NCCL, "event", 2, style="ddp"),
    "fsdp-sleep": plant(NCCL, "sleep", 0, style="fsdp"),
    "ahead-sleep": plant(NCCL, "sleep", 1, style="ahead"),
    "loader": plant(NCCL, "loader", 2),
    "backward-hook": plant(NCCL, "backward-hook", 1, style="ddp"),
    "sigstop": plant(NCCL, "sigstop", 0, pace=PACE),
    "fewer-batches": plant(NCCL, "fewer-batches", 1, style="ddp"),
    "lone-barrier": plant(NCCL, "lone-barrier", 0),
    "other-op": plant(NCCL, "other-op", 2),
    "other-shape": plant(NCCL, "other-shape", 1),
    "other-shape-unrecorded": plant(NCCL, "other-shape", 2, env=NO_RECORDER, records_calls=False),
    "other-gather": plant(NCCL, "other-gather", 0),
    "other-all-to-all": plant(NCCL, "other-all-to-all", 1),
    "stuck-gpu": plant(NCCL, "stuck-gpu", 1, env=TIMING),
    "never-joins": plant(NCCL, "never-joins", 2),
    "timeout": plant(NCCL, "sleep", 1, launcher="torchrun", ends=True, env={"GROUP_TIMEOUT": "20"}),
    "straggler": plant(NCCL, "straggler", 2),
    "healthy": replace(NCCL, style="ddp", pace=PACE),
    "healthy-fsdp": replace(NCCL, style="fsdp", size=2),
    "mesh-sleep": plant(NCCL_MESH, "sleep", 3),
    "mesh-never-splits": plant(NCCL_MESH, "never-splits", 2),
    "mesh-healthy": replace(NCCL_MESH, pace=PACE),
    "direct-sleep": plant(NCCL_DIRECT, "sleep", 1),
    "direct-other-op": plant(NCCL_DIRECT, "other-op", 2),
}
# These need what each backend keeps in its own way.
_BY_BACKEND = (
    *("ddp-event", "other-op", "other-shape", "other-all-to-all", "stuck-gpu"),
    *("timeout", "straggler", "healthy", "mesh-sleep"),
)

_XLA = {
    "sleep": plant(XLA, "sleep", 5, size=8),
    "event": plant(XLA, "event", 0, style="loader"),
    "fewer-batches": plant(XLA, "fewer-batches", 2),
    "lone-save": plant(XLA, "lone-save", 0),
    "lone-mesh-reduce": plant(XLA, "lone-mesh-reduce", 0),
    "raise": plant(XLA, "raise", 3),
    "raise-master": plant(XLA, "raise", 0),
    "other-shape": plant(XLA, "other-shape", 1),
    "loader": plant(XLA, "loader", 1, style="loader", step=PREFETCH),
    "deadlock": plant(XLA, "deadlock", 2),
    "straggler": plant(XLA, "straggler", 3),
    "recompile": plant(XLA, "recompile", 2),
    "healthy": replace(XLA, pace=PACE),
}


def _on_tpus(job):
    return {
        "sleep": plant(job, "sleep", 2),
        "ahead-event": plant(job, "event", 1, style="loader"),
        "fewer-batches": plant(job, "fewer-batches", 2),
        # Unless it is the first on its host, core 0 gets through `xm.save`, and waits where the others do.
        "lone-save": plant(job, "lone-save", 0, records_calls=not job.order),
        "lone-mesh-reduce": plant(job, "lone-mesh-reduce", 0),
        "raise": plant(job, "raise", 1),
        "loader": plant(job, "loader", 2, style="loader", step=PREFETCH),
        "other-shape": plant(job, "other-shape", 3),
        "other-graph": plant(job, "other-graph", 2),
        "ahead-other-graph": plant(job, "other-graph", 3, style="loader"),
        "wedge": plant(job, "wedge", 1),
        "straggler": plant(job, "straggler", 3),
        "healthy": replace(job, pace=PACE),
    }


_SPMD = {
    "sleep": plant(SPMD, "sleep", 1),
    "loader": plant(SPMD, "loader", 0, step=PREFETCH),
    "other-graph": plant(SPMD, "other-graph", 0, size=3, hosts=3, order=(1, 2, 0)),
    "healthy": replace(SPMD, pace=PACE),
}

_JAX = {
    "sleep": plant(JAX, "sleep", 1),
    "jit-event": plant(JAX, "event", 0, style="jit"),
    "mpirun-socket": plant(JAX, "socket", 1, launcher="mpirun", size=2),
    "other-op": plant(JAX, "other-op", 2),
    "fewer-batches": plant(JAX, "fewer-batches", 1),
    "jit-fewer-batches": plant(JAX, "fewer-batches", 2, style="jit"),
    "raise": plant(JAX, "raise", 2),
    "sigstop": plant(JAX, "sigstop", 1, pace=PACE),
    "never-joins": plant(JAX, "never-joins", 2),
    "teardown": plant(JAX, "teardown", 1),
    "straggler": plant(JAX, "straggler", 0, style="jit"),
    "healthy": replace(JAX, pace=PACE),
}

_JAX_POD = {
    "sleep": plant(JAX_POD, "sleep", 1),
    "raise": plant(JAX_POD, "raise", 0),
    "other-graph": plant(JAX_POD, "other-graph", 2, size=3, hosts=3, order=(2, 0, 1)),
    "healthy": replace(JAX_POD, pace=PACE),
}

_SKIPS = {
    "nccl": plant(NCCL, "skip-step", 0, 2, script="skip_nccl.py"),
    "xla": plant(XLA, "skip-step", 2, script="skip_xla.py"),
    "tpu": plant(TPU, "skip-step", 0, 1, 3, script="skip_xla.py"),
    "jax": plant(JAX, "skip-step", 1, size=2, script="skip_jax.py"),
}

_FRAMEWORKS = {
    "lightning-lone-checkpoint": plant(LIGHTNING, "lone-checkpoint", 0),
    "lightning-lone-metric": plant(LIGHTNING, "lone-metric", 0),
    "lightning-fewer-batches": plant(LIGHTNING, "fewer-batches", 1),
    "lightning-epoch-end": plant(LIGHTNING, "epoch-end", 0),
    "lightning-raise": plant(LIGHTNING, "raise", 1, ends=True),
    "lightning-healthy": replace(LIGHTNING, pace=PACE, size=2),
    "trainer-lone-evaluate": plant(TRAINER, "lone-evaluate", 0),
    "trainer-lone-metric": plant(TRAINER, "lone-metric", 0),
    "trainer-epoch-end": plant(TRAINER, "epoch-end", 1),
    "trainer-raise": plant(TRAINER, "raise", 2, ends=True),
    "accelerate-lone-checkpoint": plant(ACCELERATE, "lone-checkpoint", 0),
    "accelerate-lone-metric": plant(ACCELERATE, "lone-metric", 0),
    "accelerate-fewer-batches": plant(ACCELERATE, "fewer-batches", 2),
    "accelerate-segfault": plant(ACCELERATE, "segfault", 1, ends=True),
    "fsdp-lone-checkpoint": plant(FSDP, "lone-checkpoint", 0),
    "fsdp-fewer-batches": plant(FSDP, "fewer-batches", 1),
    "fsdp-sleep": plant(FSDP, "sleep", 2),
    "fsdp-raise": plant(FSDP, "raise", 1, ends=True),
}

SCENARIOS = {
    **{f"torch-{name}": job for name, job in _GLOO.items()},
    # The xla runtime's torch is 2.9, whose Flight Recorder is off.
    **{f"torch2.9-{name}": replace(job, runtime="xla") for name, job in _GLOO.items()},
    **{f"torch-old-{name}": replace(_GLOO[name], runtime="torch-old") for name in _BY_NUMBERS},
    **{f"torch-new-{name}": replace(_GLOO[name], runtime="torch-new") for name in _BY_NUMBERS},
    **{f"nccl-{name}": job for name, job in _NCCL.items()},
    **{f"nccl2-{name}": on_second_backend(_NCCL[name]) for name in _BY_BACKEND},
    **{f"nccl-new-{name}": replace(_NCCL[name], runtime="torch-new") for name in _BY_BACKEND},
    **{f"xla-{name}": job for name, job in _XLA.items()},
    **{f"tpu-{name}": job for name, job in _on_tpus(TPU).items()},
    **{f"pod-{name}": job for name, job in _on_tpus(POD).items()},
    "tpu-master-saves": plant(TPU, "lone-save", 0, script="master_xla.py"),
    "tpu-master-reads": plant(TPU, "lone-read", 0, script="master_xla.py"),
    "xla-master-reduces": plant(XLA, "lone-mesh-reduce", 0, script="master_xla.py"),
    "pod-late-host": plant(POD, "late-host"),
    **{
        f"tpu{version}-other-graph": plant(TPU, "other-graph", 1, runtime=f"xla{version}") for version in ("2.7", "2.8")
    },
    **{f"spmd-{name}": job for name, job in _SPMD.items()},
    **{f"jax-pod-{name}": job for name, job in _JAX_POD.items()},
    **{f"jax-{name}": job for name, job in _JAX.items()},
    **{f"{name}-skip-step": job for name, job in _SKIPS.items()},
    **_FRAMEWORKS,
}
