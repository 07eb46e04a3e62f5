"""Every scanner and document format, on damaged input: none may fail, or take more than linear time."""

import gzip
import random
import re
import time
from functools import cache

import pytest

from postmortem.evidence.reading import read
from postmortem.model.common import Gap
from postmortem.parsers import registry
from postmortem.parsers.text.lines import MAX_LINE
from tests.reading.helpers import findings_in, of_type
from tests.reading.test_files import DUMP, NOISE, tarred, zipped
from tests.reading.test_pipeline import PREFIXES
from tests.support import ROOT

ROUNDS = pytest.mark.parametrize("rounds", [1, pytest.param(20, marks=pytest.mark.slow)])
ODD = [
    b"\r",
    b"\n",
    b"\0",
    b"\xff",
    b"\x1b[",
    b"(",
    b")",
    b'"',
    b"-1",
    b"9" * 5000,
    "\u00b2\u0663".encode(),
    b"",
    b'{"log":',
]
PUMPS = [" ", "a", "1", "(", "[", ":", ".", "a ", "1 ", ", ", "a=", "a.", "a/", "\t", '"', "=", "-", "*", "a (", ") "]
SLOW_SECONDS = 0.15
"""Of CPU, for one line of the greatest length. Linear work takes milliseconds, and quadratic work a second."""


@cache
def samples():
    folders = [*(ROOT / "tests/cases").glob("*/input"), ROOT / "tests/reading/pastes", ROOT / "sample_dumps"]
    paths = sorted(path for folder in folders for path in folder.rglob("*") if path.is_file())
    # Captures repeat themselves, so a few files of each name stand for all.
    by_name = {(path.name, index % 3): path for index, path in enumerate(paths)}
    return [path.read_bytes()[:30_000] for path in by_name.values()]


def is_document(data):
    return any(document.recognises(data[:4096]) for document in registry.documents())


def texts():
    return [data for data in samples() if not is_document(data)]


def damaged(data, chance):
    for _ in range(chance.randint(1, 12)):
        at, other = chance.randrange(len(data) + 1), chance.choice(samples())
        start = chance.randrange(len(other) + 1)
        data = chance.choice(
            [
                data[:at] + chance.choice(ODD) + data[at + chance.randint(0, 3) :],
                data[:at] + data[at + chance.randint(1, 300) :],
                data[:at] + other[start : start + chance.randint(1, 600)] + data[at:],
                data[:at] + re.sub(rb"\d+", lambda _: chance.choice(ODD), data[at:], count=1),
            ]
        )
    return data


def failures(findings):
    return [gap for gap in of_type(findings, Gap) if "failed on it" in gap.why]


def is_slow(data):
    def seconds():
        start = time.process_time()
        assert not failures(findings_in(data)), data[:300]
        return time.process_time() - start

    return all(seconds() > SLOW_SECONDS for _ in range(3))


@ROUNDS
def test_damaged_text_fails_no_scanner(rounds):
    chance = random.Random(rounds)
    for _ in range(400 * rounds):
        data = damaged(chance.choice(texts()), chance)
        assert not failures(findings_in(data)), data


@ROUNDS
def test_damaged_documents_and_archives_raise_nothing(rounds, tmp_path):
    chance = random.Random(rounds)
    members = {"a": DUMP, "b" * 200: NOISE[:3000], "c": zipped({"d": DUMP})}
    archives = [
        zipped(members),
        tarred(members),
        gzip.compress(tarred(members), mtime=0),
        DUMP.decode().encode("utf-16"),
    ]
    wholes = archives * 5 + list(filter(is_document, samples()))
    for number in range(400 * rounds):
        (tmp_path / str(number)).write_bytes(damaged(chance.choice(wholes), chance))
    parsed = list(read([str(tmp_path)]))
    assert len({file.name.split("/")[1] for file in parsed}) == 400 * rounds
    assert all(file.readable or of_type(file.findings, Gap) for file in parsed)
    assert not [file for file in parsed if failures(file.findings) or ".." in file.name.split("/")]


@ROUNDS
def test_no_long_line_in_a_real_text_is_slow(rounds):
    chance = random.Random(rounds)
    for _ in range(250 * rounds):
        lines = chance.choice(texts()).decode(errors="replace").splitlines() or [""]
        index = chance.randrange(len(lines))
        line, at = lines[index], chance.randint(0, len(lines[index]))
        pump = chance.choice([chance.choice(PUMPS), line[max(at - chance.randint(1, 40), 0) : at] or " "])
        long = line[:at] + pump * ((MAX_LINE - len(line) - 1) // len(pump)) + chance.choice([line[at:], "!"])
        assert not is_slow("\n".join([*lines[max(index - 5, 0) : index], long, *lines[index + 1 : index + 4]])), (
            line,
            at,
            pump,
        )


@ROUNDS
def test_no_long_line_with_a_trigger_is_slow(rounds):
    chance = random.Random(rounds)
    for trigger in sorted({trigger for scanner in registry.scanners() for trigger in scanner.triggers}):
        for pump in [trigger, *chance.sample(PUMPS, rounds)]:
            run = pump * ((MAX_LINE - 400) // len(pump))
            line = chance.choice(["", *PREFIXES]) + chance.choice([f"{trigger}{run}!", f"{run}!{trigger}"])
            assert not is_slow(line), (trigger, pump, line[:80])


@pytest.mark.slow
def test_time_grows_in_step_with_the_number_of_lines():
    def seconds(block, times):
        start = time.process_time()
        findings_in(block * times)
        return time.process_time() - start

    chance = random.Random(0)
    for _ in range(150):
        lines = chance.choice(texts()).splitlines() or [b""]
        start = chance.randrange(len(lines))
        end = chance.choice([b"\n", b"\r"])
        block = end.join(lines[start : start + chance.choice([1, 1, 3, 8])]) + end
        times = 30_000 // len(block) + 1
        assert any(seconds(block, 8 * times) < 20 * seconds(block, times) + 0.05 for _ in range(3)), block
