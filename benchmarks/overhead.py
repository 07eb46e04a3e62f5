"""What `postmortem run` costs a training step.

A difference of 1% between two runs is lost in the noise of most machines. So the two parts of the cost are measured
apart: the CPU time of our processes against the job's, and the hooks within one job, turned on and off step by step.
"""

import json
import os
import statistics
import tempfile
import time

from postmortem.probe import procfs
from tests.support import POSTMORTEM, ROOT
from tests.support.catalogue import SCENARIOS
from tests.support.launch import command_of
from tests.support.polling import wait_for
from tests.support.sandbox import Sandbox

SETTLING_SECONDS, SECONDS, STEPS = 20, 60, 1220

HOOKS = """
import json, sys, time
import torch, torch_xla
import torch_xla.core.xla_model as xm
from torch_xla.distributed.parallel_loader import MpDeviceLoader

STEPS = int(sys.argv[1])

def hooked():
    loader = torch_xla.distributed.parallel_loader.ParallelLoader
    places = [(xm, "all_reduce"), (torch_xla._XLAC, "_xla_step_marker"), (loader, "next_item")]
    return {(owner, name): vars(owner).get(name) for owner, name in [*places, (torch.Tensor, "item")]}

plain = hooked() | {(torch.Tensor, "item"): torch.Tensor.item}
import postmortem.xla
variants, seconds = [plain, hooked()], [[], []]
model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(12))).to(torch_xla.device())
optimizer = torch.optim.Adam(model.parameters())
batches = iter(MpDeviceLoader([torch.ones(64, 256)] * STEPS, torch_xla.device()))
for step in range(STEPS):
    which = (step ^ step >> 1 ^ step >> 2) & 1
    for (owner, name), function in variants[which].items():
        setattr(owner, name, function)
    began = time.perf_counter()
    optimizer.zero_grad()
    loss = model(next(batches)).sum()
    loss.backward()
    xm.all_reduce("sum", [parameter.grad for parameter in model.parameters()])
    optimizer.step()
    torch_xla.sync()
    loss.item()
    seconds[which].append(time.perf_counter() - began)
print(json.dumps([times[10:] for times in seconds]))
"""


def cpu_seconds(sandbox: Sandbox) -> tuple[float, float]:
    """Used so far by our processes with the tools that they ran, and by the job's."""
    ours = theirs = 0.0
    for pid in sandbox.pids():
        command = procfs.read_text(f"{sandbox.proc}/{pid}/cmdline")
        ticks = procfs.read_text(f"{sandbox.proc}/{pid}/stat").rpartition(") ")[2].split()[11:15]
        if os.fspath(POSTMORTEM) in command:
            ours += sum(map(int, ticks)) / procfs.TICKS_PER_SECOND
        elif "python" in command:
            theirs += sum(map(int, ticks[:2])) / procfs.TICKS_PER_SECOND
    return ours, theirs


def watching(sandbox: Sandbox) -> None:
    scenario = SCENARIOS["torch-healthy-ddp"]
    job = sandbox.start([POSTMORTEM, "run", "--", *command_of(scenario, sandbox.python("torch"))], cwd="/srv/run")
    wait_for(lambda: len(list(sandbox.folder.glob("ready/*"))) == scenario.size, job.output)
    time.sleep(SETTLING_SECONDS)
    before = cpu_seconds(sandbox)
    time.sleep(SECONDS)
    ours, theirs = (after - earlier for earlier, after in zip(before, cpu_seconds(sandbox), strict=True))
    sandbox.kill(-job.pid)
    print(f"watching {scenario.size} busy Gloo ranks: {ours:.2f} CPU-s in {SECONDS} s, the job {theirs:.1f} CPU-s")
    print(f"  {ours / theirs:.2%} of the job's CPU time; {ours / SECONDS / (os.cpu_count() or 1):.2%} of the host's")


def recording(sandbox: Sandbox) -> None:
    done = sandbox.run([sandbox.python("xla"), "-c", HOOKS, STEPS], env={"PYTHONPATH": os.fspath(ROOT)}, check=True)
    plain, recorded = (statistics.median(times) for times in json.loads(done.stdout))
    print(f"torch_xla step: {plain * 1e3:.2f} ms without the recorder, {recorded * 1e3:.2f} ms with it")
    print(f"  {recorded / plain - 1:+.2%}")


def main() -> None:
    for part in (watching, recording):
        with tempfile.TemporaryDirectory() as folder, Sandbox(folder) as sandbox:
            part(sandbox)
