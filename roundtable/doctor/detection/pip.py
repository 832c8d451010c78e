"""Finds what a Python project without uv or Poetry depends on, and the pip command that installs it."""

import importlib.metadata
import re
import shlex
from collections.abc import Iterable

from roundtable.doctor.detection.files import Files, table

VENV_PYTHON = ".venv/bin/python"

_TEST_REQUIREMENTS = r"[^/]*(dev|test)[^/]*requirements\.txt|requirements[-_./](dev|test)\w*\.txt"
_NAME = re.compile(r"\s*([A-Za-z0-9][\w.-]*+)[^;]*")  # a requirement with a marker may not apply here
_LIST_IN_SETUP_PY = r"install_requires\s*=\s*\[((?:[^\[\]]|\[[\w, -]*\])*)"  # an extra has brackets too
_ALWAYS_THERE = {"pip", "pytest", "setuptools", "wheel"}


def dependencies(files: Files, folder: str) -> set[str]:
    """Return the names of the packages that a project needs in order to run."""
    in_script = re.search(_LIST_IN_SETUP_PY, files.text(f"{folder}setup.py"))
    in_settings = re.search(r"^install_requires *=(.*(\n[ \t].*)*)", files.text(f"{folder}setup.cfg"), re.M)
    listed = [
        *_texts(table(files.manifest(f"{folder}pyproject.toml"), "project").get("dependencies")),
        *files.text(f"{folder}requirements.txt").splitlines(),
        *(text for _, text in re.findall(r"""(["'])(.*?)\1""", in_script[1] if in_script else "")),
        *(in_settings[1].splitlines() if in_settings else ()),
    ]
    return {found[1].lower() for found in map(_NAME.fullmatch, listed) if found} - _ALWAYS_THERE


def are_installed(names: Iterable[str]) -> bool:
    """Return whether Roundtable's own interpreter has all of these packages."""
    return all(any(importlib.metadata.distributions(name=name)) for name in names)


def install_command(files: Files, folder: str) -> str:
    """Return the command that makes a virtual environment with pytest and all that the tests import."""
    manifest = files.manifest(f"{folder}pyproject.toml")
    extra, in_extra = _with_pytest(table(manifest, "project", "optional-dependencies"))
    if "build-system" in manifest or files.has(f"{folder}setup.py"):
        words = ["-e", f".[{extra}]" if extra else "."]
    else:  # an application, which pip may be unable to build
        words = [*_texts(table(manifest, "project").get("dependencies")), *in_extra]
    words += _with_pytest(table(manifest, "dependency-groups"))[1]
    for_tests = [path for path in files.matching(_TEST_REQUIREMENTS, folder) if "pytest" in files.text(path)]
    for path in filter(files.has, [f"{folder}requirements.txt", *for_tests[:1]]):
        words += ["-r", path.removeprefix(folder)]
    return f"python3 -m venv .venv && {VENV_PYTHON} -m pip install -q {shlex.join([*words, 'pytest'])}"


def _with_pytest(groups: dict[str, object]) -> tuple[str, list[str]]:
    """Return the name and the requirements of the smallest group that lists pytest or a plugin of it."""
    listed = ((name, _texts(group)) for name, group in groups.items())
    holders = [(name, group) for name, group in listed if any(each.startswith("pytest") for each in group)]
    return min(holders, key=lambda holder: len(holder[1]), default=("", []))


def _texts(value: object) -> list[str]:
    return [each for each in value if isinstance(each, str)] if isinstance(value, list) else []
