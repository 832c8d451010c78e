"""Whole runs whose verdict depends on what a runner reports."""

import json

import pytest

from tests.support import toolchains
from tests.support.model import writes

pytestmark = pytest.mark.slow

TEST = 'const code = require("./{}.js");\ntest("works", () => {{ expect(code.value).toBe(1); }});\n'


@pytest.fixture
def javascript(project):
    project.git("rm", "-q", "calc.py", "test_calc.py")
    project.write({f"{name}.test.js": TEST.format(name) for name in "abc"})
    project.write({"a.js": "exports.value = 0;", "b.js": "exports.value = 1;", "c.js": "exports.value = 1;"})
    project.config["budget"] = {"max_fix_rounds": 0}
    return project


@pytest.mark.parametrize(
    ("code", "failure"),
    [("exports.value = (", "b.test.js"), ("exports.value = 2;", "b.test.js::works")],
    ids=["a syntax error", "the same title"],
)
def test_an_old_failure_in_jest_junits_report_excuses_no_other(javascript, model, code, failure):
    toolchains.use(javascript, "jest")
    javascript.commit({"package.json": json.dumps({"scripts": {"test": "jest --reporters=jest-junit"}})})
    javascript.set(test_command="npm test", test_report="junit.xml", test_gate="no_new_failures")
    model.script("engineer", writes(**{"b.js": code}))
    assert javascript.run(expect=1)["problems"] == [f"tests newly fail: {failure}"]


def test_vitest_1_does_not_wait_for_changes(javascript, model):
    toolchains.use(javascript, "vitest-1")
    javascript.commit({"package.json": json.dumps({"scripts": {"test": "vitest --globals"}})})
    javascript.set(test_command="npm test", test_timeout_s=100)
    model.script("engineer", writes(**{"a.js": "exports.value = 1;"}))
    result = javascript.run()
    assert (result["evidence"], javascript.changed_on(result["branch"])) == ("fail_to_pass", ["a.js"])
