"""Real jobs that die, each leaving only its log."""

import shlex

from tests.support.launch import LOG, PATIENCE
from tests.support.runtimes import program

SCRIPT = "/srv/train/train_mortal.py"
CULPRIT = 1


def _command(sandbox, launcher, fault):
    python = sandbox.python(launcher if launcher in ("jax", "xla") else "torch")
    arguments = [fault, str(CULPRIT)]
    if launcher == "torchrun":
        return [python, "-m", "torch.distributed.run", "--nproc-per-node", "3", SCRIPT, "torch", *arguments]
    if launcher in ("spawn", "xla"):
        return [python, SCRIPT, launcher, *arguments]
    if launcher == "mpirun":
        options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", "3"]
        meeting = "MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 WORLD_SIZE=3 RANK=$OMPI_COMM_WORLD_RANK"
        run = f"{meeting} exec {shlex.join([python, SCRIPT, 'torch', *arguments])}"
        return [program("mpirun"), *options, "sh", "-c", run]
    each = shlex.join([python, SCRIPT, "jax", *arguments])
    return ["bash", "-c", f"for i in 0 1 2; do (RANK=$i {each}; true) & done; wait"]


def log_of(sandbox, launcher, fault):
    """Run a job, of which rank 1 has the fault, to its end."""
    job = sandbox.start(_command(sandbox, launcher, fault), log=LOG, cwd="/srv/run")
    job.wait(PATIENCE)
    return job.log
