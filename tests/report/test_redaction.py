import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import postmortem
from postmortem.report.hosts import mentioned_hosts
from postmortem.report.redaction import Redactor

# Made-up tokens are put together here, so that no scanner takes this file for a leak.
RANDOM = "Zq7Xw3Rt9Kp2Lm8Nv4Bc6Hd1Jf5Gs0YaUe3Io"
HEX = "9f8e7d6c5b4a39281706f5e4d3c2b1a098765432"
PREFIXES = ["hf_", "ghp_", "github_pat_", "glpat-", "sk-", "sk-ant-api03-", "sk_live_", "AIza", "ya29.", "xoxb-"]
PREFIXES += ["wandb_v1_", "pypi-A", "npm_", "nvapi-", "eyJ", "Bearer "]


@pytest.mark.parametrize("prefix", PREFIXES)
@pytest.mark.parametrize("before", ["", "failed with '", "x\\n", "\x1b[31m", "a%3D", "run_"])
def test_a_providers_token_goes_wherever_it_stands(prefix, before):
    redactor = Redactor()
    assert RANDOM[:8] not in redactor.text(f"{before}{prefix}{RANDOM} and on")
    assert redactor.removed == {"tokens and keys"}


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("HF_TOKEN=hunter2 python a.py", "HF_TOKEN=# python a.py"),
        ("export AWS_SECRET_ACCESS_KEY=ab/cd+ef", "export AWS_SECRET_ACCESS_KEY=#"),
        ("id AKIA" + RANDOM.upper()[:16], "id #"),
        ("PGPASSWORD='two words' psql", "PGPASSWORD='#' psql"),
        ("password=123456", "password=#"),
        ("password=p@ss,w0rd!;x done", "password=# done"),
        ("a.py --api-key hunter2 --lr 3", "a.py --api-key # --lr 3"),
        ("a.py --wandb_token=hunter2", "a.py --wandb_token=#"),
        ("['a.py', '--token', 'hunter2']", "['a.py', '--token', '#']"),
        ("a.py\0--password\0hunter2\0--x", "a.py\0--password\0#\0--x"),
        ('{"clientSecret": "hunter2", "n": 1}', '{"clientSecret": "#", "n": 1}'),
        (r"{\"password\": \"hunter2\"}", r"{\"password\": \"#\"}"),
        ('os.environ["MY_SERVICE_KEY"] = "hunter2"', 'os.environ["MY_SERVICE_KEY"] = "#"'),
        ('os.getenv("HF_TOKEN", "hunter2")', 'os.getenv("HF_TOKEN", "#")'),
        ('token: str = "hunter2"', 'token: str = "#"'),
        ("login(token=hunter2, retry=True)", "login(token=#, retry=True)"),
        ("  db_password: hunter2", "  db_password: #"),
        ('f (token=token@entry=0x55d0 "hunter2") at a.c:1', 'f (token=token@entry=0x55d0 "#") at a.c:1'),
        (f'wandb.login(key="{HEX}")', 'wandb.login(key="#")'),
        (f"wandb login {HEX}", "wandb login #"),
        ("Authorization: Basic YTpi", "Authorization: Basic #"),
        (f"https://a.example/b?sig={RANDOM}&sp=r", "https://a.example/b?sig=#&sp=r"),
        ("https://a.example/b?access_token=hunter2&n=1", "https://a.example/b?access_token=#&n=1"),
        ("postgres://bob:hun/ter@2@db:5432/x", "postgres://bob:#@db:5432/x"),
        ("user=bob pass=hunter2 --auth hunter2", "user=bob pass=# --auth #"),
        ("Cookie: a=1; session=hunter2", "Cookie: #"),
        (f"invalid token {HEX}", "invalid token #"),
        (f"runhf_{RANDOM}.log", "run#.log"),
        ("~alice/a.py ?next=%2Fhome%2Falice%2Fa", "~USER/a.py ?next=%2Fhome%2FUSER%2Fa"),
        ("cannot reach https://bob:hunt..., in f()", "cannot reach https://bob:#..., in f()"),
        ("redis://:hunter2@db", "redis://:#@db"),
        (f"https://{RANDOM}@git.example/a.git", "https://#@git.example/a.git"),
        ("curl -u bob:hunter2 https://a.example", "curl -u bob:# https://a.example"),
        ("- name: HF_TOKEN\n  value: hunter2", "- name: HF_TOKEN\n  value: #"),
        ('File "/home/alice.b/train.py"', 'File "/home/USER/train.py"'),
        ("/Users/alice/a /mnt/home/bob", "/Users/USER/a /mnt/home/USER"),
        (r"C:\Users\alice\a.py", r"C:\Users\USER\a.py"),
        ("/global/homes/a/alice/a.py", "/global/homes/USER/a.py"),
    ],
)
def test_only_the_secret_goes_and_only_once(text, expected):
    expected = expected.replace("#", "[redacted]")
    assert Redactor().text(text) == expected
    assert Redactor().text(expected) == expected


