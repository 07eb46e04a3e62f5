"""Training a tiny BERT, made from a configuration alone, with Hugging Face's Trainer."""

import chores
import torch
from plan import read_plan
from transformers import BertConfig, BertForSequenceClassification, Trainer, TrainerCallback, TrainingArguments

BATCH = 2


class Housekeeping(TrainerCallback):
    def __init__(self, trainer, plan):
        self.trainer = trainer
        self.plan = plan

    def on_step_begin(self, args, state, control, **_):
        self.plan.begin_step(args.process_index, state.global_step)
        chores.due(self.plan, args.process_index, state.global_step)()
        fault = self.plan.strikes(args.process_index, state.global_step)
        if fault == "lone-evaluate":
            self.evaluate_now()
        elif fault == "lone-metric":
            self.log_metric()

    def on_epoch_end(self, args, state, control, **_):
        if self.plan.has("epoch-end", args.process_index):
            chores.publish()

    def evaluate_now(self):
        self.trainer.evaluate(make_samples(BATCH * self.plan.size))

    def log_metric(self):
        self.trainer.log({"tokens": self.trainer.accelerator.gather(torch.ones(1)).sum().item()})


def make_samples(count):
    return [{"input_ids": torch.arange(8), "labels": index % 2} for index in range(count)]


def main(plan):
    config = BertConfig(vocab_size=32, hidden_size=16, num_hidden_layers=1, num_attention_heads=2, intermediate_size=16)
    arguments = TrainingArguments(
        output_dir="output",
        use_cpu=True,
        ddp_backend="gloo",
        per_device_train_batch_size=BATCH,
        num_train_epochs=1000,
        save_strategy="no",
        report_to=[],
        disable_tqdm=True,
    )
    steps_an_epoch = plan.step if plan.fault == "epoch-end" else 100
    samples = make_samples(steps_an_epoch * BATCH * plan.size)
    trainer = Trainer(BertForSequenceClassification(config), arguments, train_dataset=samples)
    trainer.add_callback(Housekeeping(trainer, plan))
    trainer.train()


if __name__ == "__main__":
    main(read_plan())
