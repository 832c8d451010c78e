"""What happens to a test that a model has written, under each real runner."""

import pytest

from roundtable.checks.model_tests import ModelTest
from roundtable.config.schema import Tooling
from roundtable.core.secrets import Redactor
from roundtable.executors import environment, test_runner
from roundtable.sandbox import SandboxConfig
from roundtable.workspace.source import locate
from roundtable.workspace.workspace import Workspace
from tests.support import toolchains

LONG = pytest.mark.long


@pytest.fixture
def checker(project):
    """A function that commits a project's files, and returns one that checks a test against them."""

    def start(command, files, **keys):
        project.git("rm", "-q", "calc.py", "test_calc.py")
        project.commit(files)
        commit = project.git("rev-parse", "HEAD").strip()
        (folder := project.root / "a run's folder").mkdir()
        place = {"run_folder": folder, "path": project.root / "work space"}
        workspace = Workspace(run_id="r", source=locate(project.repo, project.env), env=project.env, **place)
        workspace.initialise()
        tooling = Tooling(test_command=command, **keys)
        setup = environment.TestSetup(
            tooling=tooling, copies=[], env=project.env, sandbox=SandboxConfig(), cluster=None
        )
        runner = test_runner.TestRunner(setup, workspace, Redactor({}), lambda: None)

        def check(path, content):
            result = runner.check_test(ModelTest(path=path, content=content), commit, commit)
            print(result.reason, result.output)
            assert not project.git("status", "--porcelain")
            return result

        return check

    return start


PYTEST = "python -m pytest -q"
PYTHON = {
    "calc.py": "def mean(xs):\n    return sum(xs) // len(xs)\n\n\ndef plot():\n    import not_installed\n",
    "tests/test_old.py": "def test_old():\n    assert False\n",
    "tests/helpers.py": "def helper():\n    return nope\n",
    ".gitignore": "build/\n",
}


def python_test(body):
    return f"import os, pathlib, time, pytest, calc\n\ndef test_new():\n    {body}\n"


@pytest.mark.parametrize(
    ("body", "outcome"),
    [
        ("calc.mean([])", "raised"),
        ("calc.maen([1])", "faulty"),
        ("assert 1 +", "unloaded"),
        ("pytest.skip()", "not_run"),
        ("p = pathlib.Path('calc.py'); p.write_text(p.read_text()); assert False", "wrote_files"),
        ("p = pathlib.Path.home() / 'ran'; ran = p.exists(); p.touch(); assert ran", "flaky"),
        pytest.param("assert calc.mean([1, 2]) == 1.5", "failed", marks=LONG),
        pytest.param("assert calc.mean([2]) == 2", "passed", marks=LONG),
        pytest.param("with pytest.raises(ValueError): calc.mean([1])", "failed", marks=LONG),
        pytest.param("calc.mean(1, 2)", "faulty", marks=LONG),
        pytest.param("calc.plot()", "faulty", marks=LONG),
        pytest.param("import helpers; helpers.helper()", "faulty", marks=LONG),
        pytest.param("try: calc.mean([])\n    except Exception: nope", "faulty", marks=LONG),
        pytest.param("pytest.xfail()", "not_run", marks=LONG),
        pytest.param("os._exit(0)", "not_run", marks=LONG),
        pytest.param("os.remove('calc.py')", "wrote_files", marks=LONG),
    ],
)
def test_pytest(checker, body, outcome):
    assert checker(PYTEST, PYTHON)("tests/test_new.py", python_test(body)).outcome == outcome


@LONG
@pytest.mark.parametrize("options", ["--tb=no", "--tb=line", "--tb=native", "--tb=short -x"])
def test_any_style_of_traceback_shows_who_raised(checker, options):
    check = checker(f"{PYTEST} {options}", PYTHON)
    for body, outcome in [("calc.mean([])", "raised"), ("nope", "faulty"), ("assert 0", "failed")]:
        assert check("tests/test_new.py", python_test(body)).outcome == outcome


@LONG
def test_unittest(checker):
    check = checker("python -m unittest", PYTHON)
    start = "import unittest, calc\nclass T(unittest.TestCase):\n    def test_new(self):\n        "
    bodies = {
        "calc.mean([])": "raised",
        "nope": "faulty",
        "self.assertEqual(1, 2)": "failed",
        "pass": "passed",
    }
    assert {body: check("test_new.py", start + body).outcome for body in bodies} == bodies


def test_a_test_that_hangs_is_stopped(checker):
    check = checker(PYTEST, PYTHON, test_timeout_s=1)
    assert check("tests/test_new.py", python_test("time.sleep(600)")).outcome == "hung"


def test_a_file_that_the_command_itself_writes_is_not_held_against_the_test(checker):
    check = checker(f"{PYTEST}; echo >> .gitignore", PYTHON)
    assert check("tests/test_new.py", python_test("nope")).outcome == "faulty"


@pytest.mark.parametrize("harm", ["write_text('bad')", pytest.param("unlink()", marks=LONG)])
def test_a_test_that_harms_a_file_of_set_up_confirms_nothing_and_spoils_no_other(checker, harm):
    check = checker(PYTEST, PYTHON, setup_command="mkdir build; printf ok > build/table")
    table = "pathlib.Path('build/table')"
    harmful = check("tests/test_new.py", python_test(f"{table}.{harm}; assert False"))
    assert (harmful.outcome, harmful.reason) == ("wrote_files", "it changed build/table as it ran")
    assert check("tests/test_new.py", python_test(f"assert {table}.read_text() == 'ok'")).outcome == "passed"


