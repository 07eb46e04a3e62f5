"""The driver polls for plain tasks, of which one never ends. It does not wait for another, which sleeps too."""

import time

import cluster
import ray


@ray.remote
def preprocess(shard):
    if shard == 2:
        cluster.ready()
        time.sleep(3600)  # BUG


@ray.remote
def tidy_up():
    time.sleep(3600)


cluster.start()
unawaited = tidy_up.remote()
pending = [preprocess.remote(shard) for shard in range(3)]
while pending:
    _, pending = ray.wait(pending, timeout=20)
