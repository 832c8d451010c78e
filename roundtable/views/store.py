"""The handle that a front end passes to every view."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator
from typing import Self

from roundtable.config.root import Root
from roundtable.core.errors import StoreError
from roundtable.store.database import Reader, Watched
from roundtable.store.project_folder import ProjectFolder

MAX_ROWS = 500  # the limit for a list that a live screen reloads at every change


class Store:
    """A project's store, opened for reading. That needs no supervisor, and a missing store reads as empty."""

    def __init__(self, folder: ProjectFolder, reader: Reader | None = None) -> None:
        self.folder, self.reader = folder, reader or Reader(folder.database)
        self._file, self._thread = Watched(folder.database), threading.local()

    @classmethod
    def of(cls, root: Root) -> Self:
        return cls(root.folder, root.reader)

    def exists(self) -> bool:
        """Return whether the store has been made. Raise `StoreError` for a foreign, damaged or newer file."""
        return bool(getattr(self._thread, "db", None)) or self.reader.has_tables()

    def was_replaced(self) -> bool:
        """Return whether the file was deleted or replaced since the first call, as by `git clean -x`."""
        try:
            self._file.require_unchanged()
        except StoreError:
            return True
        return False

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """Open a read transaction. Only views call this; front ends call the views.

        Nested calls in one thread share the outer transaction, so a view built from others is consistent.
        """
        if db := getattr(self._thread, "db", None):
            yield db
            return
        with self.reader.snapshot(or_empty=True) as db:
            self._thread.db = db
            try:
                yield db
            finally:
                self._thread.db = None
