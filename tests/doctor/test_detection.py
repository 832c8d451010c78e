"""Which commands are found for which files. A commit and a folder must give the same answer."""

import json
import os
import shutil
import subprocess
import sys

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from roundtable.checks.several_suites import each_suite
from roundtable.checks.shell import with_interpreter
from roundtable.config.schema import Tooling
from roundtable.core.errors import ConfigError
from roundtable.doctor.detection import detected, detected_on_disk
from roundtable.doctor.detection.suite import Command, run_all
from roundtable.workspace.git import Git
from roundtable.workspace.source import locate

PYTEST = "python -m pytest -q"
TEST = "def test_it():\n    pass\n"
NPM_INSTALL = "npm install --no-package-lock"
PNPM_INSTALL = "pnpm install --no-frozen-lockfile"
PLACEHOLDER = 'echo "Error: no test specified" && exit 1'
PROJECT = '[project]\nname = "p"\n'
LINTER = "[tool.ruff]\nline-length = 100\n"
DJANGO = {"manage.py": "import django\n", "shop/tests.py": "class T(TestCase): ...\n"}


def package(test=None, *dependencies, **keys):
    scripts = {"test": test} if test else {}
    return json.dumps({"scripts": scripts, "devDependencies": dict.fromkeys(dependencies, "*"), **keys})


VITEST = package("vitest", "vitest")

