"""Creates a root's .roundtable/ folder, for `roundtable init`."""

import os
from collections.abc import Mapping
from pathlib import Path

from roundtable.config.load import load_root_config
from roundtable.config.root import DEFAULT_DATABASE, IGNORED, IGNORED_BEFORE_INIT, Root
from roundtable.config.root_schema import RootConfig
from roundtable.core.errors import ConfigError
from roundtable.core.files import write_atomically
from roundtable.doctor.detection import detected_on_disk
from roundtable.doctor.starter_config import starter_config
from roundtable.doctor.templates import STARTERS
from roundtable.repo.trust import trust_as_written_here
from roundtable.store.database import open_for_writing
from roundtable_supervisor.locks import try_lock

_STARTER_FILES = ("policy.yaml", "PROTOCOL.md", "tasks/README.md", "memory/README.md")


def root_to_initialize(path: Path, env: Mapping[str, str], *, force: bool) -> Root:
    """Return the root at `path`, making the folder if it is missing. An unusable database is an error."""
    if not (path := path.expanduser()).exists():
        path.mkdir(parents=True)
    if force and path.is_dir():  # the configuration is about to be replaced, and may be broken
        root = Root(path.resolve(), path.resolve() / DEFAULT_DATABASE)
    else:
        root = Root.at(path, env)
    root.reader.verify()
    return root


def initialize(
    root: Root, mcp_files: Mapping[Path, str], env: Mapping[str, str], *, force: bool
) -> dict[Path, bool]:
    """Write the starter files and `mcp_files`, and create the database.

    Return whether each file was written. A file that exists is kept, unless `force` is set.
    """
    files = {root.config_file: starter_config(root, env) if force or _may_write(root.config_file) else ""}
    files |= {root.own_folder / each: STARTERS.text(f"root/{each}") for each in _STARTER_FILES}
    files |= {**mcp_files, root.own_folder / ".gitignore": IGNORED}
    written = {file: text for file, text in files.items() if force or _may_write(file)}
    write_atomically(written)
    root.create()
    if root.config_file in written:
        trust_as_written_here(root, env)
    # If another process holds the lock, it owns the database and has already created it.
    if (lock := try_lock(root.folder.owner_lock, timeout_s=0.1)) is not None:
        try:
            open_for_writing(root.database).close()
        finally:
            os.close(lock)
    return {file: file in written for file in files}


def settings_of(root: Root, env: Mapping[str, str]) -> RootConfig:
    """Return the root's configuration, with its set-up and tests detected if it leaves them out."""
    try:
        config = load_root_config(root, env)[0]
    except ConfigError:
        # `init` keeps a configuration that it cannot use. The commands that need it say why.
        config = RootConfig()
    return detected_on_disk(config, root.path, env)


def _may_write(file: Path) -> bool:
    """Return whether the file is missing, or is the .gitignore that `Root.create` wrote."""
    if not (file.exists() or file.is_symlink()):
        return True
    return file.name == ".gitignore" and file.read_bytes() == IGNORED_BEFORE_INIT.encode()
