"""Whether a root's config.yaml may be obeyed. One that came with a clone can name programs and servers.

A file that git does not track is the user's own. A tracked one needs their consent, which is remembered for
that root and those values.
"""

import contextlib
import hashlib
import json
import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import yaml

from roundtable.config.document import Document
from roundtable.config.root import DEFAULT_DATABASE, Root
from roundtable.core.errors import ConfigError
from roundtable.core.escape import escape_controls
from roundtable.core.secrets import Redactor, find_secrets
from roundtable.core.user_folders import user_folder
from roundtable.workspace.git import Git
from roundtable.workspace.source import locate

# These keys start no program, and send nothing anywhere. Every other key needs consent, a new one too.
_HARMLESS_KEYS = {
    "agents",
    "allow_broken_baseline",
    "allow_test_changes",
    "budget",
    "confirm_plan",
    "debate",
    "land",
    "mcp",  # only the commands that serve the table read it
    "pricing",
    "project_name",
    "setup_timeout_s",
    "share_setup",
    "test_gate",
    "test_report",
    "test_retries",
    "test_timeout_s",
    "turn_timeout_s",
    "version",
}


class Untrusted(ConfigError):
    """The configuration came with the repository, and the user has not agreed to what it names."""

    code = "untrusted"

    def __init__(self, root: Root, keys: dict[str, Any], env: Mapping[str, str]) -> None:
        self._record = _record_of(root, keys, env)
        text = yaml.safe_dump(keys, sort_keys=False, allow_unicode=True, default_flow_style=None, width=2**30)
        lines = Redactor(find_secrets(env.items(), ()))(text).splitlines()
        self.shown = (
            f"{root.config_file} came with the repository, and would have Roundtable use:\n"
            + "".join(f"  {escape_controls(line)}\n" for line in lines)
        )
        super().__init__(f"{self.shown}If you trust that, add --trust. You are asked again when it changes")

    def accept(self) -> None:
        """Remember the user's consent to exactly what was shown."""
        _remember(self._record)


def require_trust(root: Root, env: Mapping[str, str], *, trust: bool = False, run_id: str = "") -> None:
    """Raise `Untrusted` unless the root's config.yaml may be obeyed. `trust` is the user's consent.

    `run_id` names the run that is to go on, if any.
    Call this before starting any program that the file may name, even to ask for its version.
    """
    keys = _keys_to_trust(root)
    if came_with_store := root.database.exists() and is_tracked(root, root.database, env):
        keys["stored runs"] = f"{root.database}, with the commands that each run was started with"
    if not keys or (record := _record_of(root, keys, env)).exists():
        return
    if run_id and not trust and _record_of(root, keys, env, run_id).exists():
        return
    if trust:
        _remember(record)
    elif came_with_store or is_tracked(root, root.config_file, env):
        raise Untrusted(root, keys, env)
    else:
        trust_as_written_here(root, env)


def trust_as_written_here(root: Root, env: Mapping[str, str]) -> None:
    """Remember that the user wrote config.yaml as it is now, so that committing it raises no question."""
    with contextlib.suppress(OSError):  # then they are asked once
        if keys := _keys_to_trust(root):
            _remember(_record_of(root, keys, env))


def trust_for_one_run(root: Root, env: Mapping[str, str], run_id: str) -> None:
    """Remember that the user has started a run under config.yaml as it is now, so `continue` need not ask."""
    with contextlib.suppress(OSError):
        if (keys := _keys_to_trust(root)) and not _record_of(root, keys, env).exists():
            _remember(_record_of(root, keys, env, run_id))


def _keys_to_trust(root: Root) -> dict[str, Any]:
    """Return the keys that need consent, with their variables left as written."""
    written = Document(root.config_file, None, optional=True).data
    if written.get("storage") == {"sqlite_path": DEFAULT_DATABASE}:
        del written["storage"]
    return {key: value for key, value in written.items() if value and key not in _HARMLESS_KEYS}


def is_tracked(root: Root, file: Path, env: Mapping[str, str]) -> bool:
    """Return whether git tracks the file, or a symlink or submodule on the way to it."""
    source = locate(root.path, env)
    if not (source.repository and (top := source.checkout) and file.is_relative_to(top)):
        return False
    path = file.relative_to(top)
    on_the_way = {str(each).casefold() for each in (path, *path.parents)}  # a file system may ignore case
    tracked = Git(top, env).records("ls-files", "--", f":(icase,literal){path.parts[0]}")
    return any(each.casefold() in on_the_way for each in tracked)


def _record_of(root: Root, keys: dict[str, Any], env: Mapping[str, str], run_id: str = "") -> Path:
    """Return the empty file whose existence says that these keys are trusted at this root, or for one run."""
    digest = hashlib.sha256(os.fsencode(root.path) + b"\0" + json.dumps(keys, sort_keys=True).encode())
    digest.update(run_id.encode())
    return user_folder("state", env) / "trusted" / digest.hexdigest()


def _remember(record: Path) -> None:
    record.parent.mkdir(parents=True, exist_ok=True)
    record.touch()
