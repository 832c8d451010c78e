import contextlib

import pytest

from tests.support.model import FakeModel
from tests.support.table import Table


@pytest.fixture(scope="package")
def _served(tmp_path_factory):
    """One `roundtable start` for all these modules: starting it takes as long as ten debates."""
    place = tmp_path_factory.mktemp("served")
    with contextlib.closing(FakeModel()) as model, contextlib.closing(Table(place, model)) as table:
        table.serve()
        yield table
