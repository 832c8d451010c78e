import contextlib
import itertools
import signal

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from tests.support.model import FakeModel  # noqa: E402
from tests.support.project import Project  # noqa: E402
from tests.support.table import Table  # noqa: E402
from tests.support.team import Team  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


# A shell's background job ignores SIGINT, and so would every command that a test starts and then interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption(
        "--slow", action="store_true", help="also run the slow suites, where a skip is a failure"
    )


def pytest_collection_modifyitems(config, items):
    if not config.getoption("--slow"):
        config.hook.pytest_deselected(items=[item for item in items if item.get_closest_marker("slow")])
        items[:] = [item for item in items if not item.get_closest_marker("slow")]


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("--slow"):
        report.outcome = "failed"
    return report


@pytest.fixture
def model():
    model = FakeModel()
    yield model
    model.close()


@pytest.fixture
def project(tmp_path, model):
    """Also checks, after every test, that no process is left."""
    project = Project(tmp_path, model)
    yield project
    project.close()


@pytest.fixture
def table(tmp_path, model):
    table = Table(tmp_path, model)
    yield table
    table.close()


@pytest.fixture
def team(tmp_path, model):
    with contextlib.closing(Team(tmp_path, model)) as team:
        yield team


@pytest.fixture(scope="module")
def _served(tmp_path_factory):
    place = tmp_path_factory.mktemp("served")
    with contextlib.closing(FakeModel()) as model, contextlib.closing(Table(place, model)) as table:
        table.serve()
        yield table


@pytest.fixture
def served(_served):
    """A table under `start`, shared by a module's tests, each of which finds the model as new."""
    _served.reset()
    return _served


_numbers = itertools.count()


@pytest.fixture
def own():
    """Names that no other test at a shared table uses."""
    number = next(_numbers)
    return lambda name: f"t{number}{name}"
