"""Short ways to run the text pipeline."""

import io

from postmortem.model.stacks import StackDump
from postmortem.parsers import registry
from postmortem.parsers.text.pipeline import scan


def findings_in(text, scanners=None):
    data = text if isinstance(text, bytes) else text.encode()
    return scan(io.BytesIO(data), "input", scanners or registry.scanners())


def of_type(findings, kind):
    return [finding for finding in findings if isinstance(finding, kind)]


def dumps_in(text):
    return of_type(findings_in(text), StackDump)


def functions(thread):
    return [frame.function for frame in thread.frames]


def stacks(dump):
    return {thread.tid: thread.frames for thread in dump.threads}
