"""Gives each host name and network address an alias, the same wherever it stands."""

import ipaddress
import re
from collections.abc import Iterable
from functools import lru_cache

from postmortem.report.wording import natural_order

HOST_NAMES = "host names"
ADDRESSES = "addresses"

_NAME = r"([A-Za-z][A-Za-z0-9._-]{0,200})"
# Where text names a host: a word that the text must hold, and a pattern whose group is the name.
_MENTIONS = (
    ("Z-", r"(?<![\w.-])([\w.-]{1,100})-\d{8}T\d{6}Z-[0-9a-f]{4}"),  # a capture's folder
    # A plain word after "host:" is a name only where no sentence goes on after it.
    ("ost", rf"\b[Hh]ost(?:name)?[\"']? {{0,10}}[:=] ?[\"']?{_NAME}(?![\w.-])(?!(?<=[a-z]) [a-z]+[ .,])"),
    ("HOST", rf"HOST(?:NAME)?[\"']?[:=] ?[\"']?{_NAME}"),
    ("addr", rf"(?:master|coordinator)[_-]addr(?:ess)?[\"']?[ :=]{{1,10}}[\"']?{_NAME}"),
    ("ADDR", rf"_ADDR(?:ESS)?[\"']?[:=] ?[\"']?{_NAME}"),
    ("endpoint", rf"rdzv[_-]endpoint[ :=]{{1,10}}{_NAME}"),
    ("NODE", rf"NODE_?(?:NAME|LIST)[\"']?[:=] ?[\"']?{_NAME}(?![\w\[])"),
    ("://", rf"(?:tcp|grpc|ssh|etcd|redis)://(?:[^\s/@]{{1,100}}@)?{_NAME}"),
    (" NCCL ", rf"(?<![\w.-]){_NAME}:\d+:\d+ \[\d+\] "),
    ("srun: ", rf"srun: error: {_NAME}: task"),
    ("*** ", rf"\*\*\* (?:JOB|STEP) [\d.]+ ON {_NAME}"),
    ("ode ", r"[Nn]ode (?:failure on )?'?([A-Za-z][A-Za-z._-]{0,60}\d[A-Za-z0-9.-]{0,100})"),
    ("[pod/", rf"\[pod/{_NAME}/"),
    ("RESTARTS", r"(?m)^([a-z][a-z0-9.-]{1,200}) +\d+/\d+ +[A-Z]"),  # kubectl get pods
    (" kernel: ", rf"\d {_NAME} kernel: "),
    ("@", rf"\w@{_NAME}(?::[~/]| [^\s\]]{{1,60}}\][$#])"),  # a shell's prompt
    ("ssh ", rf"\bssh (?:[\w.-]{{1,40}}@|(?=[\w.-]{{1,60}}\d)){_NAME}"),
    ("tpu-vm ", rf"tpu-vm (?:ssh|scp|describe) {_NAME}"),
    ("tpu_driver.", r"tpu_driver\.([A-Za-z][\w-]{1,62})\.[\w-]{1,40}\.log"),
    ("t1v-n-", r"(t1v-n-[0-9a-f]{6,16}-w-\d{1,5})"),
    ("ip-", r"\b(ip(?:-\d{1,3}){4})\b"),
    *(
        (ending, rf"(?<![\w.-])([A-Za-z][\w-]{{0,62}}(?:\.[\w-]{{1,63}}){{1,6}}\{ending})(?![\w(-]|\.\w)")
        for ending in (".internal", ".local", ".lan", ".corp", ".svc")
    ),
)
_HOST_LISTS = re.compile(r"(?:HOSTNAMES|_ADDRESSES|--hosts)[\"']?[:= ] ?[\"']?([\w.:-]+(?:,[\w.:-]+)*)")
_POD_SUFFIX = re.compile(r"(?<=\d)-[bcdfghjklmnpqrstvwxz24-9]{5}$")
"""Random, and so it stays: the pod `job-2-vb8tn` and the file `job-2.log` still belong together under an alias."""
_NO_HOST = frozenset({"localhost", "none", "null", "unknown", "true", "false", "host", "the", "self", "args", "str"})
_RUN = re.compile(r"[A-Za-z0-9][\w.-]*(?:\[\d[\d,-]{0,2000}\])?", re.ASCII)
_NODE_LIST = re.compile(r"\w\[\d")
_PART = re.compile(r"[A-Za-z0-9]+")
_MOST_PARTS = 24
_AFTER_A_PLAIN_NAME = re.compile(r"\.(?:log|txt|out|err)\b|[._-]\d")
_IPV4 = re.compile(r"(?<![0-9A-Za-z])(?<!\d\.)(?:\d{1,3}\.){3}\d{1,3}(?![0-9A-Za-z]|\.\d{1,3}(?!\d))")
_IPV6 = re.compile(r"(?<![\w:])(?=[0-9a-fA-F:]{0,12}\d)(?:[0-9a-fA-F]{0,4}:){2,7}[0-9a-fA-F]{1,4}(?![\w:.])")
_BEFORE_A_VERSION = re.compile(r"(?i)(?:version|cudnn|cublas|cu1\d|driver|==)\W{0,3}$")
# Ranges that are set aside for tests and documents, so that an alias still parses as an address but leads nowhere.
_FIRST_ALIAS = {4: ipaddress.ip_address("198.18.0.1"), 6: ipaddress.ip_address("2001:db8::1")}


