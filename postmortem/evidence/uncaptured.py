"""Builds processes from evidence that no capture vouches for: pastes, logs, recorder dumps."""

import re
from collections.abc import Iterable
from itertools import islice

from msgspec.structs import replace

from postmortem.evidence.captured import adopt
from postmortem.evidence.filing import AboutSample, add_to_process, add_to_sample, has_room_for
from postmortem.evidence.identity.index import IdentityIndex
from postmortem.model.common import ProcessIds, Source, agree, merged
from postmortem.model.job import Process, Sample
from postmortem.model.progress import Progress
from postmortem.model.stacks import StackDump
from postmortem.model.system import ProcessFacts
from postmortem.schema.layout import locate

_MOST_NAMESAKES = 16
_RANK_IN_NAME = re.compile(r"(?<![a-z])(?<!local[_-])(?<!node[_-])rank[ _=-]?(\d{1,7})(?!\d)", re.IGNORECASE)
# torch names a recorder dump by a prefix of the user's choice, and the rank.
_TRAILING_NUMBER = re.compile(r"(?<!\d)(\d{1,7})(?:\.[a-z]+)*$", re.IGNORECASE)


def rank_in_name(file: str, *, recorder_dump: bool = False) -> int | None:
    """The rank that a file's name, or failing that its folder's, gives to its content."""
    *folders, name = file.split("/")
    found = _RANK_IN_NAME.search(name)
    if not found and recorder_dump:
        found = _TRAILING_NUMBER.search(name)
    if not found and len(folders) > 1:  # the first is the PATH itself, which says nothing of one file in it
        found = _RANK_IN_NAME.fullmatch(folders[-1])
    return int(found[1]) if found else None


def _is_of_a_namesake(dump: StackDump, process: Process) -> bool:
    """Whether another file's dump of the same pid may be of another process: containers repeat their pids."""
    ids = {(thread.tid, thread.pthread) for thread in dump.threads}
    for sample in process.samples[-1:] if dump.threads else ():
        earlier = sample.python if dump.threads[0].kind == "python" else sample.native
        if earlier and sample.capture is None and earlier[0].source.file != dump.source.file:
            return len(ids) < 2 or ids != {(thread.tid, thread.pthread) for thread in earlier}
    return False


class ProcessTable:
    """The job's processes, looked up by whatever a piece of evidence knows of one."""

    def __init__(self, processes: Iterable[Process], index: IdentityIndex) -> None:
        self.processes: list[Process] = []
        self._index_of_ids = index
        self._by_pid: dict[int, dict[Process, None]] = {}
        self._by_host_and_pid: dict[tuple[str | None, int | None], Process] = {}
        self._by_rank: dict[int, Process] = {}
        for process in processes:
            self.processes.append(process)
            self._index(process)

    def _index(self, process: Process) -> None:
        if process.who.pid is not None:
            self._by_pid.setdefault(process.who.pid, {})[process] = None
            if process.who.host is not None:
                self._by_host_and_pid[process.who.host, process.who.pid] = process
        if process.who.rank is not None and process.role == "rank":
            self._by_rank.setdefault(process.who.rank, process)

    def _namesakes(self, host: str | None, pid: int | None) -> list[Process]:
        """The processes that may have this pid on this host. In a pod of containers thousands share a pid."""
        exact = self._by_host_and_pid.get((host, pid))
        return [exact] if exact else list(islice(reversed(self._by_pid.get(pid or 0, {})), _MOST_NAMESAKES))

    def _find(self, who: ProcessIds, dump: StackDump | None) -> Process | None:
        by_rank = self._by_rank.get(who.rank) if who.rank is not None else None
        if who.pid is None or (by_rank and by_rank.who.pid in (None, who.pid)):
            return by_rank
        return next(
            (
                p
                for p in self._namesakes(who.host, who.pid)
                if agree(p.who, who) and not (dump and _is_of_a_namesake(dump, p))
            ),
            None,
        )

    def process(self, who: ProcessIds, source: Source, origin: str, dump: StackDump | None = None) -> Process:
        """The process that `who` means, made anew if there is none."""
        who = self._index_of_ids.complete(who)
        process = self._find(who, dump if who.host is None else None)
        if process is None:
            process = Process(who, source, origin=origin if who.rank is not None else "")
            self.processes.append(process)
        elif process.who.rank is None and who.rank is not None:
            process.origin = origin
        process.who = merged(process.who, who)
        self._index(process)
        return process

    def add_file(self, findings: list[AboutSample | ProcessFacts]) -> None:
        """Take in the findings of one file."""
        one_process = len({finding.who.pid for finding in findings if isinstance(finding, StackDump)}) <= 1
        for finding in findings:
            who, origin = finding.who, "a label in the input"
            if who.rank is None and one_process and not isinstance(finding, ProcessFacts):
                named = rank_in_name(finding.source.file, recorder_dump=isinstance(finding, Progress))
                if named is not None and self._index_of_ids.complete(who).rank is None:
                    who, origin = replace(who, rank=named), "the file's name"
            dump = finding if isinstance(finding, StackDump) else None
            self._file(self.process(who, finding.source, origin, dump), finding)

    @staticmethod
    def _file(process: Process, finding: AboutSample | ProcessFacts) -> None:
        if isinstance(finding, ProcessFacts):
            add_to_process(process, finding)
            return
        if isinstance(finding, Progress) and finding.only_launches and _is_of_last_capture(finding.source, process):
            add_to_sample(process, process.samples[-1], finding)
            return
        # What we captured ourselves is the last word, so that a paste or a log's stack goes before it.
        loose = [sample.capture for sample in process.samples].count(None)
        if not loose or not has_room_for(process.samples[loose - 1], finding):
            process.samples.insert(loose, Sample())
            loose += 1
        add_to_sample(process, process.samples[loose - 1], finding)

    def link_children(self) -> None:
        for process in self.processes:
            if process.parent and all(sample.capture is None for sample in process.samples):
                for parent in self._namesakes(process.who.host, process.parent):
                    if parent.who.host == process.who.host:
                        adopt(parent, process)
                        break


def _is_of_last_capture(source: Source, process: Process) -> bool:
    """Whether a file stands in the folder of the capture that last sampled this process, as RAS's answer does."""
    sampled = process.samples[-1].state if process.samples else None
    mine, its = locate(source.file), locate(sampled.source.file) if sampled else None
    return mine is not None and its is not None and mine.capture == its.capture