# name: (files, the command of each suite, the set-up command)
CASES = {
    "nothing": ({"README.md": ""}, [], None),
    "plain python": ({"calc.py": "", "test_calc.py": TEST}, [PYTEST], None),
    "python package": ({"pyproject.toml": PROJECT, "tests/unit/a_test.py": TEST}, [PYTEST], None),
    "python without tests": ({"pyproject.toml": PROJECT, "calc.py": ""}, [], None),
    "python with other file names": ({"pytest.ini": "[pytest]\npython_files = check_*.py\n"}, [PYTEST], None),
    "python with tests.py": ({"tests.py": TEST}, [f"{PYTEST} tests.py"], None),
    "python in a folder named demo": ({"demo/test_a.py": TEST}, [PYTEST], None),
    "python in a subfolder": ({"api/setup.py": "", "api/test_a.py": TEST}, [f"cd api && {PYTEST}"], None),
    "invalid toml": ({"pyproject.toml": "[project", "test_a.py": TEST}, [PYTEST], None),
    "uv": (
        {"pyproject.toml": '[dependency-groups]\ndev = ["pytest"]', "uv.lock": "", "test_a.py": TEST},
        ["uv run pytest -q"],
        "uv sync",
    ),
    "uv with pytest in an extra": (
        {
            "pyproject.toml": '[project.optional-dependencies]\nt = ["pytest>8"]',
            "uv.lock": "",
            "test_a.py": "",
        },
        ["uv run --extra t pytest -q"],
        "uv sync --extra t",
    ),
    "uv without pytest": (
        {"pyproject.toml": PROJECT, "uv.lock": "", "test_a.py": TEST},
        ["uv run --with pytest pytest -q"],
        "uv sync",
    ),
    "poetry": (
        {"pyproject.toml": "[tool.poetry]\n", "poetry.lock": "", "tests/test_a.py": TEST},
        ["poetry run pytest -q"],
        "export POETRY_VIRTUALENVS_IN_PROJECT=true; "
        "poetry install || (poetry lock && poetry install --no-root)",
    ),
    "django": (DJANGO, ["python manage.py test"], None),
    "django with pytest": (DJANGO | {"requirements.txt": "pytest-django\n"}, [PYTEST], None),
    "django with uv": (DJANGO | {"uv.lock": ""}, ["uv run python manage.py test"], "uv sync"),
    "npm": ({"package.json": VITEST, "package-lock.json": ""}, ["npm test"], "npm ci || npm install"),
    "npm without a lock": ({"package.json": VITEST}, ["npm test"], NPM_INSTALL),
    "npm with nothing to install": ({"package.json": package("node --test")}, ["npm test"], None),
    "npm's placeholder": ({"package.json": package(PLACEHOLDER)}, [], None),
    "npm's placeholder beside tests": (
        {"package.json": package(PLACEHOLDER, "jest"), "src/a.test.ts": ""},
        ["npx jest"],
        NPM_INSTALL,
    ),
    "a script that only lints": ({"package.json": package("eslint .", "eslint")}, [], None),
    "invalid json with a script": ({"package.json": '{"scripts": {"test": "jest",}}'}, ["npm test"], None),
    "invalid json without one": ({"package.json": "{broken", "go.mod": ""}, ["go test ./..."], None),
    "json of another shape": ({"package.json": '{"scripts": [], "workspaces": 3}'}, [], None),
    "pnpm": ({"package.json": VITEST, "pnpm-lock.yaml": ""}, ["pnpm test"], PNPM_INSTALL),
    "pnpm workspace": (
        {"package.json": "{}", "pnpm-workspace.yaml": "packages:\n  - 'apps/*'\n"}
        | {"apps/a/package.json": VITEST, "apps/b/package.json": VITEST},
        ["pnpm -r --no-bail test"],
        PNPM_INSTALL,
    ),
    "yarn": ({"package.json": VITEST, "yarn.lock": ""}, ["yarn test"], "yarn install"),
    "yarn by name": (
        {"package.json": package("jest", packageManager="yarn@4.1.0"), "package-lock.json": ""},
        ["yarn test"],
        "yarn install --no-immutable",
    ),
    "bun": ({"package.json": VITEST, "bun.lock": ""}, ["bun run test"], "bun install"),
    "bun's own runner": ({"package.json": "{}", "bun.lockb": "", "a.test.ts": ""}, ["bun test"], None),
    "go": ({"go.mod": ""}, ["go test ./..."], None),
    "go beside a linter's pyproject": ({"go.mod": "", "pyproject.toml": LINTER}, ["go test ./..."], None),
    "go beside a script": ({"go.mod": "", "scripts/test_load.py": "print(1)\n"}, ["go test ./..."], None),
    "go modules": (
        dict.fromkeys(["go.mod", "a.go", "x/go.mod", "x/x_test.go", "tools/go.mod", "tools/t.go"], ""),
        ["go test ./...", "cd x && go test ./..."],
        None,
    ),
    "go workspace": (
        {"go.work": "use (\n\t./a\n)\n"}
        | dict.fromkeys(["a/go.mod", "a/a_test.go", "b/go.mod", "b/b_test.go"], ""),
        ["cd a && go test ./..."],
        None,
    ),
    "cargo": ({"Cargo.toml": "[package]\n"}, ["cargo test"], None),
    "cargo workspace": (
        {"Cargo.toml": "[workspace]\n", "a/Cargo.toml": ""},
        ["cargo test --workspace"],
        None,
    ),
    "maven": ({"pom.xml": "", "core/pom.xml": ""}, ["mvn -q test"], None),
    "maven in a subfolder": (
        {"server/pom.xml": "", "server/src/test/java/com/example/demo/AppTest.java": ""},
        ["cd server && mvn -q test"],
        None,
    ),
    "gradle": ({"build.gradle.kts": ""}, ["gradle test"], None),
    "a wrapper that is not executable": ({"build.gradle": "", "gradlew": ""}, ["sh gradlew test"], None),
    "make": ({"Makefile": "all:\ntest: all\n", "pyproject.toml": LINTER}, ["make test"], None),
    "a make variable": ({"Makefile": "test := 1\npretest:\n"}, [], None),
    "make beside a runner": ({"Makefile": "test:\n", "go.mod": ""}, ["go test ./..."], None),
    "make over subfolders": (
        {"Makefile": "test:\n", "web/package.json": VITEST},
        ["make test"],
        f"cd web && {NPM_INSTALL}",
    ),
    "several languages": (
        {"pyproject.toml": PROJECT, "tests/test_a.py": TEST, "my web/package.json": VITEST}
        | {"svc/go.mod": "", "svc/a_test.go": ""},
        [PYTEST, "cd 'my web' && npm test", "cd svc && go test ./..."],
        f"cd 'my web' && {NPM_INSTALL}",
    ),
    "examples, fixtures and dependencies": (
        {"go.mod": "", "vendor/x/test_a.py": TEST}
        | {
            f"{folder}/package.json": VITEST for folder in ("examples/a", "tests/a", "node_modules/a", "docs")
        },
        ["go test ./..."],
        None,
    ),
}


@pytest.fixture
def env(tmp_path):
    """An environment with git, and with no package manager."""
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/git").symlink_to(shutil.which("git"))
    return {"PATH": str(tmp_path / "bin"), "HOME": str(tmp_path), "GIT_CONFIG_NOSYSTEM": "1"}


@pytest.fixture
def repo(tmp_path):
    return tmp_path / "repo"


