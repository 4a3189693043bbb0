import pytest

from flink_cluster import Flink


@pytest.fixture(scope="session")
def cluster(tmp_path_factory, server):
    with Flink(tmp_path_factory.mktemp("flink")) as running:
        running.reach(server.port)
        yield running


@pytest.fixture
def flink(cluster):
    yield cluster
    cluster.cancel_jobs()
