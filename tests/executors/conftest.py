import contextlib

import pytest

from tests.support.cluster import a_cluster
from tests.support.sandboxes import podman  # noqa: F401
from tests.support.team import Team


@pytest.fixture
def team(tmp_path, model):
    with contextlib.closing(Team(tmp_path, model)) as team:
        yield team


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    """Two workers. Ask for it before `model`, which has to listen in the cluster's network."""
    with a_cluster(tmp_path_factory.getbasetemp()) as cluster:
        cluster.add({"first": 1}, WHICH="first", SERVICE_TOKEN="node-token-0123")
        cluster.add({"second": 1}, WHICH="second", SERVICE_TOKEN="node-token-0123")
        yield cluster
