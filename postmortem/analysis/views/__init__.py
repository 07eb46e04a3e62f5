"""Turns the chosen explanation, and the facts behind it, into all that a report shows."""

from msgspec.structs import replace

from postmortem.analysis.graph import Graph
from postmortem.analysis.views.environment import captured, code_around, commands, environment, gaps, named_hosts
from postmortem.analysis.views.folded_graph import folded_graph
from postmortem.analysis.views.progress import progress_views
from postmortem.analysis.views.ranks import actor_views, blames, rank_views
from postmortem.analysis.views.stacks import stack_groups
from postmortem.analysis.views.timeline import timeline
from postmortem.analysis.views.verdict import case_of, verdict_of
from postmortem.model.diagnosis import Diagnosis
from postmortem.model.explanation import Explanation
from postmortem.model.job import Job


def diagnosis_of(job: Job, graph: Graph, explanation: Explanation) -> Diagnosis:
    facts, case = graph.all_facts, case_of(graph, explanation)
    verdict, blame = verdict_of(case), blames(graph, explanation)
    folded = folded_graph(graph, case, blame, verdict.evidence)
    progress, more_progress = progress_views(graph, explanation)
    return Diagnosis(
        replace(verdict, evidence=folded.evidence),
        noun=facts.job.runtime.noun,
        job=job.id,
        other_jobs=tuple(job.others),
        ranks=rank_views(facts, explanation, blame),
        actors=actor_views(graph, blame),
        stack_groups=stack_groups(job, facts, blame),
        nodes=folded.nodes,
        edges=folded.edges,
        progress=progress,
        more_progress=more_progress,
        timeline=timeline(graph, explanation, job.calendar),
        code=code_around(job, explanation.place),
        environment=environment(job),
        memory_curves=tuple(job.memory_curves),
        named_hosts=named_hosts(job),
        gaps=gaps(job, facts),
        captured=captured(job),
        commands=commands(job),
    )
