"""Finds the tests of Python projects, and the environment to run them in."""

import os
import re
import shlex
import shutil
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Literal

from roundtable.config.schema import Tooling
from roundtable.doctor.detection import pip
from roundtable.doctor.detection.files import Files, outermost, table
from roundtable.doctor.detection.suite import Command, Suite

_SETTINGS = ("pyproject.toml", "setup.cfg", "tox.ini", "pytest.ini", ".pytest.ini", "pytest.toml")
_MANIFEST = r"pyproject\.toml|setup\.(py|cfg)|(tox|pytest)\.ini|requirements[^/]*\.txt|Pipfile|manage\.py"
_PYTEST_FILE = r"test_[^/]*\.py|[^/]*_test\.py"
_DJANGO_FILE = r"test[^/]*\.py"
_DEFINES_TESTS = r"^[ \t]*(async )?def test|^class (Test|.*TestCase)"
_ACTIVATED = ("VIRTUAL_ENV", "CONDA_PREFIX")

# What to expect of this machine's Python environments: that they have a project's dependencies, that this
# must be checked, or that none can be used, as in a container. pip installs what would be missing.
Environments = Literal["assumed", "checked", "none"]


def python_suites(
    files: Files,
    env: Mapping[str, str],
    tooling: Tooling,
    environments: Environments,
    *,
    is_only_language: bool,
) -> Iterator[Suite]:
    """Yield a suite for each Python project with tests. `tooling` has what the user has chosen."""
    python, own_setup = tooling.python, tooling.setup_command
    sets_up_otherwise = bool(own_setup and not re.search(r"\b(uv|poetry)\b", own_setup))
    for folder in _projects(files):
        if not (test := _test(files, folder, is_only_language)):
            continue
        venv = python or _environment_in_checkout(files, folder)
        manager = (
            None if python else _manager(files, folder, env, has_alternative=bool(venv) or sets_up_otherwise)
        )
        if manager:
            run, setup = manager
            if run.startswith("uv") and "pytest" in test.text and not _declares_pytest(files, folder):
                run += " --with pytest"
            yield Suite(Command(test.folder, f"{run} {test.text.removeprefix('python -m ')}"), setup)
        elif not (python or own_setup) and _lacks_packages(files, folder, venv, environments):
            in_venv = "../" * test.folder.removeprefix(folder).count("/") + pip.VENV_PYTHON
            install = Command(folder, pip.install_command(files, folder))
            yield Suite(test._replace(text=in_venv + test.text.removeprefix("python")), install)
        else:
            yield Suite(test, python=venv)


def runs_plain_python(test_command: str) -> bool:
    """Return whether a detected command runs `python` itself, and not through uv or Poetry."""
    return bool(re.search(r"(^|\(|&& )python ", test_command))


def activated_python(env: Mapping[str, str]) -> str | None:
    """Return the interpreter of the environment that is activated in the user's shell, if it has pytest."""
    activated = (Path(env[name]) for name in _ACTIVATED if env.get(name))
    # Roundtable's own always has pytest, so that is no sign that it was made for the project.
    others = (each for each in activated if each.resolve() != Path(sys.prefix).resolve())
    return next(filter(None, map(_python_in, others)), None)


def _lacks_packages(files: Files, folder: str, venv: str | None, environments: Environments) -> bool:
    if environments == "assumed" or not (names := pip.dependencies(files, folder)):
        return False
    return environments == "none" or not (venv or pip.are_installed(names))


def _projects(files: Files) -> list[str]:
    """Return the subfolders that are projects of their own if they hold all the tests, or else the top."""
    folders = [each for each in files.projects(_MANIFEST) if not files.has(f"{each}__init__.py")]
    if "" in folders and (files.has("manage.py") or _is_project(files)):
        return [""]
    folders = outermost([folder for folder in folders if folder])
    elsewhere = [path for path in files.matching(_PYTEST_FILE) if not path.startswith(tuple(folders))]
    return [""] if not folders or files.any_contains(elsewhere, _DEFINES_TESTS) else folders


def _is_project(files: Files) -> bool:
    """Return whether the files at the top describe a project or its tests, and not only a linter."""
    sections = r"^\[(project|metadata|options|pytest|tool[.:](pytest|poetry|uv))\b"
    manifests = ("setup.py", "pytest.ini", "requirements.txt", "uv.lock", "poetry.lock")
    return any(map(files.has, manifests)) or files.any_contains(list(_SETTINGS), sections)


