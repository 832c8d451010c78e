"""What a kind of run provides so that the user can continue it, and read and edit its plan."""

import sqlite3
from collections.abc import Mapping
from typing import Any, Protocol

from roundtable.config.root import Root
from roundtable.journal.records import Run
from roundtable.workspace.git import Git


class FollowUpRules(Protocol):
    """The functions of a kind's `follow_up` module."""

    def delivered_branch(
        self, db: sqlite3.Connection, run: Run, root: Root, env: Mapping[str, str]
    ) -> tuple[Git, str] | None:
        """Return the repository and the name of the branch that the run has put work on, if it has."""

    def has_unbuilt_plan(self, db: sqlite3.Connection, run: Run) -> bool:
        """Return whether the run has stopped with a finished plan that the user has not accepted."""

    def plan_text(self, db: sqlite3.Connection, run: Run) -> str:
        """Return the plan as text to read and edit, with the user's last edit, or "" if there is none."""

    def plan_data(self, db: sqlite3.Connection, run: Run) -> dict[str, Any] | None:
        """Return the same plan as JSON."""

    def parse_plan(self, db: sqlite3.Connection, run: Run, root: Root, text: str) -> dict[str, Any]:
        """Turn edited text into the `plan` of a follow-up. Raise `ConfigError` with what is wrong in it."""
