"""`roundtable init`"""

import json
import os
from pathlib import Path

import click

from roundtable.cli.common import environment, json_option, nearby, root_path_option, show, show_json
from roundtable.config.load import load_mcp
from roundtable.config.root import DEFAULT_DATABASE, IGNORED, IGNORED_BEFORE_INIT, Root
from roundtable.config.root_schema import Mcp
from roundtable.core.files import write_atomically
from roundtable.doctor.templates import STARTERS
from roundtable.gateway.manifest import generated_files
from roundtable.store.database import open_for_writing
from roundtable_supervisor.locks import try_lock

_STARTERS = ("config.yaml", "policy.yaml", "PROTOCOL.md", "tasks/README.md", "memory/README.md")


@click.command()
@root_path_option
@click.option("--force", is_flag=True, help="Overwrite the generated files. The database is kept.")
@json_option
def init(path: Path, force: bool, as_json: bool) -> None:
    """Write .roundtable/: a commented configuration, the policy, the protocol and the database."""
    env = environment()
    if not (path := path.expanduser()).exists():
        path.mkdir(parents=True)
    if force and path.is_dir():  # the configuration is about to be replaced, and may be broken
        root = Root(path.resolve(), path.resolve() / DEFAULT_DATABASE)
    else:
        root = Root.at(path, env)
    root.reader.verify()
    name = json.dumps(root.path.name, ensure_ascii=False).replace("${", "$ {")
    files = {root.own_folder / each: STARTERS.text(f"root/{each}", name=name) for each in _STARTERS}
    files |= generated_files(root, Mcp() if force else load_mcp(root, env))
    files[root.own_folder / ".gitignore"] = IGNORED
    written = {file: text for file, text in files.items() if force or _is_free(file)}
    write_atomically(written)
    root.create()
    if (lock := try_lock(root.folder.owner_lock, timeout_s=0.1)) is not None:  # else its owner has made it
        try:
            open_for_writing(root.database).close()
        finally:
            os.close(lock)
    kept = [file for file in files if file not in written]
    if as_json:
        show_json({"root": root.path, "database": root.database, "written": list(written), "kept": kept})
        return
    for file in files:
        show(f"{'wrote' if file in written else 'kept '} {nearby(file)}")
    show(f"Initialized {root.path}. Next: roundtable mcp config claude")


def _is_free(file: Path) -> bool:
    if not (file.exists() or file.is_symlink()):
        return True
    return file.name == ".gitignore" and file.read_bytes() == IGNORED_BEFORE_INIT.encode()
