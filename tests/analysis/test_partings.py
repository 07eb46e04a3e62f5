"""Where the ranks parted, and whose fault that is."""

import pytest

from tests.analysis.parted import Script

SKIPS = """
    for step, batch in enumerate(loader):
        if step >= args.max_steps:
            break
        if not is_usable(batch):
            print(f"dropping batch {step}")
            skipped += 1
            continue
        loss.backward()
    dist.barrier()
"""
GUARD = "if not is_usable(batch):"


def skipping(skippers, others, mine=None, **theirs):
    script = Script(SKIPS).waits(skippers, "barrier", step=19, **(mine or {}))
    return script.waits(others, "backward", step=19, **theirs)


@pytest.mark.parametrize(("skippers", "others"), [([1], [0]), ([2], [0, 1]), ([0, 2], [1]), ([0, 1, 3], [2])])
def test_those_that_got_round_backward_are_to_blame_however_many_they_are(skippers, others):
    verdict = skipping(skippers, others).check(skippers, GUARD, proven=False)

    assert verdict.confidence == ("high" if len(skippers) < len(others) else "medium")
    assert "skipped backward" in verdict.summary and "join" not in " ".join(verdict.next_steps)


@pytest.mark.parametrize(
    "sign", [{"printed": ("dropping batch 7",)}, {"shared": ("dropping batch 7",)}, {"skipped": 1}]
)
def test_a_message_or_a_count_proves_it(sign):
    assert skipping([0, 2], [1], sign, skipped=0).check([0, 2], GUARD, proven=True).confidence == "high"


def test_a_message_that_every_rank_may_have_printed_proves_nothing():
    skipping([2], [0, 1], {"shared": ("dropping batch 7",) * 3}).check([2], GUARD, proven=False)


def test_a_branch_that_all_took_alike_is_ruled_out():
    printed = ("dropping batch 7",)

    skipping([0, 2], [1], {"printed": printed}, printed=printed).check([1], None, None)


def test_a_rank_that_made_fewer_turns_did_not_skip():
    script = Script(SKIPS).waits([0, 2], "barrier", step=8).waits([1], "backward", step=9)

    script.check([0, 2], "for step, batch in enumerate(loader):", proven=False)


def test_a_shorter_data_set_is_shown_rank_by_rank():
    script = Script(SKIPS).waits([1], "barrier", **{"len(loader.dataset)": 6, "rank": 1, "loss": 0.5})
    script.waits([0, 2], "backward", **{"len(loader.dataset)": 8, "rank": 0, "loss": 0.25})

    verdict = script.check([1], "for step, batch in enumerate(loader):", proven=True)

    ((name, by_value),) = verdict.parting.values
    assert (name, [held[:2] for held in by_value]) == ("len(loader.dataset)", [("6", (1,)), ("8", (0, 2))])


def test_on_a_gpu_a_later_turn_alone_does_not_outrank_the_vote():
    source = SKIPS.replace("loss.backward()", "loss.backward()\n        dist.barrier(group)").replace(
        "barrier()", "x()"
    )

    Script(source, "nccl").waits([0, 2], "backward", step=12).waits([1], "barrier", step=5).check([1], GUARD, False)


EXTRA = """
    for step in range(20):
        if torch.isnan(batch).any():
            continue
        if spike:
            dist.all_reduce(scale)
        dist.all_reduce(gradients)
    dist.barrier()
"""


def test_a_rank_that_may_have_made_one_call_more_is_not_cleared_by_an_idle_guard():
    Script(EXTRA).waits([0, 2], "barrier", step=19).waits([1], "gradients", step=19).check([1], "if spike:", False)


def test_of_two_ranks_neither_is_blamed_then():
    Script(EXTRA).waits([0], "barrier", step=19).waits([1], "gradients", step=19).check([], None, None)


BRANCH = """
    def save_checkpoint():
        dist.barrier()
    for step in range(20):
        loss.backward()
        if CONDITION:
            save_checkpoint()  # here
"""


def saving(condition, savers, others, mine=None, **theirs):
    script = Script(BRANCH.replace("CONDITION", condition)).waits(savers, "barrier", "here", step=5, **(mine or {}))
    return script.waits(others, "backward", step=6, **theirs)


@pytest.mark.parametrize("condition", ["rank == 0", "dist.get_rank() == 0 and step % 5 == 0", "trainer.is_global_zero"])
@pytest.mark.parametrize("others", [[1], [1, 2]])
def test_a_condition_on_the_rank_counts_for_two_ranks_as_for_three(condition, others):
    assert saving(condition, [0], others).check([0], f"if {condition}:", proven=True).confidence == "high"


def test_most_ranks_can_be_the_ones_that_save_by_mistake():
    saving("score > best", [1, 2], [0], {"score": 9, "best": 5}, score=1, best=5).check(
        [1, 2], "if score > best:", True
    )


@pytest.mark.parametrize("condition", ["step % 5 == 0", "step % args.save_every == 0"])
def test_a_condition_that_is_alike_everywhere_parts_nobody(condition):
    saving(condition, [1, 2], [0]).check([0], None, None)


def test_a_return_that_turns_away_all_but_the_master_is_the_masters_fault():
    source = """
        def share(value):
            if dist.get_rank() != 0:
                return
            dist.barrier()
        for step in range(9):
            loss.backward()
            share(loss)  # here
    """

    script = Script(source).waits([0], "barrier", "here", step=3).waits([1], "backward", step=4)

    script.check([0], "if dist.get_rank() != 0:", proven=True)


def test_ranks_in_the_two_branches_of_one_if_are_left_to_the_vote():
    source = """
        if has_labels:
            dist.all_reduce(counts)
        else:
            dist.barrier()
    """

    Script(source).waits([0], "all_reduce").waits([1], "barrier").check([], "if has_labels:", proven=True)
    Script(source).waits([0], "all_reduce").waits([1, 2], "barrier").check([0], "if has_labels:", proven=True)


def test_a_flag_is_followed_to_the_branch_that_sets_it():
    source = """
        for epoch in range(9):
            loss.backward()
            if held_out < 0.05:
                stop = True
            if stop:
                break
        dist.barrier()
    """

    script = Script(source).waits([0, 1], "barrier", epoch=2, stop=True).waits([2], "backward", epoch=3, stop=False)

    assert script.check([0, 1], "if held_out < 0.05:", proven=True).cause == "early-exit"


def test_where_no_branch_explains_it_a_setting_that_differs_is_the_likeliest():
    source = """
        n = sizes[rank]
        for step in range(7):
            with syncing(step == n - 1):
                loss.backward()
        dist.barrier()
    """

    script = Script(source).waits([0, 2], "barrier", step=6, n=8).waits([1], "backward", step=6, n=7)

    script.check([1], "n = sizes[rank]", proven=False)


@pytest.mark.parametrize(("finds_unused", "statement"), [(False, "if image is not None:"), (True, None)])
def test_a_backward_that_reduced_nothing_is_put_down_to_unused_parameters(finds_unused, statement):
    source = """
        def forward(self, image):
            if self.training:
                pass
            if image is not None:
                pass
        for step in range(9):
            loss.backward()
            dist.barrier()
    """
    values = {"step": 5, "model": "<DistributedDataParallel>", "model__find_unused_parameters": finds_unused}

    script = Script(source).waits([0, 1], "barrier", image=None, **values)
    script.waits([2], "backward", image="<Tensor>", **values)

    script.check([0, 1] if statement else [2], statement, True if statement else None)
