"""The tiers, and the fixtures that most tests use. docs/testing.md explains both."""

import itertools
import os
import signal
from contextlib import closing

import pytest
from hypothesis import settings

pytest.register_assert_rewrite("tests.support")

from roundtable_supervisor.system import PORTABLE  # noqa: E402
from tests.support import in_process  # noqa: E402
from tests.support.forges import gitea, gitea_server, github, hosted  # noqa: E402, F401
from tests.support.model import FakeModel  # noqa: E402
from tests.support.project import Project  # noqa: E402
from tests.support.sandboxes import docker, either_engine, engine, podman  # noqa: E402, F401
from tests.support.table import Table  # noqa: E402
from tests.support.tasks import Tasks  # noqa: E402
from tests.support.team import Team  # noqa: E402
from tests.support.waiting import until  # noqa: E402

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

# A shell's background job ignores SIGINT, and so would every command that a test starts and then interrupts.
signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_addoption(parser):
    parser.addoption("--slow", action="store_true", help="run the slow tier, in place of the quick one")
    parser.addoption("--long", action="store_true", help="run the long tier, in place of the quick one")
    parser.addoption("--quick", action="store_true", help="run the quick tier too, beside --slow or --long")


def pytest_configure(config):
    patch = pytest.MonkeyPatch()
    config.add_cleanup(patch.undo)
    in_process.install(patch)


def _tier_of(item):
    """Return a test's tier. Its own markers override its module's, and `long` overrides `slow`."""
    for node in reversed(item.listchain()):
        for tier in ("long", "slow"):
            if any(marker.name == tier for marker in node.own_markers):
                return tier
    return "quick"


def pytest_collection_modifyitems(config, items):
    tiers = [tier for tier in ("quick", "slow", "long") if config.getoption(tier)] or ["quick"]
    config.hook.pytest_deselected(items=[item for item in items if _tier_of(item) not in tiers])
    items[:] = [item for item in items if _tier_of(item) in tiers]


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_call():
    in_process.route_streams()
    return (yield)


@pytest.hookimpl(wrapper=True, trylast=True)
def pytest_runtest_teardown():
    in_process.route_streams()
    return (yield)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    """Fail a test that is skipped for want of a tool, where the tool is what the tier is for."""
    in_process.route_streams()
    report = yield
    if report.skipped and not hasattr(report, "wasxfail") and _tier_of(item) != "quick":
        report.outcome = "failed"
    return report


@pytest.fixture(autouse=True)
def _after_commands_in_process(pytestconfig):
    """Fail the test if an actor in process has crashed, and tidy up after the commands."""
    yield
    os.chdir(pytestconfig.invocation_params.dir)
    in_process.close_leftover_descriptors()
    in_process.assert_nothing_crashed()


def _is_in_process(request):
    return not request.node.get_closest_marker("real_processes")


@pytest.fixture(params=["linux", "portable"])
def either_path(request, monkeypatch):
    """Run a test on each of the runtime's two paths."""
    monkeypatch.setenv(PORTABLE, "1" if request.param == "portable" else "0")
    return request.param


@pytest.fixture
def model():
    with closing(FakeModel()) as model:
        yield model


@pytest.fixture
def project(request, tmp_path, model):
    """A repository and a project file, for pipelines. Afterwards, no process of the test may be left."""
    with closing(Project(tmp_path, model, in_process=_is_in_process(request))) as project:
        yield project


@pytest.fixture
def table(request, tmp_path, model):
    """A repository with a .roundtable folder and three agents, for debates, claims and tools."""
    with closing(Table(tmp_path, model, in_process=_is_in_process(request))) as table:
        yield table


@pytest.fixture
def team(request, tmp_path, model):
    """A table with a chair, two implementers and a reviewer."""
    with closing(Team(tmp_path, model, in_process=_is_in_process(request))) as team:
        yield team


@pytest.fixture
def tasks(request, tmp_path, model):
    """A repository with no file of Roundtable's, and user's defaults for `roundtable do`."""
    with closing(Tasks(tmp_path, model, in_process=_is_in_process(request))) as tasks:
        yield tasks


def _serve_a_table(folder, **options):
    with closing(FakeModel()) as model, closing(Table(folder, model, **options)) as table:
        table.serve()
        yield table


@pytest.fixture(scope="module")
def _served(tmp_path_factory):
    yield from _serve_a_table(tmp_path_factory.mktemp("served"), in_process=True)


@pytest.fixture(scope="module")
def _served_by_real_processes(tmp_path_factory):
    yield from _serve_a_table(tmp_path_factory.mktemp("served"))


@pytest.fixture
def served(request):
    """A table under `roundtable start`. A module's tests share its store, but not its settings."""
    table = request.getfixturevalue("_served" if _is_in_process(request) else "_served_by_real_processes")
    # The gateway may listen before the writer has made the tables.
    until(lambda: table.database.exists() and table.query("SELECT 1 FROM sqlite_master WHERE name = 'runs'"))
    table.reset()
    return table


_numbers = itertools.count()


@pytest.fixture
def own():
    """A function that makes a name which no other test at a shared table uses."""
    number = next(_numbers)
    return lambda name: f"t{number}{name}"
