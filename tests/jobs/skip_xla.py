"""Training in PyTorch/XLA in which a culprit skips one batch."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import xla_on_cpu
from data import make_model
from plan import read_plan


def main(index, plan):
    model = make_model().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(plan.batches(index)):
        plan.begin_step(index, step)
        rows = 0 if plan.strikes(index, step) else 4
        if not rows:
            print(f"[rank {index}] no usable row in batch {step}", flush=True)
            continue
        loss = model(torch.ones(rows, model[0].in_features).to(torch_xla.device())).sum()
        loss.backward()
        xm.optimizer_step(optimizer)
        torch_xla.sync()
        loss.item()
    xm.rendezvous("end of epoch")


xla_on_cpu.prepare(read_plan().size)

if __name__ == "__main__":
    torch_xla.launch(main, args=(read_plan(),))
