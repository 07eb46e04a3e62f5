"""No bug: the first rank tokenizes under `main_process_first`, with a progress bar that moves."""

import time

import datasets
from accelerate import Accelerator


def tokenize(row):
    end, words = time.time() + 0.05, 0
    while time.time() < end:
        words += len(row["text"].split())
    return {"words": words}


accelerator = Accelerator(cpu=True)
rows = datasets.Dataset.from_dict({"text": ["a b c"] * 9000})
with accelerator.main_process_first():
    print("at work", flush=True)
    rows = rows.map(tokenize)
accelerator.wait_for_everyone()
