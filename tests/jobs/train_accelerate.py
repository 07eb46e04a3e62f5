"""A training loop of one's own, over Hugging Face's Accelerate."""

import chores
import torch
from accelerate import Accelerator
from data import make_loader, make_model
from plan import read_plan


def save_checkpoint(accelerator, model):
    accelerator.wait_for_everyone()
    accelerator.save(accelerator.unwrap_model(model).state_dict(), "checkpoint.pt")


def log_metric(accelerator, loss):
    print("loss", accelerator.gather_for_metrics(loss.detach()).mean().item())


def main(plan):
    accelerator = Accelerator(cpu=True)
    rank = accelerator.process_index
    model = make_model()
    model, optimizer = accelerator.prepare(model, torch.optim.SGD(model.parameters(), lr=0.01))

    for step, (inputs, targets) in enumerate(make_loader(rank, plan)):
        plan.begin_step(rank, step)
        chores.due(plan, rank, step)()
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        fault = plan.strikes(rank, step)
        if fault == "lone-checkpoint":
            save_checkpoint(accelerator, model)
        elif fault == "lone-metric":
            log_metric(accelerator, loss)
        accelerator.backward(loss)
        optimizer.step()
        optimizer.zero_grad()

    accelerator.wait_for_everyone()


if __name__ == "__main__":
    main(read_plan())
