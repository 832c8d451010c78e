"""`run FILE --allow-test-changes`, and what the values of `allow_test_changes` cover."""

import pytest

from roundtable.checks.acceptance import Acceptance
from roundtable.checks.changed_tests import ChangedTest
from tests.support.model import writes


@pytest.fixture
def weakened(project, model):
    project.commit({"tests/check.sh": "false\n"})
    project.set(test_command="sh tests/check.sh", allow_test_changes=["other/"])
    model.script("engineer", writes(**{"tests/check.sh": "true\n"}))
    return project


def test_a_resume_keeps_the_flag(weakened):
    weakened.config["budget"] = {"max_calls": 1}
    weakened.run("--allow-test-changes", "tests/*.sh", expect=3)
    weakened.config["budget"] = {"max_calls": 9}
    assert weakened.changed_on(weakened.run("--resume")["branch"]) == ["tests/check.sh"]


def test_the_flag_may_come_before_the_file_but_its_value_cannot_be_empty(weakened):
    assert "empty value" in weakened.run("--allow-test-changes", " ", expect=2).stderr
    weakened.run(expect=1)
    weakened.cli("run", "--allow-test-changes", weakened.file)


@pytest.mark.parametrize(
    ("allowed", "covers"),
    [
        *((each, True) for each in ("**", "tests", "./tests/*/*.py", "test_{a,b}.py", "*::test_sort*")),
        ("test_a::test_sort[9-1]", True),
        *((each, False) for each in ("tests/*.py", "unit/*.py", "./unit", "test_a::test_sort[8-1]")),
    ],
)
def test_globs_start_from_the_projects_folder_and_an_id_need_not_be_one(allowed, covers):
    test = ChangedTest(
        test="test_a::test_sort[9-1]",
        file="web/tests/unit/test_a.py",
        folder="web/",
        how="vanished",
        failed_before=True,
    )
    assert Acceptance([allowed]).needs_no_judge([test]) == covers
