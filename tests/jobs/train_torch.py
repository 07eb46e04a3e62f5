"""Data-parallel training over Gloo. Styles: plain (an all-reduce by hand), async (async_op) and ddp."""

import threading

import chores
import torch
import torch.distributed as dist
from data import make_loader, make_model
from plan import read_plan
from torch_launch import join, launch


def average_gradients(model, style):
    flat = torch.cat([parameter.grad.flatten() for parameter in model.parameters()])
    if style == "async":
        work = dist.all_reduce(flat, async_op=True)
        work.wait()
    else:
        dist.all_reduce(flat)
    sizes = [parameter.numel() for parameter in model.parameters()]
    for parameter, total in zip(model.parameters(), flat.split(sizes), strict=True):
        parameter.grad.copy_(total.view_as(parameter) / dist.get_world_size())


def save_checkpoint(model):
    torch.save(model.state_dict(), "checkpoint.pt")
    dist.barrier()


def share_best(loss):
    dist.broadcast(loss.detach(), src=(dist.get_rank() + 1) % dist.get_world_size())


def count_tokens(vocabulary):
    counts = torch.zeros(vocabulary)
    dist.all_reduce(counts)


def train(model, loader, rank, plan):
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)
    for step, (inputs, targets) in enumerate(loader):
        plan.begin_step(rank, step)
        chores.due(plan, rank, step)()
        optimizer.zero_grad()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)

        fault = plan.strikes(rank, step)
        if fault == "lone-barrier":
            save_checkpoint(model)
        elif fault == "other-op":
            share_best(loss)
        elif plan.fault == "other-shape" and step == plan.step:
            count_tokens(plan.size * 2**20 * (2 if fault else 1))
        elif plan.fault == "file-lock" and step == plan.step:
            cache = lock_in_turn(rank, plan)  # noqa: F841 (held through the all-reduce below)

        loss.backward()
        if plan.style != "ddp":
            average_gradients(model, plan.style)
        optimizer.step()


def lock_in_turn(rank, plan):
    """The one rank that is no culprit gets the lock first."""
    cache = None if rank in plan.culprits else chores.lock_cache()
    dist.barrier()
    return cache or chores.lock_cache()


def main(rank, plan):
    if plan.fault == "never-joins":
        plan.announce(rank)
        if rank in plan.culprits:
            chores.publish()
    join(rank, plan)

    torch.manual_seed(0)
    model = make_model()
    if plan.style == "ddp":
        model = torch.nn.parallel.DistributedDataParallel(model)
    train(model, make_loader(rank, plan, workers=2 if plan.fault == "loader" else 0), rank, plan)

    if plan.fault == "teardown":
        finish(rank, plan)
    else:
        dist.barrier()
        dist.destroy_process_group()


def finish(rank, plan):
    """A culprit leaves a thread behind, for which the interpreter then waits."""
    if rank in plan.culprits:
        threading.Thread(target=chores.await_evaluation, name="uploader").start()
    dist.destroy_process_group()


if __name__ == "__main__":
    launch(main, read_plan())
