"""What `ray status` prints, and Ray's head logs: the cluster's resources, and what waits for some."""

import re
from collections import defaultdict
from collections.abc import Iterator

from postmortem.model.common import Source
from postmortem.model.findings import Finding
from postmortem.model.waits import ClusterStatus, Demand
from postmortem.parsers.document import DocumentFormat

_NUMBER = r"\d{1,18}(?:\.\d+)?"
_HEADING = re.compile(rb"\s*=+ Autoscaler status: ")
_SECTION = re.compile(r"^(?:Total |Pending )?(\w+):\s*\n((?: .*\n?)*)", re.MULTILINE)
_NODES = re.compile(r"^ (\d{1,9}) \S+", re.MULTILINE)
_USAGE = re.compile(rf" ({_NUMBER})/({_NUMBER}) (\S+)(?: \(({_NUMBER}) used of ({_NUMBER}) reserved)?")
_DEMAND = re.compile(r"^ (\{.*): \d+\+ pending (placement groups|tasks/actors)", re.MULTILINE)
_BUNDLE = re.compile(r"\{([^{}]*)\}(?: \* (\d{1,9}))?")
_AMOUNT = re.compile(rf"'([^']+)': ({_NUMBER})")
_IN_BYTES = ("memory", "object_store_memory")
"""Their totals are given with units, and are not compared."""


def _parse(data: bytes, name: str) -> Iterator[Finding]:
    sections = dict(reversed(_SECTION.findall(data.decode(errors="replace").replace("\r", ""))))
    nodes = sum(int(count) for key in ("Active", "Healthy", "Idle") for count in _NODES.findall(sections.get(key, "")))
    total, used = {}, {}
    for in_use, whole, resource, used_in_groups, reserved in _USAGE.findall(sections["Usage"]):
        total[resource] = float(whole)
        used[resource] = float(in_use) - float(used_in_groups or 0) + float(reserved or 0)
    demands = (
        Demand(text, _resources(text), kind == "placement groups")
        for text, kind in _DEMAND.findall(sections.get("Demands", ""))
    )
    yield ClusterStatus(Source(name), nodes, total, used, tuple(demands))


def _resources(text: str) -> dict[str, float]:
    sums: dict[str, float] = defaultdict(float)
    for bundle, count in _BUNDLE.findall(text):
        for resource, amount in _AMOUNT.findall(bundle):
            if resource not in _IN_BYTES and not resource.startswith("node:"):
                sums[resource] += float(amount) * int(count or 1)
    return dict(sums)


DOCUMENT = DocumentFormat("Ray's status", lambda head: _HEADING.match(head) is not None, _parse)
