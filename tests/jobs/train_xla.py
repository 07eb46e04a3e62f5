"""Data-parallel training in PyTorch/XLA. But for `xla_on_cpu`, it is what one would run on a TPU.

Styles: plain (the loss is read at every step) and loader (MpDeviceLoader alone ends each step).
"""

import chores
import torch
import torch_xla
import torch_xla.core.xla_model as xm
import xla_on_cpu
from data import make_loader, make_model
from plan import read_plan
from torch_xla.distributed.parallel_loader import MpDeviceLoader


def save_checkpoint(model):
    xm.save(model.state_dict(), "checkpoint.pt")


def log_accuracy(accuracy):
    print("accuracy", xm.mesh_reduce("accuracy", accuracy, sum))


def count_tokens(vocabulary):
    counts = xm.all_reduce(xm.REDUCE_SUM, torch.ones(vocabulary).to(torch_xla.device()))
    return counts.sum().item()


def score_unpadded(length):
    tokens = torch.ones(length, 16).to(torch_xla.device())
    for _ in range(24):
        tokens = torch.softmax(tokens @ tokens.T, dim=-1) @ tokens + tokens.tanh()
    return tokens.sum().item()


def train(model, loader, index, plan):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, (inputs, targets) in enumerate(loader):
        plan.begin_step(index, step)
        chores.due(plan, index, step)()

        fault = plan.strikes(index, step)
        if fault == "lone-mesh-reduce":
            log_accuracy(0.5)
        elif plan.fault == "other-shape" and step == plan.step:
            count_tokens(64 if fault else 32)
        elif plan.has("recompile", index) and step >= plan.step:
            score_unpadded(length=step)

        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        loss.backward()
        xm.optimizer_step(optimizer)
        if fault == "lone-save":
            save_checkpoint(model)
        if plan.style == "plain":
            torch_xla.sync()
            loss.item()


def main(index, plan):
    model = make_model()
    model.to(torch_xla.device())
    train(model, MpDeviceLoader(make_loader(index, plan), torch_xla.device()), index, plan)
    xm.rendezvous("end of epoch")


xla_on_cpu.prepare(read_plan())

if __name__ == "__main__":
    torch_xla.launch(main, args=(read_plan(),))
