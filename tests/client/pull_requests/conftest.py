import pytest

from tests.support.pull_requests import Pulls


@pytest.fixture
def pulls(tasks, github, monkeypatch):
    monkeypatch.setattr("roundtable.forges.github.WRITE_GAP_S", 0)
    return Pulls(tasks, github)
