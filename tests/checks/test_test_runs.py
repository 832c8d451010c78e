import sys
import sysconfig
import venv

import pytest

from tests.support.model import FIXED, writes
from tests.support.project import BROKEN, TESTS

IMPORT_HOOK = """
import importlib.util, sys

class Finder:
    @staticmethod
    def find_spec(name, path=None, target=None):
        if name == "calc":
            return importlib.util.spec_from_file_location(name, {init!r})

sys.meta_path.insert(0, Finder)
"""


def install(project, how):
    """The user's own environment, inside their checkout, with the project in it as installers put it."""
    project.git("rm", "-q", "calc.py")
    project.commit({"src/calc/__init__.py": FIXED, ".gitignore": "env/\n"})
    venv.create(project.repo / "env", symlinks=True)
    site = next((project.repo / "env").glob("lib/*/site-packages"))
    hook = IMPORT_HOOK.format(init=str(project.repo / "src/calc/__init__.py"))
    files = {
        "editable by path": {"calc.pth": str(project.repo / "src")},
        "editable by hook": {"calc.pth": "import calc_finder", "calc_finder.py": hook},
        "a plain install": {"calc/__init__.py": FIXED},
    }[how]
    project.write(files | {"pytest.pth": sysconfig.get_path("purelib")}, under=site)
    project.set(python="repo/env/bin/python", test_command=None)
    project.config["budget"] = {"max_fix_rounds": 0}


@pytest.mark.parametrize("how", ["editable by path", "editable by hook", "a plain install"])
def test_tests_run_the_workspaces_code_not_the_checkouts(project, model, how):
    install(project, how)
    model.script("engineer", writes(**{"src/calc/__init__.py": BROKEN}))
    report = project.run(expect=1).report
    assert "Before: 2 passed" in report
    assert "After: 1 failed, 1 passed" in report


@pytest.mark.parametrize("how", ["editable by path", "editable by hook"])
def test_a_deleted_module_is_not_found_in_the_checkout_instead(project, model, how):
    install(project, how)
    model.script("engineer", {"summary": "Tidied.", "delete": ["src"]})
    assert "No module named 'calc'" in project.run(expect=1).report


def test_tests_that_vanished_or_became_skipped_are_named(project, model):
    project.use_pytest()
    gutted = "import pytest\n\ndef test_new(): pass\n\n@pytest.mark.skip\ndef test_zero(): pass\n"
    model.script("engineer", writes(**{"test_calc.py": gutted}))
    report = project.run(expect=1).report
    for text in (report, model.prompts("validator")[0]):
        assert "Vanished since the starting commit: test_calc::test_add\n" in text
        assert "Skipped now, but not on the starting commit: test_calc::test_zero\n" in text


@pytest.mark.parametrize(("code", "status"), [(FIXED, 0), ("def add(a, b):\n    return 5\n", 1)])
def test_no_new_failures_forgives_only_what_failed_before(project, model, code, status):
    project.commit({"test_old.py": "def test_old(): assert False\n", "test_unimportable.py": "import nope\n"})
    project.set(test_command=None, test_gate="no_new_failures")
    model.script("engineer", writes(**{"calc.py": code}))
    result = project.run(expect=status)
    assert result["problems"] == ["tests newly fail: test_calc::test_zero"] * status


def test_a_test_that_needs_a_rerun_is_reported_as_flaky(project):
    count = project.root / "count"
    flaky = (
        f"def test_flaky():\n    open('{count}', 'a').write('x')\n    assert open('{count}').read() != 'xx'\n"
    )
    project.commit({"test_calc.py": TESTS + flaky})
    project.set(test_command=None, test_retries=1)
    assert "Flaky (passed only on a rerun): test_calc::test_flaky" in project.run().report


def test_any_runners_junit_report_is_read_and_kept_off_the_branch(project):
    cases = '<s><testcase classname="c" name="a"/><testcase classname="c" name="b"><failure/></testcase></s>'
    project.set(
        test_command=f"mkdir -p out; echo '{cases}' > out/junit.xml; false",
        test_report="out/junit.xml",
        test_gate="no_new_failures",
    )
    result = project.run()
    assert "After: 1 failed, 1 passed\n- Failing: c::b" in result.report
    assert project.changed_on(result["branch"]) == ["calc.py"]


@pytest.mark.parametrize(
    ("misbehaviour", "timeout_s", "says"),
    [("setsid sleep 600 & sleep 600", 1, "timed out after 1 s"), ("yes", 300, "64 MiB of output")],
)
def test_a_test_command_that_does_not_end_is_ended(project, misbehaviour, timeout_s, says):
    project.set(test_command=f"if grep -q 'a + b' calc.py; then {misbehaviour}; fi", test_timeout_s=timeout_s)
    project.config["budget"] = {"max_fix_rounds": 0}
    assert says in project.run(expect=1).stderr


def test_python_is_roundtables_own_unless_another_is_named(project, model):
    project.set(
        test_command='python3 -c "import sys, calc; sys.exit(calc.add(2, 3) != 5 and sys.executable)"'
    )
    project.run()
    assert sys.executable in model.prompts("proposer")[0]


def test_a_command_that_sets_pythonpath_itself_is_still_guarded(project, model):
    install(project, "editable by path")
    project.set(test_command=f"PYTHONPATH=. {project.repo}/env/bin/python -m pytest -q | cat")
    model.script("engineer", writes(**{"src/calc/__init__.py": BROKEN}))
    assert project.run(expect=1)["problems"] == ["tests fail: test_calc::test_add"]


def test_a_changed_package_outranks_its_plain_install_in_any_layout(project, model):
    install(project, "a plain install")
    project.git("mv", "src", "lib")
    project.commit({})
    model.script("engineer", writes(**{"lib/calc/__init__.py": BROKEN}))
    assert "After: 1 failed, 1 passed" in project.run(expect=1).report


def test_a_test_of_a_module_that_is_yet_to_be_written_can_start(project):
    project.git("rm", "-q", "calc.py")
    project.commit({})
    project.set(test_command="python test_calc.py")
    assert "Before: exit status 1" in project.run().report
