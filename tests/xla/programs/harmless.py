"""Prints what a job computes and what it costs the device, which must be the same with the recorder and without."""

import json
import pickle
import sys

import torch
import torch_xla
import torch_xla.core.xla_model as xm
import torch_xla.debug.metrics as metrics

if "record" in sys.argv:
    import postmortem.xla  # noqa: F401


class Labelled(torch.Tensor):
    def __repr__(self):
        return f"labelled {torch.Tensor.__repr__(self)} {super().tolist()}"


def reduced(tensor):
    return xm.all_reduce("sum", tensor * 2) + 1


def branching(tensor):
    return tensor * tensor.sum().item() if tensor.sum() > 0 else tensor


def compiled():
    on_device, on_host = torch.ones(2, device=torch_xla.device()), torch.ones(2)
    whole = (
        torch.compile(work, backend="eager", fullgraph=True) for work in (reduced, lambda x: torch.Tensor.cpu(x) * 2)
    )
    broken = torch.compile(branching, backend="openxla")
    return [next(whole)(on_device).tolist(), next(whole)(on_host).tolist(), broken(on_device).tolist()]


torch.manual_seed(0)
model, results = torch.nn.Linear(4, 4).to(torch_xla.device()), []
for (inputs,) in torch.utils.data.DataLoader([(torch.ones(4),)] * 5, batch_size=2):
    loss = model(inputs.to(torch_xla.device())).sum()
    xm.all_reduce("sum", [loss])
    torch_xla.sync()
    results += [loss.item(), f"{loss}", repr(loss), bool(loss), int(loss), loss.cpu().tolist()]
xm.rendezvous("epoch end")
results += [repr(torch.nn.LazyLinear(3).cpu()), repr(pickle.loads(pickle.dumps(torch.Tensor.item)))]
results += [repr(torch.ones(1).as_subclass(Labelled))]
results += compiled() if "compile" in sys.argv else []
print(json.dumps([results, {name: metrics.counter_value(name) for name in metrics.counter_names()}]))
