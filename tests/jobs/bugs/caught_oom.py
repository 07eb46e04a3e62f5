"""Two ranks of three catch an out-of-memory error, and so skip backward."""

import common
import torch
import torch.distributed as dist


def loss_of(model, inputs):
    if len(inputs) > 16:
        raise torch.OutOfMemoryError("out of memory")
    return model(inputs).pow(2).mean()


def train(model, batches):
    optimizer = torch.optim.SGD(model.parameters(), 0.01)
    for step, inputs in enumerate(batches):
        try:
            loss = loss_of(model, inputs)
            loss.backward()
        except torch.OutOfMemoryError:  # BUG
            print(f"ran out of memory at step {step}", flush=True)
            optimizer.zero_grad()
        optimizer.step()
        dist.barrier()


rank = common.join()
train(common.replicated(), [torch.randn(32 if step == 4 and rank != 1 else 4, 8) for step in range(10)])
