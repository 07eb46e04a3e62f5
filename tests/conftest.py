import pytest

from tests.support.sandbox import Sandbox


@pytest.fixture
def sandbox(tmp_path):
    """Namespaces of the test's own, with `tmp_path` as their folder. All that runs in them ends with the test."""
    with Sandbox(tmp_path) as box:
        yield box
