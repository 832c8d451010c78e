"""The crash report for an unexpected exception in a command's own process."""

import contextlib
import os
import tempfile
import time
import traceback
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roundtable.cli.options import environment
from roundtable.cli.output import say
from roundtable.config.document import Document
from roundtable.config.load import load_project, secrets_at, secrets_of
from roundtable.config.root import Root
from roundtable.core.secrets import Redactor, find_secrets
from roundtable.doctor.bundle import Subject


def report_crash(error: BaseException, params: Mapping[str, Any]) -> str:
    """Save the exception's traceback, and return the message for the user. `params` are the command's."""
    log, redact = _log_and_redactor(params)
    trace = "".join(traceback.format_exception(error))
    crash = f"command (pid {os.getpid()}) raised {type(error).__name__}: {error}"
    entry = redact(f"{time.strftime('%Y-%m-%d %H:%M:%S')} {crash}\n{trace}")
    if saved := _save(entry, log):
        where = f"in {saved}"
    else:
        say(entry)
        where = "above"
    return (
        f"this command met a bug in Roundtable ({type(error).__name__}); its traceback is {where}. "
        "To report it, run `roundtable doctor --bundle bug.json`"
    )


def _log_and_redactor(params: Mapping[str, Any]) -> tuple[Path | None, Redactor]:
    """Return the crash log of the command's store, if it has a store, and a redactor of its secrets."""
    env, log = environment(), None
    secrets = find_secrets(env.items(), ())
    with contextlib.suppress(Exception):  # the bug may be in reading the configuration
        file, root = params.get("file"), params.get("root") or params.get("path") or Path()
        path = root.path if isinstance(root, Root) else root
        folder = (Subject.of_project(file, env) if file else Subject.of_root(path, env)).folder
        log = folder.crash_log if folder and folder.database.exists() else None
        if file:
            secrets |= secrets_of(load_project(Document(file, env), env), env)
        secrets |= secrets_at(Root.at(path, env), env)
    return log, Redactor(secrets)


def _save(entry: str, log: Path | None) -> Path | None:
    """Add the entry to the log or else to a new temporary file. Return the file, or None if both fail."""
    data = entry.encode(errors="replace")
    with contextlib.suppress(OSError):
        if log:
            with log.open("ab") as file:
                file.write(data)
            return log
    with contextlib.suppress(OSError):
        with tempfile.NamedTemporaryFile(prefix="roundtable-crash-", suffix=".log", delete=False) as spare:
            spare.write(data)
        return Path(spare.name)
    return None
