"""Data-parallel training in JAX, one process a device. Styles: plain (psum under pmap) and jit (sharded arrays)."""

import os
import threading

import chores
import jax
import jax.numpy as jnp
import numpy as np
from jax.experimental import multihost_utils
from jax.sharding import NamedSharding, PartitionSpec
from plan import read_plan

COORDINATOR = "127.0.0.1:29500"


def loss_of(weights, inputs):
    return jnp.mean((inputs @ weights - 1.0) ** 2)


def update_replica(weights, inputs):
    loss, gradient = jax.value_and_grad(loss_of)(weights, inputs)
    return weights - 0.01 * jax.lax.pmean(gradient, "batch"), loss


def update_sharded(weights, inputs):
    loss, gradient = jax.value_and_grad(loss_of)(weights, inputs)
    return weights - 0.01 * gradient, loss


def prepare(style):
    """The compiled step, the weights and a batch."""
    if style == "jit":
        mesh = jax.sharding.Mesh(np.array(jax.devices()), ("batch",))
        inputs = jax.make_array_from_process_local_data(NamedSharding(mesh, PartitionSpec("batch")), np.ones((4, 8)))
        return jax.jit(update_sharded), np.zeros(8), inputs
    return jax.pmap(update_replica, axis_name="batch"), np.zeros((1, 8)), np.ones((1, 4, 8))


def gather_metrics(step):
    return multihost_utils.process_allgather(np.float32(step))


def train(index, plan):
    update, weights, inputs = prepare(plan.style)
    for step in range(plan.batches(index)):
        plan.begin_step(index, step)
        chores.due(plan, index, step)()
        if plan.strikes(index, step) == "other-op":
            gather_metrics(step)
        weights, loss = update(weights, inputs)
        loss.block_until_ready()


def main(index, plan):
    if plan.fault == "never-joins":
        plan.announce(index)
        if index in plan.culprits:
            chores.publish()
    jax.distributed.initialize(
        COORDINATOR, plan.size, index, coordinator_bind_address=COORDINATOR, cluster_detection_method="deactivate"
    )
    train(index, plan)
    if plan.has("teardown", index):
        threading.Thread(target=chores.await_evaluation, name="uploader").start()
    if plan.fault != "teardown" and plan.style == "plain":
        multihost_utils.sync_global_devices("end of training")


if __name__ == "__main__":
    given = read_plan()
    main(int(os.environ.get("OMPI_COMM_WORLD_RANK", given.process_id)), given)
