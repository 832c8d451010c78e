import contextlib

import pytest

from tests.views.filled_store import FilledStore


@pytest.fixture
def project(tmp_path):
    with contextlib.closing(FilledStore(tmp_path)) as filled:
        yield filled


@pytest.fixture
def store(project):
    return project.store
