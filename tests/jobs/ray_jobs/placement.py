"""The driver waits for a placement group of GPUs, on a cluster that has none."""

import cluster
import ray

cluster.start()
group = ray.util.placement_group([{"GPU": 1, "CPU": 1}] * 2)
cluster.ready()
ray.get(group.ready())  # BUG
