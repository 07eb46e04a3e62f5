"""Ranks that are copies of those of a real capture, each with addresses, ids and times of its own."""

import json
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from benchmarks.made_up import CULPRIT
from postmortem.schema.index import FILE as INDEX
from postmortem.schema.index import Index

SAMPLE = Path(__file__).parents[2] / "sample_dumps/torch-stuck-rank"
CAPTURE = next(SAMPLE.rglob("manifest.json")).parent

_ADDRESS = re.compile(r"0x(0000)?(7f[0-9a-f]{3}|5[56][0-9a-f]{3})(?=[0-9a-f]{7})")
_DECIMAL_ADDRESS = re.compile(r"\b1[34]\d{13}\b")
_MOMENT = re.compile(r'(?<="time": )[\d.]+')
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


def relocated(text: str, rank: int) -> str:
    """With the addresses and the times of another process."""
    shift = rank * 7919 % 4096
    text = _ADDRESS.sub(lambda found: f"0x{found[1] or ''}{int(found[2], 16) + shift:05x}", text)
    text = _DECIMAL_ADDRESS.sub(lambda found: str(int(found[0]) + (shift << 28)), text)
    return _MOMENT.sub(lambda found: f"{float(found[0]) + rank * 1e-6:.6f}", text)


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


def write_captures(folder: Path, size: int, capture: Path = CAPTURE) -> None:
    files = {rank: [path for path in sorted(rank.rglob("*")) if path.is_file()] for rank in ranks_of(capture)}
    for number, ranks in enumerate(hosts(capture, size)):
        copy = folder / f"h{number}-{capture.name.partition('-')[2]}"
        index = Index()
        for rank, original in ranks.items():
            for path in files[original]:
                text = relocated(_text(path), rank)
                if path.name in ("process.json", "memory.json"):
                    text = json.dumps(renumbered(json.loads(text), rank, size), indent=1)
                target = copy / path.relative_to(capture)
                target.parent.mkdir(parents=True, exist_ok=True)
                target.write_text(text)
                index.add(str(path.relative_to(capture)), text.encode())
        (copy / INDEX).write_bytes(index.encode())
        (copy / "source.json").write_text(_text(capture / "source.json"))
        manifest = json.loads(_text(capture / "manifest.json"))
        manifest |= {"host": f"h{number}", "processes": {path.name[4:]: "seen" for path in ranks.values()}}
        (copy / "manifest.json").write_text(json.dumps(manifest, indent=1))


def write_bare_stacks(folder: Path, size: int, capture: Path = CAPTURE) -> None:
    folder.mkdir()
    last = {rank: [max(rank.glob(f"*/{name}")) for name in ("gdb.txt", "py-spy.json")] for rank in ranks_of(capture)}
    for ranks in hosts(capture, size):
        for rank, original in ranks.items():
            for path in last[original]:
                (folder / f"rank{rank}.{path.name}").write_text(relocated(_text(path), rank))
