import stat

import pytest

from postmortem.probe.secrets import allowed_arguments, allowed_environment, scrub
from tests.probe.helpers import RANK, collect, start_stuck


@pytest.mark.parametrize(
    "text",
    [
        "password=hunter2xyz",
        "export HF_TOKEN=hunter2xyz",
        "Namespace(lr=0.1, api_key='hunter2xyz')",
        '{"clientSecret": "hunter2xyz"}',
        'os.environ["WANDB_API_KEY"] = "hunter2xyz"',
        'token: str = "hunter2xyz"',
        'wandb.login(key="hunter2xyz")',
        "train.py --hub-token hunter2xyz --lr 1",
        "['--password', 'hunter2xyz']",
        "Authorization: Bearer hunter2xyz",
        "Using API key: hunter2xyz",
        "postgres://admin:hunter2xyz@db/runs",
        "https://bucket/x?X-Amz-Signature=hunter2xyz&a=1",
        "logged in with hf_hunter2xyzAAAAAAAAAAAAAAAA",
        "-----BEGIN RSA PRIVATE KEY-----\nhunter2xyz\n",
    ],
)
def test_a_secret_in_text_is_struck(text):
    assert "hunter2xyz" not in scrub(text)


@pytest.mark.parametrize(
    "text",
    [
        "step 10 | tokens: 4096 | max_tokens=512 tokenizer=gpt2",
        "KeyError: 'labels'",
        "wait timeout after 600000ms, keys: /0/rank_1",
        "retrieving ncclUniqueId by key: /default_pg/0",
        "Termination timeout for `all reduce RendezvousKey{run_id=RunId: 0}`",
        "DataLoader worker (pid 95) is killed by signal: Killed.",
        "pin_memory=True",
        "RuntimeError: Error in the backward pass: CUDA out of memory",
        "SyntaxError: invalid token: line 3",
        "c10::DispatchKey::CPU if key == 3",
    ],
)
def test_evidence_in_text_is_kept(text):
    assert scrub(text) == text


def test_arguments_keep_only_what_cannot_be_a_secret():
    given = "python -m pkg.train a.yaml --lr=0.1 --pin 1234 -p hunter2 -phunter2 hunter2 aHVudGVyMg== db.pw=7 --on 2"
    kept = "python -m pkg.train a.yaml --lr=0.1 --pin ? -p ? ? ? ? db.pw=? --on 2"
    assert " ".join(allowed_arguments(given.split())) == kept.replace("?", "<hidden>")


def test_the_environment_passes_by_whole_names():
    given = {"RANK": "1", "NCCL_DEBUG": "INFO", "NCCL_TOKEN": "x", "SLURM_JWT": "x", "RANKING": "x", "HOME": "x"}
    assert allowed_environment(given) == {"NCCL_DEBUG": "INFO", "RANK": "1"}


def test_no_secret_of_a_job_reaches_its_dump(sandbox):
    environment = {**RANK, "DB_PASSWORD": "env-value-77b3", "ODD_NAME": "odd-value-c0de"}
    job = start_stuck(sandbox, "secrets", "--wandb", "option-value-51aa", "bare-value-e7f0", env=environment)
    dump = collect(sandbox, "--pid-all", "--samples", "1")
    written = dump.everything()
    assert [word for word in ("-value-", "-literal-", "83920174") if word in written] == []
    variables = dump.json(dump.last(job.pid, "py-spy.json"))[0]["frames"][0]["locals"]
    assert [(local["name"], local["repr"]) for local in variables][:2] == [("step", "7"), ("password", None)]
    assert "time.sleep(86400)" in written
    paths = [dump.folder.parent, dump.folder, *dump.folder.rglob("*")]
    assert {stat.S_IMODE(path.stat().st_mode) for path in paths} == {0o600, 0o700}
