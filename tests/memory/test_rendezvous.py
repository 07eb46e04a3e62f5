"""A rank that waits to join shows where it looks for its peers."""

import pytest

from postmortem.probe import memory
from tests.memory.reading import outer_pid
from tests.support.polling import wait_for

JOIN = "import sys, torch.distributed as d; d.init_process_group('gloo', sys.argv[1], rank=0, world_size=2)"


@pytest.mark.parametrize(("method", "loopback"), [("tcp://127.0.0.1:29511", True), ("file:///srv/run/store", False)])
def test_the_address_is_read_from_the_unfinished_call(sandbox, method, loopback):
    pid = outer_pid(sandbox, sandbox.start([sandbox.python("torch"), "-c", JOIN, method]).pid)

    def reading_in_the_call():
        text = b"".join(memory.read(pid).values())
        return text if b"world_size" in text else None

    assert (b'"loopback": true' in wait_for(reading_in_the_call, "the call of init_process_group")) == loopback
