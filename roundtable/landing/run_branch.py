"""Keeping what a run has landed on its branch, which the user can delete, rename or reset at any time."""

import shlex
import sqlite3
from dataclasses import dataclass

from roundtable.core.errors import GitError, Refused
from roundtable.core.outages import outage_in
from roundtable.journal.run_commands import AddNote
from roundtable.store.rpc import Write
from roundtable.workspace.branch import publish
from roundtable.workspace.branch_use import use_of
from roundtable.workspace.git import Git


def last_landing(db: sqlite3.Connection, run_id: str) -> sqlite3.Row | None:
    """Return the `branch`, `commit_id` and `created_at` of a run's latest landing on a branch, if any."""
    query = """SELECT transactions.branch, commit_id, transactions.created_at FROM transactions
               JOIN proposals ON proposals.id = proposal_id
               WHERE run_id = ? AND commit_id IS NOT NULL ORDER BY transactions.number DESC"""
    found: sqlite3.Row | None = db.execute(query, (run_id,)).fetchone()
    return found


def landed_commits(db: sqlite3.Connection, run_id: str) -> list[str]:
    """Return the commits of a run's landings on a branch, oldest first."""
    query = """SELECT commit_id FROM transactions JOIN proposals ON proposals.id = proposal_id
               WHERE run_id = ? AND commit_id IS NOT NULL ORDER BY transactions.number"""
    return [commit for (commit,) in db.execute(query, (run_id,))]


@dataclass(frozen=True)
class RunBranch:
    """The branch of an unfinished run."""

    git: Git
    name: str
    run_id: str
    landed: str | None  # the store's latest commit, for a run that has no private ref
    write: Write

    @property
    def _ref(self) -> str:
        return f"refs/{self.name}/landed"

    def mark(self, commit: str) -> None:
        """Record the commit of a landing or a rollback. The private ref also keeps it from `git gc`."""
        self.git.run("update-ref", self._ref, commit)

    def tip(self) -> str | None:
        """Return the branch's tip, after putting back the commits that it has lost. None if it has no commit.

        Raises `Refused` if putting them back would drop someone else's commit, or disturb a checkout.
        """
        tip = self.git.commit_id(f"refs/heads/{self.name}")
        landed = self.git.commit_id(self._ref) or self.landed
        if not landed or tip == landed:
            return tip
        if not self.git.commit_id(landed):
            raise self._refusal(f"git no longer has {landed}. Fetch it, or begin a new run")
        if tip and self.git.is_ancestor(landed, tip):
            return tip
        try:
            publish(self.git, self.name, landed, ours=[])
        except GitError as error:
            if outage_in(error) and not (tip and use_of(self.git, self.name)):
                raise
            if not tip:
                raise self._refusal(f"it cannot be made again: {error}") from None
            commands = f"git switch {shlex.quote(self.name)} && git merge {landed}"
            raise self._refusal(
                f"it is checked out or has other commits, so it was left alone. Run `{commands}` (with "
                "`-s ours` to keep its files as they are), switch to another branch, and resume the run"
            ) from None
        what = f"reset to {tip[:10]}" if tip else "deleted or renamed"
        note = f"the branch {self.name} was {what}, and has been put back at {landed[:10]}"
        self.write(AddNote(run_id=self.run_id, level="warning", text=note))
        return landed

    def _refusal(self, why: str) -> Refused:
        return Refused(
            f"the branch {self.name} lacks commits that the run has landed; {why}", code="branch_changed"
        )
