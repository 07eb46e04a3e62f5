"""Ray's core, Ray Train and Ray Data. Who waits for which actor is read from memory."""

from __future__ import annotations

from .acts import Act
from .framework import Call, Delegation, Framework, Functions, IdleLoop, Mark

LIBRARY = "/_raylet."
CORE_THREAD = "worker.io"
"""A driver and a worker have it. Ray's own services load the same library, and do not."""

_TRAIN = "ray/train/v2/_internal/execution/"
_REPORT, _MEETING = "ray.train.report", "ray.train.collective"
_COLLECTIVES = "allreduce|barrier|reduce|broadcast|allgather|reducescatter"

FRAMEWORK = Framework(
    packages=("ray",),
    distributions=(("ray", "ray"),),
    coordinates=True,
    calls=(
        Call("ray/_private/worker.py", "get|wait", Act.RESULT, "ray.{}"),
        Call("ray/util/placement_group.py", "wait", Act.RESULT, "PlacementGroup.wait"),
        # These are built on `ray.get`, and say better what it is for.
        Call("ray/util/queue.py", "get|get_async", Act.EMPTY_QUEUE, reach="anywhere"),
        Call("ray/util/queue.py", "put|put_async", Act.FULL_QUEUE, reach="anywhere"),
        Call(_TRAIN + "context.py", "_sync_checkpoint_dir_name.*", Act.COLLECTIVE, _REPORT, "anywhere"),
        Call(_TRAIN + "collective_impl.py", "barrier|broadcast_from_rank_zero", Act.COLLECTIVE, _MEETING, "anywhere"),
        Call("ray/util/collective/collective.py", _COLLECTIVES, Act.COLLECTIVE, "{}"),
        Call("ray/data/iterator.py", "_create_iterator", Act.BATCH, reach="anywhere"),
    ),
    all_must_call=(Functions("ray/train/v2/api/train_fn_utils.py", "report", _REPORT),),
    whole_job_calls=(_REPORT, _MEETING),
    idle_loops=(IdleLoop("ray/_private/worker.py", "main_loop", act=Act.NO_CALL),),
    call_entries=(
        Mark("actor_method_executor", "_private/function_manager.py"),
        Mark("_resume_span", "tracing/tracing_helper.py"),
        Mark("_run_target", "worker_group/thread_runner.py"),
    ),
    delegations=(Delegation(Functions(_TRAIN + "controller/controller.py", "_poll_workers"), "ray::RayTrainWorker"),),
    services=(
        r"^\S*/ray/core/src/ray/",
        r"^\S+ (-u )?\S*/ray/(autoscaler|dashboard|_private/(log_monitor|runtime_env|ray_process_reaper|workers))",
        r"^\S+ -m ray\.util\.client\.server",
        r"^ray-dashboard",
        r"^ray::(DashboardAgent|RuntimeEnvAgent|(IDLE|SPILL|RESTORE|DELETE)(_\w+)?)\s*$",
    ),
)
