"""The folder in which a run keeps what its workspaces share: finished set-ups, and package caches.

No job can reach it, and what it holds is only ever copied. Each thing is made in a scratch folder and then
renamed into place, so a crash leaves it whole or absent.
"""

import contextlib
import os
import tempfile
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from roundtable.core.folders import make_writable, remove_tree, try_to_remove_tree
from roundtable.workspace.relocation import copy_contents
from roundtable.workspace.sanitize import crosses_symlink
from roundtable_supervisor.locks import is_locked, locked, locked_when_free, share_lock
from roundtable_supervisor.log import log

MAX_SET_UPS = 2  # the newest are kept


@dataclass(frozen=True)
class SharedFolder:
    """One run's shared folder. `check` is called often during a wait or a copy, and ends it by raising."""

    path: Path
    check: Callable[[], None]

    def set_up(self, key: str) -> Path:
        """Return the folder of the set-up with these inputs, which may not exist. Use it inside `reading`."""
        return self._made("set-ups") / key

    @contextlib.contextmanager
    def turn(self, key: str) -> Iterator[None]:
        """Wait until nobody is making the set-up with these inputs, and keep others waiting in the block."""
        (lock := self._made("turns") / key).touch()
        with locked_when_free(lock, self.check):
            yield

    @contextlib.contextmanager
    def reading(self) -> Iterator[None]:
        """Let nothing be replaced or removed during the block."""
        lock = share_lock(self._lock)
        try:
            yield
        finally:
            os.close(lock)

    @contextlib.contextmanager
    def scratch(self) -> Iterator[Path]:
        """Make an empty folder, and remove it after the block. Those that a crash has left go first."""
        parent = self._made("scratch")
        with contextlib.ExitStack() as stack:
            with locked(parent):
                for left in parent.iterdir():
                    if not is_locked(left / "lock"):
                        try_to_remove_tree(left)
                folder = Path(tempfile.mkdtemp(dir=parent))
                (folder / "lock").touch()
                stack.enter_context(locked(folder / "lock"))
            stack.callback(try_to_remove_tree, folder)
            (folder / "made").mkdir()
            yield folder / "made"

    def add_set_up(self, key: str, made: Path) -> None:
        """Move a finished set-up into place, and remove the oldest ones."""
        with self._replacing() as removed:
            others = sorted(self._made("set-ups").iterdir(), key=lambda each: each.stat().st_mtime_ns)
            surplus = [each for each in others if each.name != key][::-1][MAX_SET_UPS - 1 :]
            for old in filter(Path.exists, [*surplus, self.set_up(key)]):
                old.rename(removed / old.name)
            made.rename(self.set_up(key))

    def remove_set_ups(self) -> None:
        """Free the space of the set-ups, if that can be done. The caches stay."""
        if (set_ups := self.path / "set-ups").exists():
            with contextlib.suppress(OSError), self._replacing() as removed:
                set_ups.rename(removed / set_ups.name)

    def copy_caches(self, names: Sequence[str], home: Path) -> None:
        """Copy these caches into a job's home folder. One that cannot be copied is left out."""
        with self.reading():
            for name in (name for name in names if self._cache(name).exists()):
                try:
                    (home / name).mkdir(parents=True)
                    copy_contents(self._cache(name), home / name, self.check)
                except OSError as error:
                    log(f"the cache {name} was not copied: {error}")
                    remove_tree(home / name)

    def keep_caches(self, names: Sequence[str], home: Path) -> None:
        """Replace these caches with those that a trusted job has left in its home folder."""
        filled = [name for name in names if not crosses_symlink(home, home / name) and (home / name).is_dir()]
        with contextlib.suppress(OSError), self._replacing() as removed:  # they only save time
            for name in filled:
                if (kept := self._cache(name)).exists():
                    kept.rename(removed / kept.name)
                make_writable(str(home / name))
                if any((home / name).iterdir()):
                    (home / name).rename(kept)

    def claim_first_baseline(self) -> bool:
        """Return True only to the first caller. By a later test run, a seat's code may have run there."""
        try:
            (self._made(".") / "tested").touch(exist_ok=False)
        except FileExistsError:
            return False
        return True

    @contextlib.contextmanager
    def _replacing(self) -> Iterator[Path]:
        """Wait until nothing is being read. Yield a folder for what is to be removed after the block."""
        self._lock.touch()
        with self.scratch() as removed, locked_when_free(self._lock, self.check):
            yield removed

    def _cache(self, name: str) -> Path:
        return self._made("caches") / name.replace("/", "_")

    @property
    def _lock(self) -> Path:
        return self._made(".") / "lock"

    def _made(self, name: str) -> Path:
        (self.path / name).mkdir(parents=True, exist_ok=True)
        return self.path / name