def write(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(text.encode())


def from_a_commit(repo, env, subfolder="", **keys):
    git = Git(repo, env)
    git.run("init", "-q")
    git.run("add", "--all")
    git.run("-c", "user.name=Test", "-c", "user.email=test@example.com", "commit", "-qm", "work")
    return detected(Tooling(**keys), git, "HEAD", locate(repo / subfolder, env), env)


def commands(tooling):
    return each_suite(tooling.test_command) if tooling.test_command else [], tooling.setup_command


@pytest.mark.parametrize("name", CASES)
def test_the_commands_are_told_from_the_files(repo, env, name):
    files, *expected = CASES[name]
    write(repo, files)
    in_a_plain_folder = detected_on_disk(Tooling(), repo, env)
    assert commands(in_a_plain_folder) == tuple(expected)
    assert from_a_commit(repo, env) == in_a_plain_folder

    write(repo, {path: "\ufeff" + text.replace("\n", "\r\n") for path, text in files.items()})
    assert detected_on_disk(Tooling(), repo, env) == in_a_plain_folder


def test_a_plain_python_repository_gets_exactly_pytest(repo, env):
    write(repo, CASES["plain python"][0])
    assert from_a_commit(repo, env) == Tooling(test_command=PYTEST)


def test_what_the_user_has_set_is_kept(repo, env):
    write(repo, {"package.json": VITEST})
    assert from_a_commit(repo, env, test_command="npm test") == Tooling(test_command="npm test")
    assert commands(detected_on_disk(Tooling(setup_command="./prepare"), repo, env))[1] == "./prepare"
    assert commands(detected_on_disk(Tooling(copy_files=["node_modules"]), repo, env)) == (["npm test"], None)


def test_a_run_reads_its_commit_and_not_the_checkout(repo, env):
    write(repo, {"go.mod": ""})
    from_a_commit(repo, env)
    write(repo, {"Cargo.toml": ""})
    assert detected(Tooling(), Git(repo, env), "HEAD", locate(repo, env), env).test_command == "go test ./..."


def test_a_member_of_a_workspace_is_installed_from_the_top(repo, env):
    write(repo, CASES["pnpm workspace"][0] | {"go.mod": ""})
    found = from_a_commit(repo, env, "apps/a")
    assert commands(found) == (["pnpm test"], f"cd ../.. && {PNPM_INSTALL}")
    assert detected_on_disk(Tooling(), repo / "apps/a", env) == found


def test_a_virtual_environment_is_used_unless_its_manager_is_installed(repo, env, tmp_path):
    write(repo, CASES["uv"][0] | {".venv/bin/pytest": ""})
    (python := repo / ".venv/bin/python").symlink_to(sys.executable)
    assert detected_on_disk(Tooling(), repo, env) == Tooling(test_command=PYTEST, python=str(python))
    (tmp_path / "bin/uv").symlink_to(sys.executable)
    assert commands(detected_on_disk(Tooling(), repo, env)) == (["uv run pytest -q"], "uv sync")


def test_a_folder_name_that_is_not_text_is_reported(repo, env):
    write(repo / os.fsdecode(b"caf\xe9"), {"package.json": VITEST})
    with pytest.raises(ConfigError, match="not UTF-8; rename it, or set test_command"):
        from_a_commit(repo, env)


PIECES = [*" '\"$`;&|()*\\\n-~#=é", "${HOME}", "; (python ", ") || failed=1; ", " && "]


@settings(max_examples=30)
@given(st.lists(st.sampled_from(PIECES), min_size=1, max_size=5).map("".join), st.sets(st.integers(0, 1)))
@example("-", set())
def test_every_suite_runs_in_its_folder_and_any_failure_fails(tmp_path_factory, name, failing):
    top = tmp_path_factory.mktemp("suites")
    write(top, {f"{name}/suite": f"echo inner; exit {int(0 in failing)}"})
    write(top, {"suite": f"echo outer; exit {int(1 in failing)}"})
    suites = [Command(f"{name}/", "python suite"), Command("", "python suite")]
    assert each_suite(run_all(suites)) == list(map(str, suites))

    command = with_interpreter(run_all(suites), "/bin/sh")
    done = subprocess.run(["/bin/sh", "-c", command], cwd=top, env={}, capture_output=True, check=False)
    assert (done.stdout, done.returncode) == (b"inner\nouter\n", int(bool(failing)))
