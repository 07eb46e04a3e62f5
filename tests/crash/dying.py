"""Real jobs that die, each leaving only its log."""

import shlex
import signal
from dataclasses import replace

from tests.support.catalogue import XLA_PROCESSES, plant
from tests.support.launch import LOG, PATIENCE, command_of, start_job
from tests.support.runtimes import program

SCRIPT = "/srv/train/train_mortal.py"
CULPRIT = 1


def _command(sandbox, launcher, fault):
    python = sandbox.python("jax" if launcher == "jax" else "torch")
    arguments = [fault, str(CULPRIT)]
    if launcher == "torchrun":
        return [python, "-m", "torch.distributed.run", "--nproc-per-node", "3", SCRIPT, "torch", *arguments]
    if launcher == "spawn":
        return [python, SCRIPT, "spawn", *arguments]
    if launcher == "mpirun":
        options = ["--allow-run-as-root", "--oversubscribe", "--bind-to", "none", "-np", "3"]
        meeting = "MASTER_ADDR=127.0.0.1 MASTER_PORT=29500 WORLD_SIZE=3 RANK=$OMPI_COMM_WORLD_RANK"
        run = f"{meeting} exec {shlex.join([python, SCRIPT, 'torch', *arguments])}"
        return [program("mpirun"), *options, "sh", "-c", run]
    each = shlex.join([python, SCRIPT, "jax", *arguments])
    return ["bash", "-c", f"for i in 0 1 2; do (RANK=$i {each}; true) & done; wait"]


def log_of(sandbox, launcher, fault):
    """Run a job of three ranks, of which rank 1 has the fault, to its end."""
    if launcher != "xla":
        job = sandbox.start(_command(sandbox, launcher, fault), log=LOG, cwd="/srv/run")
        job.wait(PATIENCE)
        return job.log
    if fault == "kill":
        running = start_job(sandbox, replace(XLA_PROCESSES, pace=0.03))
        sandbox.kill(running.pids[CULPRIT], signal.SIGKILL)
        job = running.launcher
    else:
        # The pool holds one core's exception back for ever, so that only one on all cores ends the job.
        scenario = plant(XLA_PROCESSES, fault, *(range(XLA_PROCESSES.size) if fault == "raise" else [CULPRIT]))
        job = sandbox.start(command_of(scenario, sandbox.python("xla")), log=LOG, cwd="/srv/run")
    job.wait(PATIENCE)
    return job.log
