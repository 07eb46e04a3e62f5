"""A report on 16,384 ranks from their stacks, against one on a tenth as many.

The ranks are copies of those of a real capture: once as `collect` wrote them, and once as bare gdb and py-spy output.
"""

import json
import random
import re
import tempfile
from collections.abc import Callable, Iterator
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.timed_report import Measured, report_on

RANKS = 16_384
SAMPLE = Path(__file__).parents[1] / "sample_dumps/torch-stuck-rank"
CULPRIT = 2
"""In the sample, and so on the first host of the copies."""

_ADDRESS = re.compile(r"0x(0000)?(7f[0-9a-f]{3}|5[56][0-9a-f]{3})(?=[0-9a-f]{7})")
_text = cache(Path.read_text)


def ranks_of(capture: Path) -> list[Path]:
    """The folders of its ranks, in the order of their numbers."""
    environments = {path.parent: json.loads(_text(path))["environment"] for path in capture.glob("pid-*/process.json")}
    numbered = {int(variables["RANK"]): folder for folder, variables in environments.items() if "RANK" in variables}
    return [numbered[rank] for rank in sorted(numbered)]


def hosts(capture: Path, size: int) -> Iterator[dict[int, Path]]:
    """For each host, the folder that each of its ranks is a copy of. Only the first has the culprit."""
    originals = ranks_of(capture)
    victims = originals[:CULPRIT] + originals[CULPRIT + 1 :]
    yield dict(enumerate(originals))
    for first in range(len(originals), size, len(victims)):
        yield dict(zip(range(first, size), victims, strict=False))


def relocated(stacks: str, rank: int) -> str:
    """With the addresses of another process."""
    return _ADDRESS.sub(rf"0x\g<1>7f{random.Random(rank).getrandbits(12):03x}", stacks)


def renumbered(document: Any, rank: int, size: int) -> Any:
    if "RANK" in document.get("environment", ()):
        document["environment"] |= {"RANK": str(rank), "WORLD_SIZE": str(size)}
    for identity in document.get("identities", ()):
        identity |= {"rank": rank, "world_size": size}
    for group in document.get("groups", ()):
        group |= {
            key: value
            for key, value in {"member_range": [0, size, 1], "rank": rank, "size": size}.items()
            if key in group
        }
    return document


def write_captures(folder: Path, capture: Path, size: int) -> None:
    files = {rank: [path for path in sorted(rank.rglob("*")) if path.is_file()] for rank in ranks_of(capture)}
    for index, ranks in enumerate(hosts(capture, size)):
        copy = folder / f"h{index}-{capture.name.partition('-')[2]}"
        for rank, original in ranks.items():
            for path in files[original]:
                text = _text(path)
                if path.suffix == ".txt":
                    text = relocated(text, rank)
                elif path.name in ("process.json", "memory.json"):
                    text = json.dumps(renumbered(json.loads(text), rank, size), indent=1)
                target = copy / path.relative_to(capture)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(text)
        manifest = json.loads(_text(capture / "manifest.json"))
        manifest |= {"host": f"h{index}", "processes": {path.name[4:]: "seen" for path in ranks.values()}}
        (copy / "manifest.json").write_text(json.dumps(manifest, indent=1))


def write_bare_stacks(folder: Path, capture: Path, size: int) -> None:
    last = {rank: [max(rank.glob(f"*/{name}")) for name in ("gdb.txt", "py-spy.json")] for rank in ranks_of(capture)}
    for ranks in hosts(capture, size):
        for rank, original in ranks.items():
            for path in last[original]:
                (folder / f"rank{rank}.{path.name}").write_text(relocated(_text(path), rank))


def measure(write: Callable[[Path, Path, int], None], size: int) -> Measured:
    capture = next(SAMPLE.rglob("manifest.json")).parent
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder), capture, size)
        measured = report_on(Path(folder))
    if measured.verdict["culprits"] != [CULPRIT]:
        raise SystemExit(f"wrong verdict on {size} ranks: {measured.verdict['summary']}")
    return measured


def main() -> None:
    for name, write in {"bare gdb and py-spy output": write_bare_stacks, "captures": write_captures}.items():
        tenth, whole = measure(write, RANKS // 10), measure(write, RANKS)
        print(
            f"{name}: {RANKS:,} ranks in {whole.seconds:.1f} s and {whole.peak_bytes / 1e6:.0f} MB; against a tenth, "
            f"{whole.seconds / tenth.seconds:.1f}x the time and {whole.peak_bytes / tenth.peak_bytes:.1f}x the memory",
            flush=True,
        )
