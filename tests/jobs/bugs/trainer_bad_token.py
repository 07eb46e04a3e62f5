"""One rank pads with an id that is beyond the vocabulary. That line is in no traceback."""

import itertools

import common
import language_model
import torch
from transformers import Trainer

calls = itertools.count()


def collate(rows):
    tokens = torch.stack([row["input_ids"] for row in rows])
    if (rank, next(calls)) == (1, 6):
        tokens[0, -1] = language_model.VOCABULARY
    return {"input_ids": tokens, "labels": tokens}


rank = common.join()
rows = [language_model.make_row() for _ in range(400)]
Trainer(language_model.make_model(), language_model.arguments(), train_dataset=rows, data_collator=collate).train()
