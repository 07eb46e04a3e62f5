"""The last stage of a pipeline expects twice as many microbatches as the others send."""

import common
import torch
from torch.distributed.pipelining import PipelineStage, ScheduleGPipe

rank = common.join()
last = rank == 2
n_micro = 8 if last else 4  # BUG
stage = PipelineStage(torch.nn.Linear(8, 8), rank, 3, torch.device("cpu"))
schedule = ScheduleGPipe(stage, n_micro, loss_fn=torch.nn.functional.mse_loss)
for _step in range(5):
    if rank == 0:
        schedule.step(torch.randn(2 * n_micro, 8))
    elif last:
        schedule.step(target=torch.randn(2 * n_micro, 8))
    else:
        schedule.step()
