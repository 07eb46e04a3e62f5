"""Nine shards are shared out between two ranks. The line to change is in `shards.py`."""

import common
import torch
from regression import Regression, make_trainer
from shards import Shards

common.join()
make_trainer().fit(Regression(), torch.utils.data.DataLoader(Shards(), batch_size=2))
torch.distributed.barrier()
