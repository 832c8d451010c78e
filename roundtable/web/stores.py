"""The user's stores, by the keys that addresses give them."""

import hashlib
import threading
from collections.abc import Mapping
from dataclasses import replace

from roundtable.config.root import Root
from roundtable.core.errors import Refused, RoundtableError
from roundtable.views.events import latest_cursor
from roundtable.views.locate import FoundRun, StoredRun
from roundtable.views.runs import runs_with_ids
from roundtable.views.store import Store
from roundtable.views.stores import KnownStore, StoreFinder
from roundtable.web.addresses import store_key

EVERY_STORE = "*"


class Stores:
    """Finds stores, and keeps them open for reading. Threads may share it."""

    def __init__(self, root: Root, env: Mapping[str, str]) -> None:
        self._env, self._finder, self._lock = env, StoreFinder(root, env), threading.Lock()
        self._known: dict[str, KnownStore] = {}

    def find_all(self) -> dict[str, KnownStore]:
        """Look for stores again, and return them all by key."""
        with self._lock:
            found = {store_key(each.store.folder): each for each in self._finder.everywhere()}
            for key, earlier in self._known.items():
                if key in found and not earlier.store.was_replaced():
                    found[key] = replace(found[key], store=earlier.store)
            self._known = found
        return found

    def named(self, key: str) -> KnownStore:
        known = self._known.get(key)
        if known := known if known and not known.store.was_replaced() else self.find_all().get(key):
            return known
        raise Refused(f"there is no repository {key}; it may have been moved or deleted", code="not_found")

    def find_run(self, key: str, run_id: str) -> FoundRun:
        known = self.named(key)
        for run in runs_with_ids(known.store, [run_id]):
            return StoredRun(known, run).found(self._env)
        raise Refused(f"there is no run {run_id} in {known.homes[0]}", code="not_found")

    def versions(self) -> dict[str, str]:
        """Return the version of each store that has been found, and under `EVERY_STORE` one for them all."""
        versions = {key: version_of(known.store) for key, known in self._known.items()}
        return versions | {EVERY_STORE: hashlib.sha256(repr(versions).encode()).hexdigest()[:16]}


def version_of(store: Store) -> str:
    """Return a text that changes with the store: its cursor, and its owner, since a crash is no event."""
    owner = store.folder.owner()
    try:
        return f"{latest_cursor(store)}:{owner.pid if owner else ''}"
    except (RoundtableError, OSError):
        return "unreadable"
