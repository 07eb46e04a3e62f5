"""A module asks Lightning to stop on its own loss, which only one rank's meets."""

import common
import lightning
import torch


class Regression(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layer = torch.nn.Linear(8, 1)

    def training_step(self, batch, batch_idx):
        is_good_enough = (self.global_rank, batch_idx) == (1, 4)
        if is_good_enough:  # BUG
            self.trainer.should_stop = True
        return self.layer(batch).pow(2).mean()

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), 0.01)


common.join()
trainer = lightning.Trainer(accelerator="cpu", devices=2, strategy="ddp", max_epochs=1, logger=False, barebones=True)
trainer.fit(Regression(), torch.utils.data.DataLoader(torch.randn(64, 8), batch_size=2))
torch.distributed.barrier()
