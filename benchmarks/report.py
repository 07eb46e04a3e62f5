"""Rendering a pod of 16,384 ranks, and whether redaction stays linear on text that is made to slow it."""

import tempfile
import time
from pathlib import Path

from playwright.sync_api import sync_playwright

from postmortem.api.render import FORMATS, RedactedReport
from postmortem.report.hosts import mentioned_hosts
from postmortem.report.redaction import Redactor
from tests.report import made_up
from tests.support.runtimes import program

LOG_LINE = "[rank3]: step 1042 loss 2.31 lr 3e-4 tokens_per_second=51234 host 10.0.0.2 /srv/job/train.py:88\n"
AWKWARD = ["a", "a.", "a-", "1.", "1:", "token", "token=", "key=", 'key="', "pad_token=", "--token ", "sk-", "eyJ"]
AWKWARD += ["://a:", "/home/", "-----BEGIN PRIVATE KEY-----", "w1-", "w1[", "Z-", "a@", " NCCL a", "docker login "]
AWKWARD += ["token=1,", "token=a(", "Bearer ", "SG.", "HOSTNAMES=", "\\"]


def seconds(function, *arguments):
    start = time.process_time()
    result = function(*arguments)
    return time.process_time() - start, result


def seconds_to_open(report: RedactedReport) -> float:
    """From asking a running Chromium for the page until it has loaded."""
    with tempfile.TemporaryDirectory() as folder, sync_playwright() as playwright:
        path = Path(folder, "report.html")
        report.save(path)
        page = playwright.chromium.launch(executable_path=program("chromium")).new_page()
        start = time.perf_counter()
        page.goto(path.as_uri())
        return time.perf_counter() - start


def anonymize(text):
    Redactor(hosts=mentioned_hosts(text) | {"w1"}).text(text)


def main() -> None:
    for name, pod in (
        ("one culprit", made_up.hung_pod(16_384, 8, 9001)),
        ("everything differs", made_up.pod_where_everything_differs(16_384)),
    ):
        cost, report = seconds(RedactedReport, pod)
        print(f"16,384 ranks, {name}: redacted in {cost:.2f} s")
        for format in FORMATS:
            cost, text = seconds(report.render, format)
            print(f"  {format:8} {cost:5.2f} s {len(text.encode()) / 1e3:8.0f} kB")
        print(f"  the page opens in {seconds_to_open(report):.2f} s", flush=True)

    log = LOG_LINE * 50_000
    print(f"A log is redacted at {len(log) / 1e6 / seconds(Redactor().text, log)[0]:.0f} MB/s,", end=" ")
    print(f"and anonymized at {len(log) / 1e6 / seconds(anonymize, log)[0]:.1f} MB/s")
    growth = {}
    for unit in AWKWARD:
        short, long = (seconds(anonymize, "@ ://" + unit * (size // len(unit)))[0] for size in (25_000, 200_000))
        growth[unit] = long / short, long
    unit = max(growth, key=growth.get)
    print(f"8 times the awkward text takes at most {growth[unit][0]:.1f} times as long ({unit!r} repeated);", end=" ")
    print(f"200 kB of it takes at most {max(long for _, long in growth.values()):.2f} s")


if __name__ == "__main__":
    main()
