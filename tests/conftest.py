import signal

import pytest

from tests.support.sandbox import Sandbox


def pytest_configure():
    """A shell's `&` and nohup leave these ignored, and all that the tests start would inherit that."""
    if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.default_int_handler)
    for number in (signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)


@pytest.fixture
def sandbox(tmp_path):
    """Namespaces of the test's own, with `tmp_path` as their folder. All that runs in them ends with the test."""
    with Sandbox(tmp_path) as box:
        yield box
