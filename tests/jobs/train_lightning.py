"""Training under Lightning's DDP strategy, where rank 0 starts the others."""

import chores
import lightning
import torch
from data import make_loader, make_model
from plan import read_plan


class Regressor(lightning.LightningModule):
    def __init__(self, plan):
        super().__init__()
        self.plan = plan
        self.layers = make_model()

    def train_dataloader(self):
        return make_loader(self.global_rank, self.plan)

    def configure_optimizers(self):
        return torch.optim.SGD(self.parameters(), lr=0.01)

    def training_step(self, batch, batch_idx):
        inputs, targets = batch
        self.plan.begin_step(self.global_rank, batch_idx)
        chores.due(self.plan, self.global_rank, batch_idx)()
        return torch.nn.functional.mse_loss(self.layers(inputs), targets)

    def on_train_batch_start(self, batch, batch_idx):
        fault = self.plan.strikes(self.global_rank, batch_idx)
        if fault == "lone-checkpoint":
            self.save_checkpoint()
        elif fault == "lone-metric":
            self.log_metric()

    def on_train_epoch_end(self):
        if self.plan.has("epoch-end", self.global_rank):
            chores.publish()

    def save_checkpoint(self):
        self.trainer.save_checkpoint("last.ckpt")

    def log_metric(self):
        self.log("accuracy", 0.5, sync_dist=True)


if __name__ == "__main__":
    plan = read_plan()
    trainer = lightning.Trainer(
        accelerator="cpu",
        devices=plan.size,
        strategy="ddp",
        max_epochs=2,
        use_distributed_sampler=False,
        logger=False,
        enable_progress_bar=False,
    )
    trainer.fit(Regressor(plan))
