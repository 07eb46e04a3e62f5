"""Runs a few steps on torch_xla or JAX, prints what the runtime itself has counted, and waits with arrays in hand."""

import sys
import threading

import numpy


def hold(batch):
    lengths = numpy.zeros((5, 0, 2))  # noqa: F841
    print("holding", flush=True)
    threading.Event().wait()


if sys.argv[1] == "jax":
    import jax

    whole = jax.device_put(numpy.zeros((3, 4)))
    for program, launches in ((jax.jit(lambda x: x + 1), 30), (jax.jit(lambda x: x * 2), 4)):
        for _ in range(launches):
            whole = program(whole)
else:
    import torch
    import torch_xla
    import torch_xla.debug.metrics

    whole = torch.zeros(3, 4, device=torch_xla.device())
    for _ in range(5):
        whole += 1
        torch_xla.sync(wait=True)
    whole.nonzero().cpu()
    print(torch_xla.debug.metrics.metrics_report())
hold(whole)
