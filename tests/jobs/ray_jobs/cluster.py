"""What the Ray jobs share. Start them only through tests/support/ray_cluster.py, which keeps Ray off the network."""

import os

import ray


def start(cpus=4):
    if "RAY_ADDRESS" in os.environ:
        ray.init()
    else:
        sizes = {"num_cpus": cpus, "num_gpus": 0, "resources": {"TPU": 0}, "object_store_memory": 80 << 20}
        ray.init(address="local", include_dashboard=False, _node_ip_address="127.0.0.1", **sizes)


def ready():
    """The hang is at hand."""
    open("/srv/run/ready", "w").close()


def on_node(name):
    """The options that place an actor on a node, where there are several."""
    return {"resources": {name: 0.01}} if "RAY_ADDRESS" in os.environ else {}
