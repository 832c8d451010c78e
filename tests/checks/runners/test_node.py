import json

import pytest

from tests.support import toolchains

pytestmark = pytest.mark.slow

SUMS = """
describe("sums", () => {
  test("adds", () => {});
  test("adds", () => { expect(1).toBe(2); });
  test.skip("later", () => {});
  test.XFAIL("known bug", () => { throw new Error("x"); });
});
test("in CI", () => { expect(process.env.CI).toBe("true"); });
"""
OTHER = 'describe("sums", () => { test("adds", () => {}); });\n'
FAILS = 'test("fails", () => { throw new Error("no"); });\n'
EXPECTED = {
    "web/a.test.js::sums > adds": "passed",
    "web/a.test.js::sums > adds #2": "failed",
    "web/a.test.js::sums > later": "skipped",
    "web/a.test.js::sums > known bug": "skipped",
    "web/a.test.js::in CI": "passed",
    "web/b.test.js::sums > adds": "passed",
    "web/c.test.js": "failed",
}
SCRIPTS = {"jest": "jest", "vitest": "vitest --globals", "vitest-1": "vitest --globals"}


def package(script, **more):
    return json.dumps({"scripts": {"test": script}, **more})


@pytest.mark.parametrize("runner", SCRIPTS)
def test_results_behind_a_script_that_sets_node_options(project, suite, runner):
    toolchains.use(project, runner)
    files = {
        "web/package.json": package(f"NODE_OPTIONS=--no-warnings {SCRIPTS[runner]}"),
        "web/a.test.js": SUMS.replace("XFAIL", "failing" if runner == "jest" else "fails"),
        "web/b.test.js": OTHER,
        "web/c.test.js": "test('x', () => {\n",
    }
    run = suite("cd web && npm test", files, test_timeout_s=100)
    assert run.outcomes == EXPECTED
    assert run.locations["web/a.test.js::sums > adds #2"] == ("web/a.test.js", "adds")
    assert (run.unloaded, run.stopped_early) == (["web/c.test.js"], False)
    assert run.first_error.startswith("web/")
    assert "1 failed" in run.output


@pytest.mark.parametrize(
    ("runner", "bail"),
    [("jest", "--bail -i"), ("vitest", "--bail=1 --no-file-parallelism")],
)
def test_no_tests_only_and_bail(project, suite, runner, bail):
    toolchains.use(project, runner)
    command = f"{toolchains.node_modules()}/.bin/{SCRIPTS[runner]}"
    assert suite(command, {"package.json": "{}"}).outcomes == {}
    files = {"[id].test.js": OTHER, "b.test.js": FAILS, "c.test.js": FAILS}
    assert suite(command, files, only=["[id].test.js"]).outcomes == {"[id].test.js::sums > adds": "passed"}
    run = suite(f"{command} {bail}")
    assert (run.stopped_early, len(run.named("failed"))) == (True, 1)


def test_vitests_failures_outside_any_test(project, suite):
    toolchains.use(project, "vitest")
    files = {
        "a.test.js": f'beforeAll(() => {{ throw new Error("no database"); }});\n{OTHER}',
        "b.test.js": 'test("leaks", () => { Promise.reject(1); return new Promise(setImmediate); });',
    }
    run = suite(f"{toolchains.node_modules()}/.bin/vitest --globals", files)
    assert run.named("failed") == {"a.test.js", "a.test.js::sums > adds", "unhandled errors"}


def test_jest_junit_with_its_default_settings_names_files_and_lists_those_that_do_not_load(project, suite):
    toolchains.use(project, "jest")
    files = {
        "package.json": package("jest", jest={"reporters": ["default", "jest-junit"]}),
        "a.test.js": FAILS,
        "b.test.js": FAILS.replace("throw", ""),
        "c.test.js": "test('x', () => {\n",
        "d.test.js": OTHER,
    }
    run = suite("npm test", files, test_report="junit.xml")
    assert run.outcomes == {
        "a.test.js::fails": "failed",
        "b.test.js::fails": "passed",
        "c.test.js": "failed",
        "d.test.js::sums > adds": "passed",
    }
    assert (run.unloaded, run.locations["a.test.js::fails"]) == (["c.test.js"], ("a.test.js", "fails"))


def test_nodes_own_runner(project, suite):
    toolchains.use(project, "jest")
    head = 'const { describe, test } = require("node:test");\n'
    files = {
        "a.test.js": head + OTHER + FAILS + 'test.skip("later");',
        "b.test.js": "(",
        "c.test.js": head + OTHER,
    }
    run = suite("npm test", files | {"package.json": package("node --test")})
    assert run.outcomes == {
        "a.test.js::sums > adds": "passed",
        "a.test.js::fails": "failed",
        "a.test.js::later": "skipped",
        "b.test.js": "failed",
        "c.test.js::sums > adds": "passed",
    }
