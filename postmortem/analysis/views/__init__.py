"""Turns the chosen explanation, and the facts behind it, into all that a report shows."""

from postmortem.analysis.graph import Graph
from postmortem.analysis.views.environment import code_around, environment, gaps, named_hosts
from postmortem.analysis.views.folded_graph import folded_graph
from postmortem.analysis.views.progress import progress_views
from postmortem.analysis.views.ranks import actor_views, blames, rank_views
from postmortem.analysis.views.stacks import stack_groups
from postmortem.analysis.views.timeline import timeline
from postmortem.analysis.views.verdict import verdict_of
from postmortem.model.diagnosis import Diagnosis
from postmortem.model.explanation import Explanation
from postmortem.model.job import Job


def diagnosis_of(job: Job, graph: Graph, explanation: Explanation) -> Diagnosis:
    facts = graph.all_facts
    blame = blames(graph, explanation)
    nodes, edges = folded_graph(graph, explanation, blame)
    return Diagnosis(
        verdict_of(graph, explanation),
        noun=facts.job.runtime.noun,
        job=job.id,
        other_jobs=tuple(job.others),
        ranks=rank_views(facts, explanation, blame),
        actors=actor_views(graph, blame),
        stack_groups=stack_groups(job, facts, blame),
        nodes=nodes,
        edges=edges,
        progress=progress_views(facts, is_moving=explanation.kind.outcome == "healthy"),
        timeline=timeline(graph, explanation, job.calendar),
        code=code_around(job, explanation.place),
        environment=environment(job),
        memory_curves=tuple(job.memory_curves),
        named_hosts=named_hosts(job),
        gaps=gaps(job, facts),
    )