@LONG
def test_a_fixture_is_not_taken_for_a_test_that_was_left_out(checker):
    fixture = "@pytest.fixture\ndef test_data(): pass\ndef test_with(test_data): pass\n"
    content = python_test("pass") + fixture + "class Uncollected:\n    def test_it(self): pass\n"
    assert checker(PYTEST, PYTHON)("tests/test_new.py", content).left_out == ["test_it"]


def test_an_exit_status_alone_shows_nothing(checker):
    assert checker("true", PYTHON)("tests/test_new.py", python_test("pass")).outcome == "not_run"


def test_only_a_new_test_file_is_run(checker):
    check = checker("touch $HOME/ran", PYTHON)
    for path, why in {
        "tests/test_old.py": "exists already",
        "./tests//test_old.py": "exists already",
        "../test_new.py": "leaves the workspace",
        "/tmp/test_new.py": "leaves the workspace",
        ".git/test_new.py": "inside .git",
        "build/test_new.py": "git ignores",
        "tests/conftest.py": "conftest.py` ",
        "pytest.ini": "how the tests run",
        "vitest.config.js": "how the tests run",
        "sitecustomize.py": "how the tests run",
        "calc/__init__.py": "not a test file",
        "": "not a valid file name",
    }.items():
        result = check(path, python_test("assert False"))
        assert (result.outcome, why in result.reason) == ("refused", True), path


def javascript(runner):
    is_jest = runner == "jest"
    export = "exports.first = " if is_jest else "export const first = "
    files = {"package.json": "{}", "src/calc.js": export + "(xs) => xs[0].valueOf();\n"}
    start = (
        "const calc = require('./calc');"
        if is_jest
        else "import * as calc from './calc'; import { test, expect } from 'vitest';"
    )
    bodies = {
        "expect(calc.first([1])).toBe(2)": "failed",
        "calc.first([])": "raised",
        "expect(calc.first([1])).toBe(1)": "passed",
        "calc.frist([1])": "faulty",
        "expect(1).toBeSo(1)": "faulty",
        "((": "unloaded",
        "await new Promise(() => {})": "hung",
    }
    tests = {f"{start}\ntest('new', async () => {{ {body} }}, 1500);\n": it for body, it in bodies.items()}
    tests[f"{start}\ntest.skip('new', () => {{}});\n"] = "not_run"
    return "npx jest" if is_jest else "npx vitest run", files, "src/new.test.js", tests


def node():
    files = {"package.json": "{}", "calc.js": "exports.first = (xs) => xs[0].valueOf();\n"}
    start = "const calc = require('./calc'), assert = require('node:assert'), test = require('node:test');"
    bodies = {
        "assert.equal(calc.first([1]), 2)": "failed",
        "calc.first([])": "raised",
        "calc.first([1])": "passed",
        "calc.frist([1])": "faulty",
        "((": "unloaded",
    }
    tests = {f"{start}\ntest('new', () => {{ {body} }});\n": it for body, it in bodies.items()}
    return "node --test", files, "new.test.js", tests


def go():
    files = {
        "go.mod": "module example.com/calc\n\ngo 1.21\n",
        "calc.go": "package calc\n\nfunc First(xs []int) int { return xs[0] }\n",
        "calc_test.go": 'package calc\n\nimport "testing"\n\nfunc TestOld(t *testing.T) { t.Fail() }\n',
    }
    bodies = {
        'if First([]int{1}) != 2 { t.Fatal("no") }': "failed",
        "First(nil)": "raised",
        't.Run("a", func(t *testing.T) { First(nil) })': "raised",
        "First([]int{1})": "passed",
        "var xs []int; _ = xs[0]": "faulty",
        "Frist(nil)": "unloaded",
        "t.Skip()": "not_run",
    }
    start = 'package calc\n\nimport "testing"\n\n'
    tests = {f"{start}func TestNew(t *testing.T) {{ {body} }}\n": it for body, it in bodies.items()}
    tests[f"{start}func TestMain(m *testing.M) {{}}\n"] = "refused"
    return "go test ./...", files, "new_test.go", tests


def cargo():
    files = {
        "Cargo.toml": '[package]\nname = "calc"\nversion = "0.1.0"\n[lib]\ndoctest = false\n',
        "src/lib.rs": "pub fn first(xs: &[i32]) -> i32 { xs[0] }\n",
        ".gitignore": "target\n",
    }
    bodies = {
        'assert!(calc::first(&[1]) == 2, "no");': "failed",
        "calc::first(&[]);": "raised",
        "calc::first(&[1]);": "passed",
        "let xs: Vec<i32> = vec![]; let _ = xs[0];": "faulty",
        "calc::frist(&[]);": "unloaded",
    }
    tests = {f"#[test]\nfn new() {{ {body} }}\n": it for body, it in bodies.items()}
    return "cargo test", files, "tests/new.rs", tests


OTHER_RUNNERS = {
    "vitest": javascript("vitest"),
    "jest": javascript("jest"),
    "node": node(),
    "go": go(),
    "cargo": cargo(),
}


@LONG
@pytest.mark.parametrize("runner", OTHER_RUNNERS)
def test_other_runners(project, checker, runner):
    command, files, path, tests = OTHER_RUNNERS[runner]
    toolchains.use(project, "jest" if runner == "node" else runner)
    check = checker(command, files)
    results = {content: check(path, content) for content in tests}
    assert {content: result.outcome for content, result in results.items()} == tests
    assert not any(result.left_out for result in results.values())
