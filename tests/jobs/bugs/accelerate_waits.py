"""Only the main process waits for everyone."""

import common
import torch
from accelerate import Accelerator

common.join()
accelerator = Accelerator(cpu=True)
model = accelerator.prepare(torch.nn.Linear(1024, 1024))
for step in range(10):
    loss = model(torch.randn(4, 1024)).sum()
    accelerator.backward(loss)
    if accelerator.is_main_process and step == 4:  # BUG
        accelerator.wait_for_everyone()
