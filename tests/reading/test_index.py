"""A capture's index gives just what its files do, and is ignored where it no longer can."""

import json
import shutil
import sys
from pathlib import Path

import pytest

import postmortem
from benchmarks.made_up import CULPRIT, stacks
from postmortem.evidence.reading import indexed, read
from postmortem.evidence.reading.walk import MANY_CAPTURES
from postmortem.model.system import ProcessState
from postmortem.schema import index

SAMPLES = sorted(path for path in (Path(__file__).parents[2] / "sample_dumps").iterdir() if path.is_dir())


def with_indexes(sample, folder):
    shutil.copytree(sample, folder)
    for capture in (manifest.parent for manifest in folder.rglob("manifest.json")):
        made = index.Index()
        for path in sorted(capture.glob("pid-*/**/*.*")):
            made.add(str(path.relative_to(capture)), path.read_bytes())
        (capture / index.FILE).write_bytes(made.encode())
    return folder


@pytest.fixture
def read_as_one_of_many(monkeypatch):
    """It gives the parsed files, and the names of the processes' files that were opened."""

    def run(folder):
        opened, parse = [], indexed.parse_entry
        with monkeypatch.context() as patch:
            patch.setattr(sys.modules["postmortem.evidence.reading.walk"], "MANY_CAPTURES", 1)
            patch.setattr(
                indexed, "parse_entry", lambda entry, verbatim: opened.append(entry.name) or parse(entry, verbatim)
            )
            files = list(read([str(folder)]))
        return files, [name for name in opened if "/pid-" in name and not name.endswith(".ring")]

    return run


@pytest.mark.parametrize("sample", SAMPLES, ids=lambda path: path.name)
def test_the_index_gives_what_the_files_give(tmp_path, read_as_one_of_many, sample):
    folder = with_indexes(sample, tmp_path / sample.name)
    files, opened = read_as_one_of_many(folder)
    assert not opened
    assert files == list(read([str(folder)])) == list(read([str(sample)]))


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("index.json", lambda path: path.write_bytes(path.read_bytes()[:5000])),
        ("index.json", lambda path: path.write_text(path.read_text().replace('"format": 1', '"format": 2', 1))),
        ("index.json", lambda path: path.write_text(path.read_text().replace('"stack":1', '"stack":1000'))),
        ("index.json", lambda path: path.write_text(path.read_text()[:-9] + "[]")),
        ("pid-19/sample-1/gdb.txt", Path.unlink),
        ("pid-19/sample-1/py-spy.json", lambda path: path.write_bytes(path.read_bytes()[:900])),
        ("pid-19", shutil.rmtree),
    ],
)
def test_after_a_change_the_files_count(tmp_path, read_as_one_of_many, name, change):
    folder = with_indexes(stacks.SAMPLE, tmp_path / "dumps")
    change(folder / stacks.CAPTURE.name / name)
    files, opened = read_as_one_of_many(folder)
    assert opened
    assert files == list(read([str(folder)]))


def test_a_pod_gives_one_report_with_and_without_its_indexes(tmp_path):
    stacks.write_captures(tmp_path, 3 * MANY_CAPTURES + 1)
    by_index = postmortem.render(postmortem.diagnose(tmp_path), "json")
    for path in tmp_path.glob(f"*/{index.FILE}"):
        path.unlink()
    assert postmortem.render(postmortem.diagnose(tmp_path), "json") == by_index
    assert json.loads(by_index)["verdict"]["culprits"] == [CULPRIT]


def test_a_path_that_is_not_utf8_costs_no_file(tmp_path, read_as_one_of_many):
    shutil.copytree(stacks.SAMPLE, tmp_path / "plain")
    path = tmp_path / "plain" / stacks.CAPTURE.name / "pid-19/sample-1/state.json"
    state = json.loads(path.read_text())
    state["tasks"][0]["target"] = "/data/\udce9t\U0001f600\\udce9"
    path.write_text(json.dumps(state))
    folder = with_indexes(tmp_path / "plain", tmp_path / "dumps")
    for files in (read([str(folder)]), read_as_one_of_many(folder)[0]):
        states = (each for file in files for each in file.findings if isinstance(each, ProcessState))
        assert "/data/\ufffdt\U0001f600\\udce9" in {state.tasks[0].target for state in states}
