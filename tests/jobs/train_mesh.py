"""Tensor- and data-parallel training over Gloo: each rank is in a row of two and in a column."""

import chores
import torch
import torch.distributed as dist
from plan import ENDLESS, read_plan
from torch_launch import join, launch


def my_group(members_of_each):
    """Every rank must make every group."""
    groups = [dist.new_group(members) for members in members_of_each]
    return next(group for group, members in zip(groups, members_of_each, strict=True) if dist.get_rank() in members)


def main(rank, plan):
    join(rank, plan)
    if plan.fault == "group-order":
        everyone = [list(range(plan.size))]
        groups = [my_group(everyone), my_group(everyone)]
    else:
        rows = [[first, first + 1] for first in range(0, plan.size, 2)]
        columns = [list(range(first, plan.size, 2)) for first in (0, 1)]
        groups = [my_group(rows), my_group(columns)]

    weights = torch.ones(16)
    for step in range(ENDLESS):
        plan.begin_step(rank, step)
        chores.due(plan, rank, step)()
        for group in groups[::-1] if plan.strikes(rank, step) == "group-order" else groups:
            dist.all_reduce(weights, group=group)
            weights /= dist.get_world_size(group)


if __name__ == "__main__":
    launch(main, read_plan())
