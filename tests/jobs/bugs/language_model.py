"""A tiny model for Transformers' Trainer."""

import torch
from transformers import GPT2Config, GPT2LMHeadModel, TrainingArguments

VOCABULARY = 64


def make_model():
    sizes = {"n_positions": 16, "n_embd": 16, "n_layer": 1, "n_head": 2}
    return GPT2LMHeadModel(GPT2Config(vocab_size=VOCABULARY, bos_token_id=0, eos_token_id=0, **sizes))


def make_row():
    tokens = torch.randint(0, VOCABULARY, (8,))
    return {"input_ids": tokens, "labels": tokens}


def arguments(**more):
    usual = {"max_steps": 12, "per_device_train_batch_size": 2, "save_strategy": "no", "report_to": []}
    return TrainingArguments("out", use_cpu=True, ddp_backend="gloo", **{**usual, **more})
