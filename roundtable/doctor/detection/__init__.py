"""Works out from a repository's files how it is set up and tested.

`new`, `init` and `doctor` read a folder on disk, and a run reads a commit. The rules are the same.
"""

from collections.abc import Mapping
from pathlib import Path
from typing import TypeVar

from roundtable.config.schema import Tooling
from roundtable.core.errors import ConfigError
from roundtable.doctor.detection.build_tools import cargo_suites, go_suites, java_suites, make_folders
from roundtable.doctor.detection.files import CommitFiles, Files, FolderFiles
from roundtable.doctor.detection.node import node_suites
from roundtable.doctor.detection.python import Environments, python_suites
from roundtable.doctor.detection.suite import Command, Suite, run_all, run_in_turn
from roundtable.workspace.git import Git
from roundtable.workspace.source import Source, locate

NO_TESTS = "none found, so a change that adds none is reported as untested"

T = TypeVar("T", bound=Tooling)


def detected(tooling: T, git: Git, commit: str, source: Source, env: Mapping[str, str]) -> T:
    """Return `tooling` with what the user left out filled in from the files of `commit`.

    With the user's own `test_command`, nothing is added. Where no tests are found, the command is empty.
    """
    return tooling if tooling.test_command else filled(tooling, CommitFiles(source, git, commit), env)


def detected_on_disk(tooling: T, folder: Path | None, env: Mapping[str, str]) -> T:
    """Return the same as `detected`, from the files in a folder."""
    return tooling if tooling.test_command or not folder else filled(tooling, files_on_disk(folder, env), env)


def files_on_disk(folder: Path, env: Mapping[str, str]) -> Files:
    """Return the files of a checkout or of a plain folder."""
    try:
        source = locate(folder, env)
    except (ConfigError, FileNotFoundError):  # git is missing or cannot use it, which other checks report
        source = Source(checkout=folder)
    return FolderFiles(source, Git(folder, env))


def filled(tooling: T, files: Files, env: Mapping[str, str], environments: Environments = "assumed") -> T:
    """Return `tooling` with the test command that the files suggest, and its set-up unless it has one."""
    suites = _suites(files, tooling, env, environments)
    found: dict[str, str | None] = {"test_command": run_all([each.test for each in suites]) if suites else ""}
    if tooling.setup_command is None:
        found["setup_command"] = run_in_turn(suite.setup for suite in suites if suite.setup)
    if tooling.python is None:
        found["python"] = next((suite.python for suite in suites if suite.python), None)
    return tooling.model_copy(update=found)


def _suites(
    files: Files, tooling: Tooling, env: Mapping[str, str], environments: Environments
) -> list[Suite]:
    """Return every suite of the project. `make test` is used where no language's own runner is."""
    makefiles = make_folders(files)
    suites = [*node_suites(files, tooling.copy_files), *go_suites(files), *cargo_suites(files)]
    suites += java_suites(files)
    suites[:0] = python_suites(files, env, tooling, environments, is_only_language=not (suites or makefiles))
    for folder in makefiles:
        if not any(folder.startswith(suite.test.folder) for suite in suites):
            # The makefile stands for the suites in the folders below it, which still need their set-up.
            make = Command(folder, "make test")
            below = [suite for suite in suites if suite.test.folder.startswith(folder)]
            suites = [suite._replace(test=make) if suite in below else suite for suite in suites]
            suites.append(Suite(make))
    return suites
