import contextlib

import pytest

from roundtable.config.root import Root
from roundtable.forges.connect import Connection


@pytest.fixture
def connect(tasks):
    """A function that connects to the forge of `tasks`, with its environment as it is then."""
    with contextlib.ExitStack() as stack:
        yield lambda: stack.enter_context(Connection(Root.at(tasks.repo, tasks.env), tasks.env))


@pytest.fixture(autouse=True)
def _no_wait_between_posts(monkeypatch):
    monkeypatch.setattr("roundtable.forges.github.WRITE_GAP_S", 0)
