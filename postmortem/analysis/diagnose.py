"""From a job to its diagnosis."""

from postmortem.analysis.background import with_background
from postmortem.analysis.chain import with_chain
from postmortem.analysis.choose import choose
from postmortem.analysis.contrast import with_contrast
from postmortem.analysis.explain import explanations
from postmortem.analysis.facts import facts_of
from postmortem.analysis.graph import Graph
from postmortem.analysis.views import diagnosis_of
from postmortem.model.diagnosis import Diagnosis
from postmortem.model.explanation import Explanation
from postmortem.model.job import Job


def diagnose_job(job: Job) -> Diagnosis:
    graph = Graph(facts_of(job))
    return diagnosis_of(job, graph, explain(graph))


def explain(graph: Graph) -> Explanation:
    chosen = choose(graph, explanations(graph))
    return with_background(graph, with_chain(graph, with_contrast(graph, chosen)))
