"""The files that all of a team's prompts start with."""

from functools import lru_cache

from roundtable.journal.journal import Journal
from roundtable.workflows.team.spec import TeamSpec
from roundtable.workspace.shared_view import SharedView
from roundtable.workspace.view import Snapshot

_FIRST_TARGET = """SELECT json_extract(result, '$.target') FROM steps
                   WHERE run_id = ? AND seat IS NULL AND json_extract(result, '$.carried') IS NOT NULL
                   ORDER BY ended_at LIMIT 1"""


class SharedViews:
    """Selects the files for the team's goal, once for each size of prompt."""

    def __init__(self, spec: TeamSpec, journal: Journal) -> None:
        self._spec, self._journal, self._start = spec, journal, ""
        self._at = lru_cache(self._select)

    def get(self, budget: int, target: str) -> SharedView:
        """Return the files at the commit that the run's first task began from, or until then at `target`.

        That commit has no patch that is still to be judged, and a resumed run finds it again.
        """
        if not self._start:
            with self._journal.reader.snapshot() as db:
                row = db.execute(_FIRST_TARGET, (self._spec.run_id,)).fetchone()
            if row:  # git may have collected it since the run last ended
                self._start = self._spec.workspace.objects.commit_id(row[0]) or target
        return self._at(self._start or target, budget)

    def _select(self, commit: str, budget: int) -> SharedView:
        goal = self._spec.goal
        return SharedView(Snapshot(self._spec.workspace, commit, goal), goal, budget)
