"""Every label is true of every rank that it names, over simulated jobs with several groups."""

import re

import pytest

import postmortem
from postmortem.api.render import RedactedReport
from postmortem.report import stack_views
from postmortem.report.graph_words import links_in_words
from tests.analysis.simulated import Layout, dump, run
from tests.analysis.test_random_jobs import FAULTS, random_job
from tests.samples.make import FOLDER

LABEL = re.compile(r"in (?P<op>[a-z_]+)(?: #(?P<seq>\d+))?(?: of (?:group (?P<group>\d+)|(?P<own>their own groups)))?")
TRUE_OF_ANY = ("waiting for peers", "in a collective", "in different states")


def diagnosis_of(job, folder):
    folder.mkdir()
    for rank in range(job.layout.size):
        (folder / f"nccl_trace_rank_{rank}").write_bytes(dump(job, rank, 2000))
    return postmortem.diagnose(folder)


def truth(job, rank):
    """The operation that a rank stands in, its number and its group's; None for a rank that is in none."""
    if job.done[rank] == job.entered[rank]:
        return None
    *before, op = job.programs[rank][: job.done[rank] + 1]
    seq = 1 + sum(each.group == op.group and each.peer is None for each in before)
    return op.name, str(seq), str(list(job.layout.groups).index(op.group))


def holds(label, state):
    if label in TRUE_OF_ANY or label == "in no collective":
        return label == TRUE_OF_ANY[-1] or (state is None) == (label == "in no collective")
    told = LABEL.fullmatch(label)
    group = told["group"] or (None if told["own"] or not told["seq"] else "0")
    return state is not None and all(
        mine in (None, true) for mine, true in zip((told["op"], told["seq"], group), state, strict=True)
    )


def labels_of(diagnosis):
    """Each with the ranks that it names."""
    context = RedactedReport(diagnosis).context
    numbers = {rank.id: rank.number for rank in diagnosis.ranks}
    yield from ((node.detail, [numbers[each] for each in node.rank_ids]) for node in diagnosis.nodes if node.rank_ids)
    yield from ((cohort.doing, [rank.number for rank in cohort.ranks]) for cohort in context.cohorts)


def jobs(fault):
    yield from (random_job(seed, fault)[0] for seed in range(15))
    yield run(Layout(4, 2, 8), fault, 37, 5, 0)


@pytest.mark.parametrize("fault", FAULTS)
def test_a_label_is_true_of_each_rank_that_it_names(fault, tmp_path):
    for index, job in enumerate(jobs(fault)):
        diagnosis = diagnosis_of(job, tmp_path / str(index))
        for label, ranks in labels_of(diagnosis):
            assert all(holds(label, truth(job, rank)) for rank in ranks), (index, label, ranks)
        assert not [node.detail for node in diagnosis.nodes if "undefined" in node.detail]


@pytest.mark.parametrize("fault", FAULTS)
def test_each_box_has_a_claim(fault, tmp_path):
    for index, job in enumerate(jobs(fault)):
        diagnosis = diagnosis_of(job, tmp_path / str(index))
        waiters = {edge.waiter for edge in diagnosis.edges}
        claims = [diagnosis.verdict.evidence[node.claim - 1] for node in diagnosis.nodes if node.id in waiters]
        assert all(claim.quote for claim in claims), (index, [claim.text for claim in claims if not claim.quote])


def test_the_check_can_fail():
    state = ("all_reduce", "6", "2")

    assert holds("in all_reduce #6 of group 2", state) and holds("in all_reduce #6 of their own groups", state)
    assert not any(holds(label, state) for label in ("in all_reduce #6 of group 4", "in all_reduce #6", "in broadcast"))


def test_a_large_mesh_leads_with_the_culprit(tmp_path):
    diagnosis = diagnosis_of(run(Layout(8, 1, 64), "stuck", 300, 0, 0), tmp_path / "mesh")

    assert diagnosis.progress[0].positions[-1].ranks == "rank 300"
    assert len(RedactedReport(diagnosis).context.cohorts) <= 8


def test_the_mesh_in_words_follows_the_path_and_keeps_its_groups():
    diagnosis = postmortem.diagnose(FOLDER / "torch-mesh")
    [python, *_] = stack_views.comparisons(RedactedReport(diagnosis).context)

    assert [link.text for link in links_in_words(diagnosis.nodes, diagnosis.edges)] == [
        "Rank 0: waiting in all_reduce #6 (group 3)",
        "all_reduce #6 (group 3): lacks Ranks 1, 2",
        "Ranks 1, 2: waiting in all_reduce #6 (groups 2, 4)",
        "all_reduce #6 (groups 2, 4): lacks Rank 3 (sleeping)",
    ]
    assert python.sides[1].doing == "in all_reduce #6 of their own groups"


def test_a_workers_line_is_called_the_workers():
    diagnosis = postmortem.diagnose(FOLDER / "torch-blocked-loader")

    assert diagnosis.verdict.located == "loader worker 30 of rank 1"
    assert diagnosis.ranks[1].location.function == "train"


def test_one_death_is_told_once():
    [first] = [moment for moment in postmortem.diagnose(FOLDER / "torch-segfault").timeline if moment.role == "first"]

    assert (first.who, first.repeats) == ("rank 2", 1)


def test_the_kernels_record_leads_and_not_what_was_typed_afterwards(tmp_path):
    (tmp_path / "job.log").write_text(
        '[rank1]: Traceback (most recent call last):\n[rank1]:   File "/j/fit.py", line 3, in fit\n'
        "[rank1]: RuntimeError: CUDA error: unspecified launch failure\n"
    )
    (tmp_path / "node.txt").write_text(
        "Unable to determine the device handle for GPU0000:03:00.0: Unknown Error\n"
        "[  +0.000006] NVRM: Xid (PCI:0000:03:00): 79, pid='<unknown>', name=<unknown>, GPU has fallen off the bus.\n"
    )
    diagnosis = postmortem.diagnose(tmp_path)

    assert ["Xid" in moment.text for moment in diagnosis.timeline if moment.role == "first"] == [True]
    assert "The host at fault is that of rank 1" in diagnosis.verdict.summary
