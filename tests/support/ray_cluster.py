"""Real Ray in a sandbox, kept from asking any cloud who it is."""

import json

from tests.support.launch import LOG, PATIENCE, await_stillness
from tests.support.polling import wait_for

ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Otherwise Ray finds its own address by aiming a socket at a public one.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    # In a TPU job it would ask a metadata address for these.
    "TPU_NAME": "none",
    "TPU_WORKER_ID": "0",
    "RAY_TMPDIR": "/dev/shm",
    "RAY_DEDUP_LOGS": "0",
    "RAY_enable_worker_prestart": "0",
    "RAY_memory_monitor_refresh_ms": "0",
    # For a busy machine.
    "RAY_raylet_start_wait_time_s": "240",
    "RAY_worker_register_timeout_seconds": "400",
    "RAY_agent_register_timeout_ms": "400000",
    "RAY_TRAIN_WORKER_GROUP_START_TIMEOUT_S": "400",
    "PYTHONPATH": "/srv/train/ray_jobs",
}
_RAY_THAT_MAY_JOIN = """
from ray._private import ray_constants, services
from ray.scripts.scripts import main
ray_constants.ENABLE_RAY_CLUSTER = True
services.node_ip_address_from_perspective = lambda *_: "127.0.0.1"
main()
"""
"""The `ray` command. Under the setting above it joins no cluster, so that is lifted for it alone, less the socket."""


def environment(sandbox):
    """Without this file in its home, Ray asks the clouds' metadata addresses, even with its statistics off."""
    (sandbox.folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
    return ENVIRONMENT


def start_job(sandbox, script, *arguments, runtime="ray", env=None):
    """Returns once the job has said that it is ready."""
    command = [sandbox.python(runtime), f"/srv/train/ray_jobs/{script}.py", *arguments]
    job = sandbox.start(command, log=LOG, cwd="/srv/run", env={**environment(sandbox), **(env or {})})
    ready = sandbox.folder / "ready"
    wait_for(lambda: ready.exists() or job.popen.poll() is not None, job.output, timeout=PATIENCE)
    if not ready.exists():
        raise RuntimeError(f"{script} has ended:\n{job.output()}")
    await_stillness(sandbox)
    return job


def await_pending_demand(sandbox):
    """The head logs its status every five seconds."""
    log = "/dev/shm/ray/session_latest/logs/monitor.log"
    wait_for(lambda: "+ pending" in sandbox.run(["tail", "-n", "8", log]).stdout, "a demand", interval=1)


def start_cluster(sandbox):
    """A head on `sandbox`, and a node on a second host. Each has the resource of its name. Returns the address."""
    sandbox.add_host()
    address, env = "127.0.0.2:6379", {**environment(sandbox), "PYTHONUNBUFFERED": "1"}
    ray = [sandbox.python("ray"), "-c", _RAY_THAT_MAY_JOIN]
    sandbox.run([*ray, "get-auth-token", "--generate"], env=env, check=True)
    ways = (["--head", "--include-dashboard=false"], [f"--address={address}"])
    for number, (host, way) in enumerate(zip(sandbox.hosts, ways, strict=True), 2):
        resources = json.dumps({host.host: 1, "TPU": 0})
        sizes = ["--num-cpus=1", "--num-gpus=0", f"--resources={resources}", f"--object-store-memory={80 << 20}"]
        command = [*ray, "start", "--block", *way, f"--node-ip-address=127.0.0.{number}", *sizes]
        host.start(command, log=f"ray-{host.host}.log", cwd="/srv/run", env=env).wait_for_output("Ray runtime started")
    return address
