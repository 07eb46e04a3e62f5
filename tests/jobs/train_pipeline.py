"""Pipeline-parallel training over Gloo: each rank is a stage, and only sends and receives."""

import chores
import torch
import torch.distributed as dist
from plan import ENDLESS, read_plan
from torch_launch import join, launch


def forward(layer, stage, last):
    inputs = torch.ones(4, 8)
    if stage > 0:
        dist.recv(inputs, src=stage - 1)
    outputs = layer(inputs.requires_grad_())
    if stage < last:
        dist.send(outputs.detach(), dst=stage + 1)
    return inputs, outputs


def backward(inputs, outputs, stage, last):
    gradient = torch.ones_like(outputs)
    if stage < last:
        dist.recv(gradient, src=stage + 1)
    outputs.backward(gradient)
    if stage > 0:
        dist.send(inputs.grad, dst=stage - 1)


def main(stage, plan):
    join(stage, plan)
    layer = torch.nn.Linear(8, 8)
    for step in range(ENDLESS):
        plan.begin_step(stage, step)
        chores.due(plan, stage, step)()
        inputs, outputs = forward(layer, stage, plan.size - 1)
        backward(inputs, outputs, stage, plan.size - 1)


if __name__ == "__main__":
    launch(main, read_plan())
