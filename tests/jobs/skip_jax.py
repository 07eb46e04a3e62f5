"""Training in JAX in which a culprit skips one batch."""

import jax
from jax.experimental import multihost_utils
from plan import read_plan
from train_jax import join_on_cpus, prepare


def main(plan):
    join_on_cpus(plan)
    index = jax.process_index()
    update, weights, inputs = prepare(plan.style)
    for step in range(plan.batches(index)):
        plan.begin_step(index, step)
        rows = 0 if plan.strikes(index, step) else 4
        if not rows:
            print(f"no usable row in batch {step}", flush=True)
            continue
        weights, loss = update(weights, inputs)
        loss.block_until_ready()
    multihost_utils.sync_global_devices("end of training")


main(read_plan())
