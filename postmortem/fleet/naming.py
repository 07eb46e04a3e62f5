"""Which name a host's capture records.

Logs, and a `collect` run on the host itself, use the host's own name, so that is the one to record. But several hosts
may claim one name, and the report would take them for one host. Those are recorded under the names that reached them.
"""

import contextlib
import glob
import os
import re
from collections import Counter
from collections.abc import Iterable, Mapping

from postmortem.schema import layout
from postmortem.schema.capture import Manifest, decode

_DISTINCTIVE = re.compile(r"(?!localhost\b)\w[\w.-]{0,252}", re.ASCII)


class Names:
    def __init__(self, addresses: Iterable[str], output: str | None) -> None:
        self._owners = {address: address for address in addresses}
        """The address to which each name belongs."""
        self._recorded_as_given = set()
        for manifest in _manifests_in(output) if output else ():
            if manifest.address:
                self._owners.setdefault(manifest.address, manifest.address)
                self._owners.setdefault(manifest.host, manifest.address)
            if manifest.processes and manifest.host == manifest.address:
                self._recorded_as_given.add(manifest.address)

    def choose(self, claims: Mapping[str, str]) -> dict[str, str]:
        """Given the hostname that each address claims, the name to record for each."""
        claimants = Counter(claims.values())
        chosen = {}
        for address, claim in claims.items():
            owner = self._owners.get(claim, address if claimants[claim] == 1 else None)
            keeps = owner == address and address not in self._recorded_as_given and _DISTINCTIVE.fullmatch(claim)
            chosen[address] = claim if keeps else address
            self._owners.setdefault(claim, address if keeps else "")
        return chosen


def _manifests_in(output: str) -> list[Manifest]:
    manifests = []
    for path in glob.glob(os.path.join(glob.escape(output), "*", layout.MANIFEST)):
        with contextlib.suppress(OSError, ValueError, AttributeError), open(path, "rb") as file:
            manifests.append(decode(Manifest, file.read()))
    return manifests
