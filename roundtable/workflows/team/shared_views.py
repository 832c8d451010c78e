"""The files that all of a team's prompts start with."""

import threading
from functools import lru_cache

from roundtable.journal.journal import Journal
from roundtable.workflows.team.spec import TeamSpec
from roundtable.workspace.shared_view import SharedView
from roundtable.workspace.view import Snapshot

_TARGETS = """SELECT json_extract(result, '$.target') FROM steps
              WHERE run_id = ? AND name GLOB '*/prepare-*' AND status = 'done' ORDER BY ended_at"""


class SharedViews:
    """Selects the files for the team's goal, once for each size of prompt."""

    def __init__(self, spec: TeamSpec, journal: Journal) -> None:
        self._spec, self._journal, self._start = spec, journal, ""
        self._at = lru_cache(self._select)
        self._lock = threading.Lock()  # so that tasks that start together read the repository once

    def get(self, budget: int, target: str) -> SharedView:
        """Return the files at the commit that the run's first task began from, or until then at `target`.

        That commit has no patch that is still to be judged, and a resumed run finds it again.
        """
        with self._lock:
            self._start = self._start or self._first_target()
            return self._at(self._start or target, budget)

    def _first_target(self) -> str:
        """Return the first commit that a round began from and git has not collected since, or ""."""
        with self._journal.reader.snapshot() as db:
            targets = dict.fromkeys(row[0] for row in db.execute(_TARGETS, (self._spec.run_id,)))
        return next(filter(self._spec.workspace.objects.commit_id, targets), "")

    def _select(self, commit: str, budget: int) -> SharedView:
        goal = self._spec.goal
        return SharedView(Snapshot(self._spec.workspace, commit), goal, budget)
