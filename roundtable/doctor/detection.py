"""Works out from a repository's files how its tests are run."""

import json
import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Runner:
    """The commands that set up and test a repository, and the Python that they use."""

    test_command: str
    setup_command: str | None = None
    python: str | None = None


_NODE_MANAGERS = {
    "pnpm-lock.yaml": Runner("pnpm test", "pnpm install --frozen-lockfile"),
    "yarn.lock": Runner("yarn test", "yarn install"),
    "bun.lock": Runner("bun run test", "bun install"),
    "package-lock.json": Runner("npm test", "npm ci"),
    "package.json": Runner("npm test", "npm install"),
}
_PYTHON_MANAGERS = {
    "uv.lock": Runner("uv run pytest -q", "uv sync"),
    "poetry.lock": Runner("poetry run pytest -q", "poetry install"),
}
_BUILD_TOOLS = {
    "go.mod": Runner("go test ./..."),
    "Cargo.toml": Runner("cargo test"),
    "gradlew": Runner("./gradlew test"),
    "pom.xml": Runner("mvn -q test"),
}
_PYTHON_PROJECT = ("pyproject.toml", "setup.py", "pytest.ini", "tox.ini")
_PYTHON_TESTS = ("test_*.py", "test*/**/test_*.py", "test*/**/*_test.py")


def detect_runner(folder: Path, env: Mapping[str, str]) -> Runner | None:
    """Return how the tests in `folder` are run, or None if no known test runner is found."""
    if any((folder / name).exists() for name in _PYTHON_PROJECT):
        return _python(folder, env)
    if _has_test_script(folder / "package.json"):
        return _first_present(folder, _NODE_MANAGERS)
    if runner := _first_present(folder, _BUILD_TOOLS):
        return runner
    if any(any(folder.glob(pattern)) for pattern in _PYTHON_TESTS):
        return _python(folder, env)
    makes_tests = re.search(r"^test\s*:", _text(folder / "Makefile"), re.MULTILINE)
    return Runner("make test") if makes_tests else None


def _python(folder: Path, env: Mapping[str, str]) -> Runner:
    """Return the runner for a Python project.

    An existing virtual environment is preferred: it is quicker, and tests still import the workspace's code.
    """
    for place in filter(None, (".venv", "venv", env.get("VIRTUAL_ENV"), env.get("CONDA_PREFIX"))):
        if (python := folder / place / "bin/python").exists() and python.with_name("pytest").exists():
            return Runner("python -m pytest -q", python=str(python))
    return _first_present(folder, _PYTHON_MANAGERS) or Runner("python -m pytest -q")


def _has_test_script(manifest: Path) -> bool:
    try:
        return "no test specified" not in json.loads(_text(manifest))["scripts"]["test"]
    except (ValueError, LookupError, TypeError):
        return False


def _first_present(folder: Path, runners: Mapping[str, Runner]) -> Runner | None:
    return next((runner for name, runner in runners.items() if (folder / name).exists()), None)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8-sig", errors="replace") if path.is_file() else ""
