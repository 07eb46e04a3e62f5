"""How the processes of a training job are recognised in `/proc`."""

from __future__ import annotations

import os
import re

from postmortem.activity import roles
from postmortem.knowledge import FRAMEWORKS, launchers
from postmortem.probe import procfs

PYTHON_FILE = re.compile(
    r"/(?:lib)?python(?P<version>\d\.\d+)?[\d.a-z]*(?:\.so[\d.]*)?(?: \(deleted\))?$", re.MULTILINE
)
FRAMEWORK_LIBRARY = re.compile(r"/libtorch(?:_cpu|_python)?\.so|/_XLAC[.\w-]*\.so|/jaxlib/|/libtpu\.so")
XLA_LIBRARY = re.compile(r"/_XLAC[.\w-]*\.so|/libtpu\.so")
ACCELERATOR = re.compile(r"/dev/(?:nvidia\d+|accel\d+|accel/accel\d+|vfio/\d+|kfd|neuron\d+)")

DISTRIBUTED_THREAD = re.compile(r"pt_gloo|gloo_tcp|pt_nccl|pt_tcpstore|pt_data_worker|NCCL ")
COORDINATION_THREADS = ("event_engine", "grpc")
"""JAX starts gRPC only to reach its coordinator."""
DISTRIBUTED_FRAME = re.compile(
    r"/torch/(?:distributed|multiprocessing|nn/parallel)/|/jax/_src/distributed\.py|/multihost_utils\.py"
)

JOB_VARIABLES = (
    *(variable.rank for variable in roles.RANK_VARIABLES),
    *("LOCAL_RANK", "TPU_WORKER_ID"),
    *launchers.MEMBERSHIP_VARIABLES,
)
"""A process that has one of these was started as a part of a job."""
PACKAGES = {distribution: name for framework in FRAMEWORKS for distribution, name in framework.distributions}
"""The distributions whose versions are recorded, and under which name."""

_OPTIONS_WITH_VALUE = ("-W", "-X")


def script_of(process: procfs.LiveProcess) -> str:
    """The file, module or code that a Python process was told to run."""
    before = ""
    for word in process.arguments[1:]:
        if not word.startswith("-") and before not in _OPTIONS_WITH_VALUE:
            return word
        before = word
    return ""


def is_training_launcher(process: procfs.LiveProcess) -> bool:
    script = script_of(process)
    runs_python = bool(process.arguments) and os.path.basename(process.arguments[0]).startswith("python")
    return runs_python and (
        os.path.basename(script) in roles.TRAINING_LAUNCHERS or script.endswith("distributed/run.py")
    )


def is_launcher(process: procfs.LiveProcess) -> bool:
    return process.name in launchers.GENERAL_LAUNCHERS or is_training_launcher(process)


def is_multiprocessing_child(process: procfs.LiveProcess) -> bool:
    return script_of(process).startswith(("from multiprocessing.spawn ", "from multiprocessing.forkserver "))


def is_service(process: procfs.LiveProcess) -> bool:
    return roles.is_service(" ".join(process.arguments))


def has_title(process: procfs.LiveProcess) -> bool:
    return roles.title_of(" ".join(process.arguments)) is not None


def is_postmortem(process: procfs.LiveProcess) -> bool:
    script = script_of(process)
    is_helper = any("POSTMORTEM_HELPER" in word for word in (script, *process.arguments[:1]))
    return is_helper or os.path.basename(script) in ("postmortem", "postmortem.cli")


def accelerators(pid: int) -> list[str]:
    return sorted({path for path in procfs.open_files(pid).values() if ACCELERATOR.fullmatch(path)})


def is_named_python(process: procfs.LiveProcess) -> bool:
    """For one whose memory we cannot see. torch names its processes `pt_main_thread` and the like."""
    program = os.path.basename(process.arguments[0]) if process.arguments else process.name
    return program.startswith(("python", "pt_", "ray::")) or has_title(process)
