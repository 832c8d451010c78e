import contextlib

import pytest

from tests.support.sandboxes import podman  # noqa: F401
from tests.support.team import Team


@pytest.fixture
def team(tmp_path, model):
    with contextlib.closing(Team(tmp_path, model)) as team:
        yield team