def _test(files: Files, folder: str, is_only_language: bool) -> Command | None:
    """Return the command that runs a project's tests with a plain interpreter, or None if it has none."""
    tests, settings = files.matching(_PYTEST_FILE, folder), [folder + name for name in _SETTINGS]
    declared = settings + files.matching(r"(requirements/)?[^/]*requirements[^/]*|requirements/[^/]*", folder)
    sites = [site for site in files.projects(r"manage\.py") if site.startswith(folder)]
    if sites and (not tests or files.any_contains([f"{sites[0]}manage.py", *declared], "(?i)django")):
        if not (tests := tests or files.matching(_DJANGO_FILE, folder)):
            return None
        if not files.any_contains(declared, r"pytest[-_]django|DJANGO_SETTINGS_MODULE *=|--ds\b"):
            return Command(sites[0], "python manage.py test")
    # Beside another language, a script that is only named like a test would make pytest fail with no tests.
    has_tests = bool(tests) if is_only_language else files.any_contains(tests, _DEFINES_TESTS)
    if has_tests or files.any_contains(settings, r"^python_files\b|--doctest-|^testpaths\b.*\.py\b"):
        return Command(folder, "python -m pytest -q")
    if not is_only_language:
        return None
    for name in ("tests.py", "test.py"):  # pytest does not look for these
        if files.any_contains([folder + name], _DEFINES_TESTS):
            return Command(folder, f"python -m pytest -q {name}")
    # With no other tests, a folder named `demo` or `sample` is taken to be the project itself.
    anywhere = files.matching(_PYTEST_FILE, folder, with_examples=True)
    return Command(folder, "python -m pytest -q") if files.any_contains(anywhere, _DEFINES_TESTS) else None


def _manager(
    files: Files, folder: str, env: Mapping[str, str], *, has_alternative: bool
) -> tuple[str, Command] | None:
    """Return the words that run a program under the project's uv or Poetry, and the set-up command.

    An installed manager is preferred to an existing environment, because it can add a new dependency.
    """
    project = files.manifest(f"{folder}pyproject.toml")
    for name, commands in (("uv", _uv), ("poetry", _poetry)):
        places = files.upwards(folder) if name == "uv" and project else [folder]  # a member shares the lock
        is_locked = any(files.has(f"{place}{name}.lock") for place in places)
        is_installed = shutil.which(name, path=env.get("PATH", os.defpath))
        is_used = is_locked or name in table(project, "tool")
        if (is_used and is_installed) or (is_locked and not has_alternative):
            run, setup = commands(project, env)
            return run, Command(folder, setup)
    return None


def _uv(project: Mapping[str, object], env: Mapping[str, str]) -> tuple[str, str]:
    options = " --all-packages" if table(project, "tool", "uv", "workspace") else ""
    group = _holder_of_pytest(table(project, "dependency-groups"))
    if group and group != "dev":
        options += f" --group {group}"
    elif not group and (extra := _holder_of_pytest(table(project, "project", "optional-dependencies"))):
        options += f" --extra {extra}"
    return f"uv run{options}", f"uv sync{options}"


def _poetry(project: Mapping[str, object], env: Mapping[str, str]) -> tuple[str, str]:
    # Poetry would install into the environment that the user has activated.
    unset = "".join(f"-u {name} " for name in _ACTIVATED if env.get(name))
    poetry, options = f"env {unset}poetry" if unset else "poetry", ""
    groups = table(project, "tool", "poetry", "group")
    optional = {name: group for name, group in groups.items() if table(group).get("optional")}
    if group := _holder_of_pytest(optional):
        options = f" --with {group}"
    elif extra := _holder_of_pytest(table(project, "project", "optional-dependencies")):
        options = f" --extras {extra}"
    install = f"{poetry} install{options}"
    # Poetry's usual place for an environment is the home folder, which does not outlast a sandbox.
    in_project = "export POETRY_VIRTUALENVS_IN_PROJECT=true"
    # The second attempt is for a lock file that is out of date, or a project that is not a package.
    return f"{poetry} run", f"{in_project}; {install} || ({poetry} lock && {install} --no-root)"


def _declares_pytest(files: Files, folder: str) -> bool:
    manifests = [above + name for above in files.upwards(folder) for name in ("pyproject.toml", "uv.lock")]
    return files.any_contains(manifests, r"[\"']pytest\b")


def _holder_of_pytest(groups: Mapping[str, object]) -> str | None:
    """Return the name of a group of dependencies that lists pytest or a plugin of it, quoted for a shell."""
    holders = [name for name, listed in groups.items() if re.search(r"'pytest\b", str(listed))]
    return "dev" if "dev" in holders else next(map(shlex.quote, holders), None)


def _environment_in_checkout(files: Files, folder: str) -> str | None:
    """Return the interpreter of a virtual environment in the user's checkout that can run the tests."""
    if not (checkout := files.source.folder):
        return None
    places = (checkout / above / name for above in files.upwards(folder) for name in (".venv", "venv"))
    return next(filter(None, map(_python_in, places)), None)


def _python_in(environment: Path) -> str | None:
    python = os.path.normpath(environment / "bin/python")
    has_runner = any(os.access(environment / "bin" / name, os.F_OK) for name in ("pytest", "django-admin"))
    return python if has_runner and os.access(python, os.X_OK) else None
