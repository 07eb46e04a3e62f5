"""An IterableDataset is sharded by file, and the second rank has the short one."""

import os

import common
import language_model
import torch
from transformers import Trainer

SHARD_ROWS = [20, 10]


class Shard(torch.utils.data.IterableDataset):
    def __iter__(self):
        for _ in range(SHARD_ROWS[int(os.environ["RANK"])]):  # BUG
            yield language_model.make_row()


class ShardTrainer(Trainer):
    def get_train_dataloader(self):
        return torch.utils.data.DataLoader(self.train_dataset, batch_size=2)


common.join()
arguments = language_model.arguments(max_steps=100, eval_strategy="epoch", logging_steps=1)
held_out = [language_model.make_row() for _ in range(8)]
ShardTrainer(language_model.make_model(), arguments, train_dataset=Shard(), eval_dataset=held_out).train()
