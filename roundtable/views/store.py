"""The handle that a front end passes to every view."""

import contextlib
import sqlite3
import threading
from collections.abc import Iterator

from roundtable.store.database import Reader
from roundtable.store.project_folder import ProjectFolder

MAX_ROWS = 500  # of a list that is read again at every change


class Store:
    """A project's store, opened for reading. That needs no supervisor, and a missing store reads as empty."""

    def __init__(self, folder: ProjectFolder, reader: Reader | None = None) -> None:
        self.folder, self.reader = folder, reader or Reader(folder.database)
        self._thread = threading.local()

    @contextlib.contextmanager
    def snapshot(self) -> Iterator[sqlite3.Connection]:
        """Open a read transaction, for use by views only.

        A view that is called inside another shares its transaction, so their parts agree with each other.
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