@pytest.mark.parametrize(
    "text",
    [
        "tokenizer=gpt2 max_tokens=512 --max-new-tokens 20 tokens_per_second: 1234.5",
        "pad_token='<pad>' eos_token_id=2 token_count=9 next_token=the token=17",
        "KeyError: 'loss'; wait timeout after 600000ms, keys: /default_pg/0//cpu//0/1",
        "key=lambda x: x; sort_key=step; primary_key: id; author=bob; monkey=1; bypass=yes",
        'token = os.environ["HF_TOKEN"]; login(token=token); login(token=args.hf_token); password = getpass()',
        "use_auth_token=True token=None HF_TOKEN=$HF_TOKEN token=<hidden> f (token=...)",
        "token_file=/etc/token PWD=/srv/job TOKENIZERS_PARALLELISM=false forward pass: 3 ms",
        "get (secret.py:12) in token.py:3 c10d::Token::wait() the token expired",
        "backward pass: Expected a tensor, in app/users/models.py, ~2/3 done",
        "task-scheduler-for-long-running-jobs sk-learn-compatible-estimators hf_hub_download_with_retries",
        "tcp://10.0.0.2:29500/a@b ssh://git@git.example/a https://a.example:8080/@x",
        f"commit {HEX}, Graph Hash: {HEX[:32]}",
    ],
)
def test_ordinary_text_is_left_alone(text):
    redactor = Redactor()
    assert redactor.text(text) == text
    assert not redactor.removed


@pytest.mark.parametrize("separator", ["\n", "\\n", "\n[rank0]: "])
@pytest.mark.parametrize("kept", [slice(None), slice(1, None), slice(None, -1)])
def test_a_private_key_goes_even_where_one_end_is_cut_off(separator, kept):
    lines = ["-----BEGIN RSA " + "PRIVATE KEY-----", RANDOM, RANDOM[::-1], "Ab3=", "-----END RSA PRIVATE KEY-----"]
    text = separator.join(lines[kept])
    result = Redactor().text(text)
    assert not any(line in result for line in lines[1:-1])
    assert result.count("\n") == text.count("\n")


def test_a_file_keeps_its_folders_and_its_rank():
    name = "logs.tar/home/alice/token=hunter2/run-password=abc-rank3.log"
    assert Redactor().file_name(name) == "logs.tar/home/USER/token=[redacted]/run-password=[redacted]-rank3.log"


FRAGMENTS = ["token", "=", '"', "'", "\n", " ", "\\", ":", "hf_", RANDOM, "/home/", "@", "://", "İ", "w1", "1.2.3.4"]


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.lists(st.sampled_from(FRAGMENTS)).map("".join))
def test_lines_keep_their_numbers(text):
    assert Redactor(hosts=["w1"]).text(text).count("\n") == text.count("\n")


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("w2/43 W10 w1 w100 sw2", "host-3/43 host-4 w1 w100 sw2"),
        ("dumps/w2-20250102T030405Z-1a2b/gdb.w10.txt", "dumps/host-3-20250102T030405Z-1a2b/gdb.host-4.txt"),
        ("gpu7.lab.example, gpu7 and gpu[7-9]", "host-1, host-1 and hosts"),
        ("on train. train.py train_step train.log", "on host-2. train.py train_step host-2.log"),
        ("[10.0.0.2]:20 10.0.0.3 10.0.0.2.", "[198.18.0.1]:20 198.18.0.2 198.18.0.1."),
        ("[fe80::1ff:fe23]:20", "[2001:db8::1]:20"),
        ("127.0.0.1 [::1] 12:30:01 a::b cudnn 9.1.0.70", "127.0.0.1 [::1] 12:30:01 a::b cudnn 9.1.0.70"),
    ],
)
def test_hosts_get_aliases_in_their_own_order(text, expected):
    assert Redactor(hosts=["w10", "w2", "gpu7.lab.example", "train"]).text(text) == expected


@pytest.mark.parametrize(
    "text",
    [
        "  host      : gpu-7",
        "MASTER_ADDR=gpu-7",
        "gpu-7:12:13 [0] NCCL INFO",
        "srun: error: gpu-7: task 3: Killed",
        "*** JOB 7 ON gpu-7 CANCELLED",
        "[pod/gpu-7/main] step",
        "bob@gpu-7:~$ ls",
        "Jan  2 03:04:05 gpu-7 kernel: x",
        "TPU_WORKER_HOSTNAMES=gpu-7",
        "tcp://gpu-7:29500",
    ],
)
def test_a_host_that_only_a_log_names_is_found(text):
    assert mentioned_hosts(text) == {"gpu-7"}


def test_a_word_of_a_sentence_is_no_host():
    assert mentioned_hosts("I tried another host: there the job hangs too. Host: A") == set()


def test_a_secret_in_one_ranks_host_goes_though_the_others_need_no_change(tmp_path):
    hosts = ["w0", f"hf_{RANDOM}", "w2"]
    lines = (f"[pod/{host}/main] [rank{rank}]: ValueError: no\n" for rank, host in enumerate(hosts))
    (tmp_path / "job.log").write_text("".join(lines))
    diagnosis = postmortem.diagnose(tmp_path / "job.log")
    assert [rank.host for rank in diagnosis.ranks] == hosts
    assert RANDOM[:8] not in postmortem.render(diagnosis, "json")
