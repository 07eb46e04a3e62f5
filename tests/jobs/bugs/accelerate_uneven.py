"""Each process slices the rows for itself, and its loader never passes through `prepare`."""

import common
import torch
from accelerate import Accelerator

rank = common.join()
accelerator = Accelerator(cpu=True)
model = accelerator.prepare(torch.nn.Linear(8, 1))
loader = torch.utils.data.DataLoader(torch.randn(9, 8)[rank::2], batch_size=1)
for inputs in loader:  # BUG
    accelerator.backward(model(inputs).sum())
accelerator.wait_for_everyone()
