import io
import json
import re
from importlib.resources import files
from typing import get_args

import jsonschema
import pytest
from markdown_it import MarkdownIt
from msgspec.structs import replace

from postmortem.api.diagnose import diagnose
from postmortem.api.render import FORMATS, RedactedReport, render
from postmortem.model import diagnosis as model
from postmortem.model.common import Gap
from postmortem.model.errors import UsageError
from postmortem.report import pod_map, wording
from tests.report import made_up
from tests.report.evidence import INPUTS, ROOT

SCHEMA = json.loads(files("postmortem.report").joinpath("report.schema.json").read_text())
EMPTY = model.Diagnosis(model.Verdict("unknown", "undetermined", "low", "Nothing was recognised."))
every_format = pytest.mark.parametrize("format", FORMATS)


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.mark.parametrize("diagnosis", [EMPTY, made_up.hung_pod(), made_up.saying_everywhere("a\udcffb")])
def test_json_follows_its_schema_with_no_key_undescribed(diagnosis):
    document = json.loads(render(diagnosis, "json"))
    jsonschema.Draft202012Validator(SCHEMA).validate(document)
    assert list(document) == SCHEMA["required"]
    assert list(document["verdict"]) == SCHEMA["properties"]["verdict"]["required"]


@pytest.mark.parametrize("path", INPUTS, ids=lambda path: str(path.relative_to(ROOT)))
def test_every_sample_and_case_renders_in_every_format_and_follows_the_schema(path):
    report = RedactedReport(diagnose([path]))
    rendered = {format: report.render(format) for format in FORMATS}
    document = json.loads(rendered["json"])
    jsonschema.Draft202012Validator(SCHEMA).validate(document)
    assert document["verdict"]["summary"] in rendered["text"]


def test_json_holds_the_verdict():
    document = json.loads(render(made_up.hung_pod(), "json"))
    assert document["verdict"]["culprits"] == [5]
    assert document["verdict"]["location"] == {"file": "/srv/job/train.py", "line": 88, "function": "publish"}
    assert document["verdict"]["evidence"][0]["source"].endswith("py-spy.txt:5")
    assert document["ranks"][5] == {"id": "w1/4005", "rank": 5, "host": "w1", "pid": 4005, "state": "waiting"}
    assert document["stack_groups"][1]["ranks"] == [0, 1, 2, 3, 4, 6, 7]
    assert document["stack_groups"][1]["frames"][0]["function"] == "wait"


def test_every_cause_and_state_is_in_the_schema_and_can_be_shown():
    causes, states = list(get_args(model.Cause)), list(get_args(model.State))
    assert SCHEMA["properties"]["verdict"]["properties"]["cause"]["enum"] == causes == list(wording.CAUSES)
    assert SCHEMA["$defs"]["state"]["enum"] == states == list(pod_map.LOOKS)


@every_format
def test_a_report_is_known_as_ours_by_its_start(format):
    assert model.is_report(render(EMPTY, format).encode()[:200])


@every_format
def test_no_string_escapes_redaction(format):
    diagnosis = made_up.saying_everywhere("password=hunter2 /home/alice/a https://a:s3cret@b.example")
    report = render(diagnosis, format)
    assert not re.search("hunter2|alice|s3cret", report)
    assert all(kind in report for kind in ("user names", "passwords in URLs", "values named as secrets"))
    assert "hunter2" in render(diagnosis, format, redact=False)


@every_format
def test_no_string_escapes_anonymizing(format):
    diagnosis = made_up.saying_everywhere("tcp://gpu-17:1 10.9.8.7")
    assert not re.search(r"gpu-17|10\.9\.8\.7", render(diagnosis, format, anonymize=True))
    assert "gpu-17" in render(diagnosis, format)


def test_a_host_with_no_rank_is_anonymized():
    diagnosis = replace(EMPTY, named_hosts=("tpu-b",), gaps=(Gap("tpu-b", "it did not answer", ""),))
    assert "host-1: it did not answer" in render(diagnosis, "text", anonymize=True)


def test_a_host_has_one_alias_in_ids_and_file_names():
    document = json.loads(render(made_up.hung_pod(), "json", anonymize=True))
    assert document["verdict"]["culprit_ids"] == [document["ranks"][5]["id"]] == ["host-2/4005"]
    assert document["verdict"]["evidence"][0]["source"].startswith("dumps/host-2-20250102T")


def test_a_variable_is_redacted_by_its_label():
    diagnosis = replace(EMPTY, environment={"w0": {"WANDB_API_KEY": "hunter2"}})
    assert "hunter2" not in render(diagnosis)


