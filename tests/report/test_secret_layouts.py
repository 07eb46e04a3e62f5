"""A value whose name says secret goes however the pair is laid out: from a dump, a report and a bundle alike."""

import json

import pytest

from postmortem.probe.secrets import scrub
from postmortem.report.file_redaction import FileRedactor
from postmortem.report.redaction import Redactor

SECRET = "hunter2xyz"
LAYOUTS = [
    "  wandb_api_key ................................... #",
    "[2025-01-02 03:04:05] [INFO] [config.py:1001:print]   hf_token .. #",
    "password....#",
    "api_key -> #",
    '{"name": "WANDB_API_KEY", "value": "#"}',
    'env: [{"name":"A","value":"b"},{"name":"HF_TOKEN","value":"#"}]',
    '[\n  {\n    "name": "WANDB_API_KEY",\n    "value": "#"\n  }\n]',
    '[rank0]: {\n[rank0]:   "name": "WANDB_API_KEY",\n[rank0]:   "value": "#"\n[rank0]: }',
    '{"value": "#", "name": "db_password"}',
    '{"key": "api_key", "type": "string", "val": "#"}',
    r"body: {\"name\": \"WANDB_API_KEY\", \"value\": \"#\"}",
    "{'name': 'HF_TOKEN', 'value': '#', 'value_from': None}",
    "V1EnvVar(name='HF_TOKEN', value='#')",
    "ParameterKey=DbPassword,ParameterValue=#",
    "- value: #\n  name: HF_TOKEN",
    "<property><name>fs.s3a.secret.key</name><value>#</value></property>",
    "<password>#</password>",
    "| lr | 0.1 |\n| wandb_api_key | # |\n| seed | 7 |",
    "│ hub_token     │ # │",
    "| API key | # |",
    "<tr><td>api_key</td><td>#</td></tr>",
    "| user | password | port |\n|---|---|---|\n| bob | # | 80 |",
    "┏━━━━━━┳━━━━━━━┓\n┃ user ┃ token ┃\n┡━━━━━━╇━━━━━━━┩\n│ bob  │ # │\n└──────┴───────┘",
    "User name,Secret access key\nbob,#\n",
    "lr,0.1\napi_key,#\n",
    "api_key\t#",
    "WANDB_API_KEY     #\r\nSEED              7",
    "[('lr', 0.1), ('api_key', '#')]",
    "password:\n  #\nport: 80",
    '"api_key":\n    "#",',
    'args = [\n  "--api-key",\n  "#",\n]',
    "api_keys: ['other-value', '#']",
    "setenv HF_TOKEN #",
    "ENV WANDB_API_KEY #",
    "aws configure set aws_secret_access_key # --profile x",
    "+ wandb login --host=https://wandb.example #",
    "wandb login --relogin --host https://wandb.example #",
    "mc alias set store https://s3.example minio #",
    "mc --insecure alias set store https://s3.example # minio123 --api S3v4",
    "mc config host add store https://s3.example 'minio' '#'",
]
EVIDENCE = [
    "  tokenizer_type .................................. GPT2BPETokenizer",
    "  wandb_api_key ................................... None",
    "  eod_token ....... 50256",
    "Checking token... done",
    '{"name": "NCCL_DEBUG", "value": "INFO"}',
    '{"name": "HF_TOKEN", "valueFrom": {"secretKeyRef": {"name": "hub"}}}, {"name": "A", "value": "b"}',
    "| step | tokens | loss |\n|---|---|---|\n| 10 | 4096 | 2.5 |",
    "| lr | 0.1 |\n| api_key | None |\n| seed | 7 |",
    "Please set HF_TOKEN first",
    "fields = ['password', 'username', 'email']",
    "    if not token:\n        raise ValueError",
    "Run wandb login to authenticate",
    "mc alias set store $URL $ACCESS $SECRET",
    "Invalid credentials, try again\nstep 1, loss 2",
]
WAYS = {
    "dump": scrub,
    "report": lambda text: Redactor().text(text),
    "bundle": lambda text: FileRedactor(Redactor()).text(text.encode()).decode(),
}


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_value_goes_and_the_lines_stay(layout, way):
    cleaned = WAYS[way](layout.replace("#", SECRET))

    assert SECRET not in cleaned and cleaned.count("\n") == layout.count("\n")
    assert all(word in cleaned for word in ("0.1", "seed", "80", "bob", "store") if word in layout)


@pytest.mark.parametrize("way", WAYS)
@pytest.mark.parametrize("text", EVIDENCE)
def test_what_only_looks_so_stays(text, way):
    assert WAYS[way](text) == text


def test_json_stays_json():
    cleaned = WAYS["bundle"](json.dumps([{"value": SECRET, "name": "HF_TOKEN"}, {"value": 3, "name": "N"}], indent=1))

    assert json.loads(cleaned) == [{"value": "[redacted]", "name": "HF_TOKEN"}, {"value": 3, "name": "N"}]
