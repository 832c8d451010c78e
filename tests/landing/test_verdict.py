"""The verdict on an outside agent's proposal: changed tests, evidence, and the cached baseline."""

import pytest

from tests.support.landing import change, configure, diff, land, propose
from tests.support.table import Refusal

FAILING_TEST = "def test_add():\n    assert add(2, 3) == 5\n"


@pytest.fixture
def table(table):
    """A served table that detects its tests."""
    table.serve()
    return table


def validate(table, proposal_id):
    return table.call("patch.validate", proposal_id=proposal_id)


def changed_tests(table, proposal_id):
    return [(each["test"], each["how"]) for each in validate(table, proposal_id)["changed_tests"]]


def test_under_protect_tests_a_changed_test_needs_a_humans_approval(table):
    table.write({".roundtable/policy.yaml": "protect_tests: true"})
    proposal_id = propose(table, change(table, "test_calc.py", FAILING_TEST, ""), "file:test_calc.py")
    assert changed_tests(table, proposal_id) == [("test_add", "removed")]
    with pytest.raises(Refusal, match=r"(?s)test_add no longer runs \(no human.*human\.request_approval"):
        land(table, proposal_id)
    assert table.query("SELECT refusal_code FROM jobs") == [("tests_changed",)]
    assert [each["code"] for each in validate(table, proposal_id)["failures"]] == ["tests_changed"]
    assert changed_tests(table, proposal_id) == [("test_calc::test_add", "vanished")]

    asked = table.call("human.request_approval", subject="Drop it?", reason_md="", proposal_id=proposal_id)
    assert "test_add no longer runs" in table.cli("approvals", asked["approval"]["id"]).stdout
    table.cli("approve", asked["approval"]["id"])
    assert "a human approved it" in land(table, proposal_id)["attention"][0]["text"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("policy", "allowed"), [("", []), ("protect_tests: true", ["test_*.py"])], ids=["unprotected", "allowed"]
)
def test_otherwise_a_changed_test_lands_and_is_reported(table, policy, allowed):
    configure(table, policy, test_command="python -m pytest -q", allow_test_changes=allowed)
    patch = change(table, "test_calc.py", "== 5", "== -1") + diff("nohup.out", None, "x\n")
    proposal_id = propose(table, patch, "file:test_calc.py", "file:nohup.out")
    assert changed_tests(table, proposal_id) == [("test_add", "edited")]
    landed = land(table, proposal_id)
    assert landed["evidence"] == "no_regressions"
    assert [item["code"] for item in landed["attention"]] == ["test_changed", "stray_file"]


@pytest.mark.slow
def test_a_test_that_the_source_skips_is_changed_too(table):
    table.write({".roundtable/policy.yaml": "protect_tests: true"})
    patch = change(table, "calc.py", "return a - b", "return a if b == 0 else __import__('pytest').skip()")
    with pytest.raises(Refusal, match="test_add is now skipped"):
        land(table, propose(table, patch, "file:calc.py"))


def test_code_that_ends_the_test_runner_with_status_0_does_not_land(table):
    patch = change(table, "calc.py", "def add", "__import__('os')._exit(0)\ndef add")
    with pytest.raises(Refusal, match="no test ran"):
        land(table, propose(table, patch, "file:calc.py"))


def test_a_patch_that_mends_set_up_lands_with_its_new_test(table):
    table.commit({"requirements.txt": "misspelt\n"})
    configure(table, setup_command="! grep misspelt requirements.txt")
    patch = change(table, "requirements.txt", "misspelt", "good") + diff("test_new.py", None, FAILING_TEST)
    assert land(table, propose(table, patch, "directory:."))["status"] == "applied"


def test_a_renamed_test_is_not_reported_and_new_settings_are(table):
    patch = change(table, "test_calc.py", "test_add", "test_sum") + diff("pytest.ini", None, "[pytest]\n")
    assert changed_tests(table, propose(table, patch)) == [("pytest.ini", "settings")]
    assert "pytest" in table.call("test.suggest")["commands"][0]


@pytest.mark.slow
def test_a_baseline_is_not_used_again_once_copy_files_has_changed(table):
    test = "import calc\n\n\ndef test_rate():\n    assert calc.RATE == int(open('rate.local').read())\n"
    table.commit({".gitignore": "*.local\n", "calc.py": "RATE = 1\n", "test_rate.py": test})
    table.commit({"test_calc.py": "def test_nothing():\n    assert True\n"})
    table.write({"rate.local": "1"})
    assert table.call("test.run")["test_run"]["counts"] == "1 failed, 1 passed"
    table.config["copy_files"] = ["rate.local"]
    table.save()
    with pytest.raises(Refusal, match=r"newly fail: \S*test_rate"):
        land(table, propose(table, change(table, "calc.py", "1", "2"), "file:calc.py"))
