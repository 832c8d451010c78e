"""All that `init` writes about a project, and that `do` assumes when no file says otherwise."""

import contextlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from roundtable.config.document import as_plain_text
from roundtable.config.schema import Tooling
from roundtable.core.errors import ConfigError
from roundtable.doctor.detection import files_on_disk, filled, pip
from roundtable.doctor.detection.files import CommitFiles, Files
from roundtable.doctor.detection.python import Environments, activated_python, runs_plain_python
from roundtable.doctor.detection.registries import Registries, find_registries
from roundtable.doctor.detection.tools import runs_scripts, tools_of
from roundtable.workspace.git import Git
from roundtable.workspace.source import locate


class Survey(NamedTuple):
    """How a project is set up and tested, and what that needs from a sandbox."""

    tooling: Tooling
    tools: list[str]  # the package managers and build tools that it uses
    registries: Registries
    extra_keys: dict[str, Any]  # the keys of `tooling` that a run would not detect by itself, as written
    needs_users_packages: bool  # its tests import Python packages that no set-up installs


def survey(given: Tooling, files: Files, env: Mapping[str, str], *, in_container: bool = False) -> Survey:
    """Return what a project's files say, with the user's own keys in `given` left as they are.

    Beyond a run's own detection, it uses the activated Python environment, or else installs with pip.
    """
    tooling = usual = given = given.plain
    if not given.test_command:
        usual = filled(given, files, env)
        if runs_plain_python(usual.test_command) and not (usual.python or in_container):
            given = given.model_copy(update={"python": activated_python(env)})
        environments: Environments = "none" if in_container else "checked"
        tooling = filled(given, files, env, environments)
    tools = tools_of(tooling)
    if runs_scripts(tooling):
        with contextlib.suppress(ConfigError):  # the user's own commands need no detection to succeed
            tools = list(dict.fromkeys(tools + tools_of(filled(Tooling(), files, env, "none"))))
    keys = tooling.model_dump(include={"setup_command", "test_command", "python"}, exclude_none=True)
    return Survey(
        tooling=tooling,
        tools=tools,
        registries=find_registries(tools, files, env),
        extra_keys={} if tooling == usual else {key: as_plain_text(text) for key, text in keys.items()},
        needs_users_packages=runs_plain_python(tooling.test_command)
        and not tooling.setup_command
        and bool(pip.dependencies(files, "")),
    )


def files_of(folder: Path, env: Mapping[str, str], *, committed: bool, commit: str | None = None) -> Files:
    """Return a project's files as they are in `commit` or HEAD or, unless `committed` is set, on disk."""
    if committed:
        return CommitFiles(locate(folder, env), Git(folder, env), commit or "HEAD")
    return files_on_disk(folder, env)
