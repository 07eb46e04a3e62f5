"""A callback asks Lightning to stop when the loss blows up, as it does on one rank only."""

import common
import lightning
import torch
from regression import Regression, make_trainer


class Divergence(lightning.Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        if outputs["loss"] > 100:  # BUG
            trainer.should_stop = True


rows = torch.randn(64, 8)
rows[10:] *= 1000 if common.join() == 1 else 1
loader = torch.utils.data.DataLoader(rows, batch_size=2)
make_trainer(callbacks=[Divergence()], use_distributed_sampler=False).fit(Regression(), loader)
torch.distributed.barrier()
