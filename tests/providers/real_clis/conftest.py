"""The real CLIs never meet the network: each test runs where loopback is all there is."""

import pytest

from tests.providers.real_clis.image import contained, sandbox_of
from tests.providers.real_clis.programs import PROGRAMS, install
from tests.providers.real_clis.seat import Seat
from tests.support.model import FakeModel
from tests.support.network import no_network


@pytest.fixture(autouse=True)
def loopback_only():
    with no_network():
        yield


@pytest.fixture
def model(loopback_only):
    model = FakeModel()
    yield model
    model.close()


@pytest.fixture(params=PROGRAMS)
def seat(request, project):
    """Also checks, after every test, that the user's files are as they were."""
    seat = Seat(install(request.param, project), project)
    before = seat.users_files()
    yield seat
    assert seat.users_files() == before


@pytest.fixture(params=PROGRAMS)
def boxed(request, project, either_engine):
    """A seat in a container. Also checks, after every test, that none is left."""
    yield Seat(contained(request.param, project, either_engine), project, sandbox_of(project, either_engine))
    assert either_engine.containers() == []