@every_format
def test_control_characters_are_spelled_out(format):
    report = render(made_up.saying_everywhere("a\x1b]0;title\x07\x9b\u202e\r\0\udcffb"), format)
    assert report.replace("\n", "").isprintable()


def test_a_terminal_gets_our_colours_and_none_of_the_jobs(monkeypatch):
    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setenv("COLUMNS", "60")
    monkeypatch.delenv("NO_COLOR", raising=False)
    terminal = Terminal()
    RedactedReport(made_up.saying_everywhere("\x1b[2J [blink]x[/blink] :smile:")).show(terminal)
    assert "\x1b[1;31m" in terminal.getvalue()
    plain = re.sub(r"\x1b\[[0-9;]*m", "", terminal.getvalue())
    assert "\x1b" not in plain
    assert "\\x1b[2J [blink]x[/blink] :smile:" in plain


def test_text_gives_the_culprit_its_line_and_the_next_step():
    text = render(made_up.hung_pod(), "text")
    assert "Culprit  core 5 (host w1, pid 4005)" in text
    assert re.search(r">\s+88 \| receipt = receipts.get\(\)", text)
    assert "1. Find out why publish() does not return." in text


@pytest.mark.parametrize(
    "text",
    [
        "<img src=x> </details><h1>a &amp; b",
        "``` a`b [a](http://b.example) ![a](b) **a** _a_ ~~a~~",
        "# a | b \\| c @some|one #12 \\",
        "1. a",
        "12) a",
        "- a",
        "> a",
        "~~~",
    ],
)
def test_markdown_from_the_job_changes_no_structure(text):
    def parse(words):
        return (
            MarkdownIt().enable(["table", "strikethrough"]).parse(render(made_up.saying_everywhere(words), "markdown"))
        )

    def structure(tokens):
        inline = [child.type for token in tokens for child in token.children or () if child.type not in PLAIN]
        return [token.type for token in tokens], inline

    tokens = parse(text)
    assert structure(tokens) == structure(parse("plain"))
    summary = next(token for token in tokens[3:] if token.type == "inline")
    assert "".join(child.content for child in summary.children) == text
    prose = " ".join(child.content for token in tokens for child in token.children or () if child.type == "text")
    assert not re.search(r"@some|#12|http://", prose)


PLAIN = ("text", "code_inline")


@pytest.mark.parametrize("text", ["<&>" * 2000, "\N{GRINNING FACE}" * 5000])
def test_markdown_fits_an_issue_however_long_the_text(text):
    one = made_up.saying_everywhere(text)
    verdict = replace(one.verdict, evidence=one.verdict.evidence * 99, next_steps=(text,) * 99)
    many = replace(one, verdict=verdict, stack_groups=one.stack_groups * 99, timeline=one.timeline * 99)
    assert len(render(many, "markdown").encode("utf-16-le")) // 2 < 65_536


def test_a_pod_where_everything_differs_stays_within_bounds_and_says_so():
    report = RedactedReport(made_up.pod_where_everything_differs(16_384))
    page, markdown = report.render("html"), report.render("markdown")
    assert len(page.encode()) < 5_000_000
    assert "16,284 more gaps" in page
    assert len(markdown) < 65_536
    assert "left out to fit" in markdown
    assert markdown.count("<details>") == markdown.count("</details>") > 1
    assert report.render("text").count("\n") < 100


@pytest.mark.parametrize("format", ["text", "markdown"])
def test_the_memory_curve_is_told_in_words_where_it_cannot_be_drawn(format):
    assert "core 5 started at 3.56 GiB and peaked at 23.5 GiB, over 83 min" in render(made_up.out_of_memory(), format)


def test_hosts_that_differ_are_pointed_out():
    assert "| libtpu **(differs)** | `0.0.21` on w0, w2, w3; `0.0.17` on w1 |" in render(
        made_up.hung_pod(16), "markdown"
    )


def test_hosts_may_differ_in_load_and_in_their_own_numbers():
    environment = {f"w{n}": {"CPUs": f"8, load {n}.5", "TPU_WORKER_ID": str(n), "NCCL_DEBUG": "INFO"} for n in range(2)}
    del environment["w1"]["NCCL_DEBUG"]
    markdown = render(replace(EMPTY, environment=environment), "markdown")
    assert re.findall(r"(\w+) \*\*\(differs", markdown) == ["NCCL_DEBUG"]


def test_an_unknown_format_is_a_wrong_call():
    with pytest.raises(UsageError, match="html, text, markdown, json"):
        render(EMPTY, "pdf")
