"""Whose code a frame is."""

import pytest

from postmortem.activity.frames import Frame
from postmortem.activity.ownership import is_users_file, user_frames


@pytest.mark.parametrize(
    "file",
    [
        "train.py",
        "test.py",
        "/home/u/torch/train.py",
        "/home/u/jax/mnist/train.py",
        "/home/u/deepspeed/run.py",
        "/env/lib/python3.11/site-packages/my_trainer/loop.py",
        "<ipython-input-3-0a1b>",
    ],
)
def test_the_users_files(file):
    assert is_users_file(file)


@pytest.mark.parametrize(
    "file",
    [
        "threading.py",
        "<frozen runpy>",
        "/usr/lib/python3.8/multiprocessing/spawn.py",
        "/usr/local/lib/python3.8/dist-packages/torch/serialization.py",
        "torch/nn/modules/module.py",
        "/env/lib/python3.11/site-packages/uvloop/__init__.py",
        "/src/pytorch/torch/distributed/distributed_c10d.py",
        "/pytorch/xla/torch_xla/core/xla_model.py",
        "/opt/jax/jax/_src/pjit.py",
        "/work/transformers/src/transformers/trainer.py",
        "/env/lib/python3.9/site-packages/torch_xla-2.0-py3.9.egg/torch_xla/runtime.py",
    ],
)
def test_libraries_however_they_were_installed(file):
    assert not is_users_file(file)


def test_the_frames_that_a_forked_process_inherited_count_only_if_it_has_no_others():
    own, parents = Frame("train", "/job/fit.py", 22), Frame("<module>", "/job/fit.py", 27)
    start = Frame("BaseProcess._bootstrap", "/usr/lib/python3.11/multiprocessing/process.py", 314)

    assert user_frames((own, start, parents)) == (own,)
    assert user_frames((start, parents)) == (parents,)
