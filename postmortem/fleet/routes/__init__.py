"""One module a tool: it lists the hosts, and gives for each the command that runs a script there."""

from dataclasses import replace

from postmortem.fleet import hostlist, payload
from postmortem.fleet.errors import WrongCall
from postmortem.fleet.routes import kubernetes, ray, slurm, ssh, tpu
from postmortem.fleet.routes.route import Route
from postmortem.fleet.targets import Targets, way_of

_PLANNERS = {
    "hosts": ssh.plan,
    "hostfile": ssh.plan,
    "slurm": slurm.plan,
    "tpu": tpu.plan,
    "k8s": kubernetes.plan,
    "ray": ray.plan,
}


def plan(pod: Targets) -> Route:
    planner = _PLANNERS[way_of(pod)]
    only = set(hostlist.expand(pod.only))
    route = planner(pod, payload.script(pod.remote_python, pod.sudo))
    try:
        return _narrowed(route, pod, only)
    except WrongCall:
        route.close()
        raise


def _narrowed(route: Route, pod: Targets, only: set[str]) -> Route:
    names = [target.name for target in route.targets]
    if unknown := only.difference(names):
        raise WrongCall(f"--only names {hostlist.fold(sorted(unknown))}, but the hosts are {hostlist.fold(names)}.")
    targets = [target for target in route.targets if not pod.only or target.name in only]
    if not targets:
        raise WrongCall("The list of hosts is empty.")
    return replace(route, targets=targets, connect_seconds=pod.connect_timeout or route.connect_seconds)
