"""From a job to its diagnosis."""

from postmortem.analysis.crash import judge
from postmortem.analysis.scene import Scene
from postmortem.analysis.verdict import rule_on, verdict_of
from postmortem.analysis.views.folded_graph import folded_graph
from postmortem.analysis.views.progress import progress_views
from postmortem.analysis.views.ranks import blames, rank_views
from postmortem.analysis.views.stacks import stack_groups
from postmortem.analysis.views.surroundings import code_around, environment, gaps, named_hosts
from postmortem.model.diagnosis import Diagnosis
from postmortem.model.job import Job


def diagnose_job(job: Job) -> Diagnosis:
    scene = Scene(job)
    looked = verdict_of(scene, rule_on(scene))
    judged = judge(job, looked if scene.seen or looked.cause != "undetermined" else None)
    verdict = judged.verdict or looked
    blame = blames(scene, verdict)
    nodes, edges = folded_graph(scene, blame)
    diagnosis = Diagnosis(
        verdict,
        noun=scene.noun,
        job=job.id,
        other_jobs=tuple(job.others),
        ranks=rank_views(scene, verdict, blame),
        stack_groups=stack_groups(scene, blame),
        nodes=nodes,
        edges=edges,
        progress=progress_views(scene, moving=verdict.outcome == "healthy"),
        code=code_around(job, verdict.location),
        environment=environment(job),
        memory_curves=tuple(job.memory_curves),
        named_hosts=named_hosts(job),
        gaps=gaps(scene, looked_at_ranks=bool(scene.seen)),
    )
    return judged.complete(diagnosis)
