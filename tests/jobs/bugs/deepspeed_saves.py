"""Only the first rank calls DeepSpeed's `save_checkpoint`, which needs them all."""

import common
import deepspeed
import torch

deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # it would take minutes to build
rank = common.join()
model = torch.nn.Linear(8, 1)
optimizer = torch.optim.SGD(model.parameters(), 0.01)
engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config={"train_micro_batch_size_per_gpu": 4})
for step in range(10):
    engine.backward(engine(torch.randn(4, 8)).sum())
    engine.step()
    if rank == 0 and step == 4:  # BUG
        engine.save_checkpoint("checkpoints")
