import pytest

from tests.fleet.cluster import Cluster


@pytest.fixture
def cluster(sandbox):
    return Cluster(sandbox)
