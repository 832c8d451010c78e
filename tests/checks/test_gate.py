import pytest

from roundtable.checks.suite import SuiteRun
from roundtable.checks.verdict import judge_change
from roundtable.config.schema import Tooling
from tests.support.changes import Changes


@pytest.fixture
def judge(project):
    """A function that judges a change to the source alone, given the test runs before and after it."""
    commits = Changes(project).make({}, {"calc.py": "changed = True\n"})

    def judge(gate, before, after):
        tooling = Tooling(test_command="pytest", test_gate=gate)
        return judge_change(*commits, tooling=tooling, folder="", run=lambda _: after, baseline=before)

    return judge


def run(exit_status, output="", **outcomes):
    return SuiteRun(exit_status=exit_status, output=output, outcomes=outcomes or None)


@pytest.mark.parametrize(
    ("after", "problem"),
    [
        (run(1, a="passed", b="failed"), ""),
        (run(1, a="failed", b="passed"), "tests newly fail: a"),
        (run(1, a="passed", b="failed", c="failed"), "tests newly fail: c"),
        (run(1, a="passed", b="passed"), "tests fail (2 passed)"),
        (run(1, b="failed").model_copy(update={"stopped_early": True}), "stopped early"),
        (run(139, b="failed"), "stopped early"),
        (run(0, a="failed", b="failed"), "tests newly fail: a"),
        (run(0), "no test ran"),
        (run(0, a="skipped", b="skipped"), "no test ran"),
    ],
)
def test_no_new_failures_needs_proof(judge, after, problem):
    verdict = judge("no_new_failures", run(1, a="passed", b="failed"), after)
    assert problem in verdict.problem
    assert verdict.passed == (not problem)


def test_without_a_report_the_exit_status_decides(judge):
    assert [judge("no_new_failures", run(1), run(status)).passed for status in (0, 1)] == [True, False]


def test_a_module_that_can_now_be_imported_has_not_vanished(judge):
    before, after = run(1, **{"t.a": "failed", "t.b": "failed"}), run(0, **{"t.a.Case::test": "passed"})
    assert judge("pass", before, after).vanished == ["t.b"]


def test_counts_come_from_pytests_summary_where_there_is_no_report():
    assert run(1, "....F\n=== 1 failed, 4 passed in 0.10s ===\n").counts == "1 failed, 4 passed"


ADDS, ZERO = "test('adds', t => t.is(add(2, 3), 5))\n", "test('zero', t => t.is(add(2, 0), 2))\n"


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"test/a.js": ADDS}, ["Tests were removed from test/a.js: zero."]),
        ({"test/a.js": None}, ["Tests were removed from test/a.js: adds, zero."]),
        ({"test/b.sh": None}, ["These files of the tests were deleted: test/b.sh."]),
        ({"test/a.js": ADDS + ZERO.replace("zero", "nil")}, []),
        ({"test/a.js": ADDS, "test/c.js": ZERO}, []),
        ({"test/b.sh": None, "test/c.sh": "./calc 2 3\n"}, []),
    ],
)
def test_a_removed_test_is_reported_where_the_runner_lists_no_tests(project, change, said):
    commits = Changes(project).make({"test/a.js": ADDS + ZERO, "test/b.sh": "./calc 2 3\n"}, change)
    verdict = judge_change(*commits, tooling=Tooling(test_command="npx ava"), folder="", run=lambda _: run(0))
    assert [item.text for item in verdict.attention] == said


def test_a_suite_whose_files_all_skip_themselves_leaves_the_change_untested(judge):
    verdict = judge("pass", run(5, a="skipped"), run(5, a="skipped"))
    assert (verdict.problem, verdict.evidence) == ("", "none")
