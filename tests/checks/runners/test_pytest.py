import shutil
import sys

PYTEST = f"{sys.executable} -m pytest -q"
PASSES, FAILS = "def test_it(): pass\n", "def test_it(): assert 1 == 2\n"
MIXED = """import pytest

class TestSums:
    @pytest.mark.parametrize("n", [1, 2])
    def test_add(self, n): assert n == 1, "hunter2-hunter2"

@pytest.mark.xfail
def test_known_bug(): assert False

@pytest.fixture
def leaky():
    yield
    raise OSError

def test_twice(leaky): assert False
"""


def test_ids_locations_and_a_module_that_does_not_load(suite):
    files = {"sub/tests/test_a.py": MIXED, "sub/tests/test_b.py": "import nope\n", "tests/test_a.py": PASSES}
    run = suite(f"cd sub && {PYTEST}", files)
    assert run.outcomes == {
        "tests.test_a.TestSums::test_add[1]": "passed",
        "tests.test_a.TestSums::test_add[2]": "failed",
        "tests.test_a::test_known_bug": "skipped",
        "tests.test_a::test_twice": "failed",
        "tests.test_b": "failed",
    }
    assert run.locations["tests.test_a.TestSums::test_add[2]"] == ("sub/tests/test_a.py", "test_add")
    assert (run.unloaded, run.locations["tests.test_b"]) == (["tests.test_b"], ("sub/tests/test_b.py", ""))
    assert run.first_error == "tests.test_b: ModuleNotFoundError: No module named 'nope'"
    assert not run.stopped_early
    assert "generated xml" not in run.output


def test_several_sessions_keep_their_results_apart(suite):
    files = {"a/test_x.py": FAILS, "a/test_y.py": PASSES, "b/test_x.py": PASSES}
    run = suite(f"cd a; {PYTEST} test_x.py; {PYTEST} test_y.py --junitxml=own.xml; cd ../b; {PYTEST}", files)
    assert run.outcomes == {
        "test_x::test_it": "failed",
        "test_y::test_it": "passed",
        "b/test_x::test_it": "passed",
    }
    assert run.locations["b/test_x::test_it"].file == "b/test_x.py"


def test_a_makefile_that_replaces_pythonpath_and_stops_at_the_first_failure(project, suite):
    project.bin.joinpath("make").symlink_to(shutil.which("make"))
    makefile = f"test:\n\tcd sub && PYTHONPATH=. {PYTEST} -x\n"
    run = suite("make test", {"Makefile": makefile, "sub/test_a.py": FAILS, "sub/test_b.py": PASSES})
    assert (run.outcomes, run.stopped_early) == ({"test_a::test_it": "failed"}, True)
    assert run.locations["test_a::test_it"].file == "sub/test_a.py"


def test_a_runner_that_is_skipped_after_a_failure_has_stopped_early(suite):
    assert suite(f"{PYTEST} && go test ./...", {"test_a.py": FAILS}).stopped_early
    assert not suite(f"make() {{ true; }}; true && make test && {PYTEST}").stopped_early


def test_the_environments_own_sitecustomize_still_runs(project, suite):
    files = {"site/sitecustomize.py": "print('ran')"}
    assert suite("python -c ''", files, env={"PYTHONPATH": "site"}).output == "ran\n"


def test_only_the_files_asked_for_are_run(suite):
    files = {"a/test_a.py": "import nope\n", "b/test_b.py": PASSES, "b/test_c.py": FAILS}
    run = suite(f"{PYTEST} a && {PYTEST} b", files, only=["b/test_b.py"])
    assert (run.exit_status, run.outcomes) == (0, {"b.test_b::test_it": "passed"})


def test_no_tests_differs_from_no_results(suite):
    assert suite(PYTEST, {"a.py": ""}).outcomes == {}
    run = suite(PYTEST, {"test_a.py": "import os\ndef test_it(): os._exit(0)\n"})
    assert (run.exit_status, run.outcomes, run.stopped_early) == (0, None, True)


def test_a_session_that_a_test_starts_is_not_counted(suite):
    outer = f"import os\ndef test_it(): assert os.system('{PYTEST} inner.py')\n"
    assert suite(PYTEST, {"test_a.py": outer, "inner.py": FAILS}).outcomes == {"test_a::test_it": "passed"}
