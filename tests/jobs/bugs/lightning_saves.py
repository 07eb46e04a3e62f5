"""A callback has Lightning save a checkpoint on the first rank alone."""

import common
import lightning
import torch
from regression import Regression, make_trainer


class Saver(lightning.Callback):
    def on_train_batch_end(self, trainer, module, outputs, batch, batch_idx):
        if trainer.is_global_zero and batch_idx == 4:  # BUG
            trainer.save_checkpoint("last.ckpt")


common.join()
make_trainer(callbacks=[Saver()]).fit(Regression(), torch.utils.data.DataLoader(torch.randn(64, 8), batch_size=2))