def mentioned_hosts(text: str) -> set[str]:
    """The names that `text` uses as hosts."""
    names = {name for hint, pattern in _MENTIONS if hint in text for name in re.findall(pattern, text)}
    names.update(item.partition(":")[0] for found in _HOST_LISTS.findall(text) for item in found.split(","))
    names = {name.rstrip("._-") for name in names if not name.startswith(("self.", "args.", "os."))}
    return {name for name in names if len(name) > 2 or not name.isalpha()}


class HostAliases:
    """Host names keep their order, so that whatever is sorted by host stays as it was."""

    def __init__(self, hosts: Iterable[str], removed: set[str]) -> None:
        self._removed = removed
        self._addresses: dict[object, str] = {}
        names = {
            _POD_SUFFIX.sub("", host.lower()) for host in hosts if host and " " not in host and not _address(host)
        } - _NO_HOST
        short_names = sorted({_short(name) for name in names} - _NO_HOST, key=natural_order)
        width = len(str(len(short_names)))
        self._names = {name: f"host-{index:0{width}}" for index, name in enumerate(short_names, 1)}
        self._names |= {name: self._names[_short(name)] for name in names if _short(name) in self._names}
        self._first_parts = {part[0] for name in self._names if (part := _PART.search(name))}
        self._list_stems = {name.rstrip("0123456789") for name in self._names}
        self._run_alias = lru_cache(maxsize=1 << 16)(self._replace_run)

    def replace(self, text: str) -> str:
        text = _IPV4.sub(self._replace_address, text)
        if "::" in text or text.count(":") >= 7:
            text = _IPV6.sub(self._replace_address, text)
        if self._first_parts.isdisjoint(_PART.findall(text.lower())) and not _NODE_LIST.search(text):
            return text
        return _RUN.sub(lambda found: self._run_alias(found[0]), text)

    def _replace_address(self, found: re.Match[str]) -> str:
        address = _address(found[0])
        if not address or _BEFORE_A_VERSION.search(found.string, max(0, found.start() - 12), found.start()):
            return found[0]
        if address not in self._addresses:
            if address.is_loopback or address.is_unspecified:
                return found[0]
            self._removed.add(ADDRESSES)
            self._addresses[address] = str(_FIRST_ALIAS[address.version] + len(self._addresses))
        return self._addresses[address]

    def _replace_run(self, text: str) -> str:
        run, bracket, numbers = text.partition("[")
        lower = run.lower()
        if bracket and lower in self._list_stems and lower not in self._names:
            self._removed.add(HOST_NAMES)
            return "hosts"  # Slurm's gpu[01-16]
        if self._first_parts.isdisjoint(_PART.findall(lower)):
            return text
        pieces, done = [], 0
        parts = list(_PART.finditer(lower))
        for index, part in enumerate(parts):
            start = part.start()
            if start >= done and (end := self._name_end(lower, parts[index : index + _MOST_PARTS])):
                pieces += [run[done:start], self._names[lower[start:end]]]
                done = end
                self._removed.add(HOST_NAMES)
        return "".join(pieces) + run[done:] + bracket + numbers

    def _name_end(self, run: str, parts: list[re.Match[str]]) -> int | None:
        """Where the longest host name that starts with these parts ends."""
        start = parts[0].start()
        if parts[0][0] not in self._first_parts:
            return None
        for end in (part.end() for part in reversed(parts)):
            name = run[start:end]
            # A host that is named by a plain word must not take that word out of `train.py` or `train_step`.
            if name in self._names and (not name.isalpha() or _stands_alone(run, start, end)):
                return end
        return None


def _stands_alone(run: str, start: int, end: int) -> bool:
    return (start == 0 and end >= len(run.rstrip("."))) or _AFTER_A_PLAIN_NAME.match(run, end) is not None


def _short(name: str) -> str:
    return name.partition(".")[0]


@lru_cache(maxsize=1 << 16)
def _address(text: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(text)
    except ValueError:
        return None
