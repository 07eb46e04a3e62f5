"""Training in PyTorch/XLA in which the master alone saves or logs, before the step has ended."""

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import xla_on_cpu
from data import make_model
from plan import read_plan


def save_checkpoint(model):
    xm.save(model.state_dict(), "checkpoint.pt")


def log_accuracy(_model):
    print("accuracy", xm.mesh_reduce("accuracy", 0.5, sum))


def log_norm(model):
    print("norm", model[0].weight.norm().item())


def main(index, plan):
    chore = {"lone-save": save_checkpoint, "lone-mesh-reduce": log_accuracy, "lone-read": log_norm}[plan.fault]
    model = make_model().to(torch_xla.device())
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step in range(plan.batches(index)):
        plan.begin_step(index, step)
        loss = model(torch.ones(4, model[0].in_features).to(torch_xla.device())).sum()
        loss.backward()
        xm.optimizer_step(optimizer)
        if xm.is_master_ordinal(local=False) and step == plan.step:
            chore(model)
        torch_xla.sync()
        loss.item()
    xm.rendezvous("end of epoch")


xla_on_cpu.prepare(read_plan().size)

if __name__ == "__main__":
    torch_xla.launch(main, args=(read_plan(),))
