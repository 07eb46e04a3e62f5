"""Training with sharded parameters: FSDP's fully_shard, over Gloo."""

import chores
import torch
import torch.distributed as dist
from data import make_loader, make_model
from plan import read_plan
from torch.distributed.checkpoint.state_dict import StateDictOptions, get_model_state_dict
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch_launch import join, launch


def save_checkpoint(model):
    torch.save(get_model_state_dict(model, options=StateDictOptions(full_state_dict=True)), "checkpoint.pt")


def main(rank, plan):
    join(rank, plan)
    model = fully_shard(make_model(), mesh=init_device_mesh("cpu", (plan.size,)))
    optimizer = torch.optim.SGD(model.parameters(), lr=0.01)

    for step, (inputs, targets) in enumerate(make_loader(rank, plan)):
        plan.begin_step(rank, step)
        chores.due(plan, rank, step)()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        if plan.strikes(rank, step) == "lone-checkpoint":
            save_checkpoint(model)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    dist.barrier()


if __name__ == "__main__":
    launch(main, read_plan())
