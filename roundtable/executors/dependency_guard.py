"""Keeping one patch's tests from altering the installed packages with which later patches are tested."""

import contextlib
import json
import os
import re
import zlib
from operator import attrgetter
from pathlib import Path

from roundtable.core.files import write_atomically
from roundtable.workspace.ignored import WRITTEN_BY_TESTS
from roundtable.workspace.workspace import Workspace
from roundtable_supervisor.log import log

_VENDOR = re.compile(r"(.*?/)??vendor/")  # of Composer, Bundler and Go


class DependencyGuard:
    """Watches the `node_modules`, `vendor` folders and virtual environments that set-up has made."""

    def __init__(self, workspace: Workspace, shared_folder: Path) -> None:
        self._workspace, self._note = workspace, workspace.run_folder / "dependencies.json"
        self._turned_off = shared_folder / "tests-alter-dependencies"  # the workspace outlasts the run

    def check(self) -> None:
        """Have the workspace set up again if its packages have changed since `record`."""
        if self._are_altered():
            log("a test run has altered the installed packages, so they are set up again")
            self._workspace.mark_ready(False)

    def record(self) -> None:
        """Note the state of the packages, once after each set-up."""
        if not self._turned_off.exists() and self._recorded() is None:
            write_atomically({self._note: json.dumps([self._set_up_id, self._checksum()])})

    def after_baseline(self) -> None:
        """Stop watching if the tests alter the packages with no patch too. Every run would need a set-up."""
        if self._are_altered():
            log("the project's own tests alter the installed packages, so those are not watched")
            self._turned_off.touch()

    def _are_altered(self) -> bool:
        recorded = None if self._turned_off.exists() else self._recorded()
        return recorded is not None and recorded != self._checksum()

    def _recorded(self) -> int | None:
        """Return the checksum that was recorded for the present set-up, if any."""
        with contextlib.suppress(OSError, ValueError):
            set_up_id, checksum = json.loads(self._note.read_bytes())
            return int(checksum) if set_up_id == self._set_up_id else None
        return None

    @property
    def _set_up_id(self) -> int:
        listed = self._workspace.set_up_files
        return listed.stat().st_mtime_ns if listed.exists() else 0  # an earlier release may have made none

    def _checksum(self) -> int:
        """Return a number that changes with any installed file. It uses ctime, which no job can set."""
        checksum, pending = 0, self._folders()
        while pending:
            with contextlib.suppress(OSError):  # a folder that is gone adds nothing, and that shows
                for entry in sorted(os.scandir(pending.pop()), key=attrgetter("name")):
                    if not entry.is_dir(follow_symlinks=False):
                        changed_at = entry.stat(follow_symlinks=False).st_ctime_ns
                        checksum = zlib.crc32(os.fsencode(f"{entry.path} {changed_at}"), checksum)
                    elif not entry.name.startswith(WRITTEN_BY_TESTS):
                        pending.append(entry.path)
        return checksum

    def _folders(self) -> list[str]:
        listed = self._workspace.set_up_files
        paths = json.loads(listed.read_bytes()) if listed.exists() else []
        folders = {path for path in paths if path.endswith("/")}
        folders |= {found[0] for path in paths if (found := _VENDOR.match(path))}
        return [str(self._workspace.path / folder) for folder in sorted(folders)]
