"""The file that `doctor --bundle` writes, for a bug report.

Each part is built from a list of what may go in, so a new key, event or message stays out until it is listed.
Free text never goes in, because any of it may quote a prompt, code or a secret.
"""

import json
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pydantic import BaseModel

from roundtable.config.load import project_folder
from roundtable.config.policy import Policy
from roundtable.config.root import DEFAULT_DATABASE, Root
from roundtable.config.root_schema import RootConfig
from roundtable.config.schema import ProjectFile
from roundtable.core.errors import ConfigError
from roundtable.core.files import write_atomically
from roundtable.core.secrets import Redactor
from roundtable.doctor.bundle.crashes import recent_crashes
from roundtable.doctor.bundle.history import history
from roundtable.doctor.bundle.settings import settings_in
from roundtable.doctor.bundle.words import name_only
from roundtable.doctor.finding import Finding
from roundtable.doctor.versions import library_versions, versions
from roundtable.store.project_folder import ProjectFolder

_FORMAT_KEY = "roundtable_bundle"
_FIRST_BYTES = f'{{\n  "{_FORMAT_KEY}":'.encode()


@dataclass(frozen=True)
class Subject:
    """What a bundle describes: configuration files, each with its label and its schema, and a store."""

    files: Mapping[str, tuple[Path, type[BaseModel]]]
    folder: ProjectFolder | None  # None if a project file is too broken to name its folder

    @classmethod
    def of_project(cls, file: Path, env: Mapping[str, str]) -> Self:
        try:
            folder = ProjectFolder(project_folder(file, env))
        except ConfigError:
            folder = None
        return cls({"project file": (file, ProjectFile)}, folder)

    @classmethod
    def of_root(cls, path: Path, env: Mapping[str, str]) -> Self:
        """Describe a root. If its configuration cannot be read, its store is taken from the usual place."""
        try:
            root = Root.at(path, env)
        except ConfigError:
            if not (path := path.expanduser()).is_dir():
                raise
            root = Root(path, path / DEFAULT_DATABASE)
        return cls(
            {"config.yaml": (root.config_file, RootConfig), "policy.yaml": (root.policy_file, Policy)},
            root.folder,
        )


def require_replaceable(path: Path) -> None:
    """Raise `ConfigError` unless the path is free, or holds an empty file or an earlier bundle."""
    try:
        if not path.exists():
            return
        if not path.is_file():
            raise _cannot_write(path, "it is a folder" if path.is_dir() else "it is not a regular file")
        with path.open("r+b") as file:  # renaming would replace a read-only file too
            if file.read(len(_FIRST_BYTES)) not in (b"", _FIRST_BYTES):
                raise _cannot_write(path, "that file exists, and is not a bundle")
    except OSError as error:
        raise _cannot_write(path, error.strerror) from None


def write_bundle(path: Path, subject: Subject, findings: Sequence[Finding], redact: Redactor) -> None:
    """Write the bundle as JSON, whole or not at all."""
    folder = subject.folder
    bundle = {
        "versions": versions(),
        "libraries": library_versions(),
        "checks": [_check(finding) for finding in findings],
        "configuration": {label: settings_in(*file) for label, file in subject.files.items()},
        "store": history(folder.database) if folder else {"state": "unknown"},
        "crashes": recent_crashes(folder.crash_log) if folder else [],
    }
    text = json.dumps({_FORMAT_KEY: 1} | redact.everywhere(bundle), indent=2)
    require_replaceable(path)
    try:
        write_atomically({Path(os.path.realpath(path)): text + "\n"})
    except FileExistsError as error:
        raise _cannot_write(path, f"{error.filename} is not a folder") from None
    except OSError as error:
        raise _cannot_write(path, error.strerror) from None
    except RuntimeError:  # from `Path.resolve`
        raise _cannot_write(path, "it is a loop of symlinks") from None


def _check(finding: Finding) -> dict[str, Any]:
    version = re.search(r"\d+(\.\d+)+", finding.version or "")
    return {
        "name": name_only(finding.name),
        "status": finding.status,
        "installed": finding.installed,
        "version": version and version[0],
        "logged_in": finding.logged_in,
    }


def _cannot_write(path: Path, why: str | None) -> ConfigError:
    return ConfigError(f"cannot write the bundle to {path}: {why}", fix="give --bundle another file")
