"""The explainers. Each looks in the graph for roots of one kind, and offers an explanation for those that it finds.

They are pure, they write no English, and their order does not matter: `choose` decides between them.
"""

from collections.abc import Callable, Iterable

from postmortem.analysis.explain import (
    absent,
    cycle,
    fabric,
    failure,
    healthy,
    host_fault,
    log_end,
    long_work,
    lost_peer,
    mismatch,
    own_stall,
    places,
    programs,
    requests,
    settings,
    shutdown,
    silent,
    slow,
    startup,
    stuck_gpu,
    terminated,
    undetermined,
    warnings,
)
from postmortem.analysis.graph import Graph
from postmortem.model.explanation import Explanation

Explainer = Callable[[Graph], Iterable[Explanation]]

EXPLAINERS: tuple[Explainer, ...] = (
    absent.absent_ranks,
    cycle.wait_cycle,
    cycle.lone_waiter,
    fabric.broken_network,
    fabric.stuck_fabric,
    failure.failed_processes,
    healthy.advancing,
    healthy.finished,
    healthy.idle_server,
    host_fault.recorded_fault,
    log_end.finished_by_its_log,
    log_end.log_stops,
    long_work.busy_past_the_timeout,
    long_work.work_that_gets_on,
    lost_peer.lost_peer,
    lost_peer.quiet_exit,
    lost_peer.unexplained_exit,
    mismatch.different_calls,
    mismatch.different_graphs,
    mismatch.ran_ahead,
    mismatch.uneven_splits,
    own_stall.frozen_ranks,
    own_stall.gil_held_in_a_wait,
    own_stall.stalled_alone,
    own_stall.stuck_loader,
    places.different_places,
    programs.different_programs,
    programs.stuck_program,
    requests.request_cycle,
    requests.stuck_tasks,
    requests.unanswered_request,
    settings.different_settings,
    shutdown.missed_shutdown,
    shutdown.stuck_teardown,
    silent.silent_rank,
    silent.stated_cause,
    slow.recompiling,
    slow.straggler,
    startup.never_started,
    startup.waiting_launcher,
    stuck_gpu.stuck_gpu,
    terminated.interrupted,
    terminated.scheduler_notice,
    terminated.signalled,
    terminated.steps_ceased,
    undetermined.standstill,
    undetermined.unexplained_wait,
    warnings.standing_warning,
)


def explanations(graph: Graph) -> list[Explanation]:
    return [explanation for explainer in EXPLAINERS for explanation in explainer(graph)]
