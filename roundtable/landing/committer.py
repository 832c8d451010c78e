"""Writing a landing or a rollback to its target.

The store records what is to be done before any file changes, so a crash at any point can be recovered from.
"""

import contextlib
import json
import sqlite3
import threading
from collections.abc import Mapping

from roundtable.config.root import Root
from roundtable.core.errors import Refused, RoundtableError
from roundtable.core.outages import outage_in
from roundtable.core.text import one_line
from roundtable.forges.posts import for_a_commit
from roundtable.landing.inspection import path_problems
from roundtable.landing.queue_commands import (
    BeginRollback,
    FinishLanding,
    FinishRollback,
    PostponeLanding,
    RefuseJob,
)
from roundtable.landing.records import Change, Proposal, find_proposal, row_by_id
from roundtable.landing.repository import LandingRepo, repo_for_run
from roundtable.landing.targets import Target, target_of
from roundtable.patches.apply import Edit
from roundtable.patches.merge import Conflict, merged
from roundtable.store.rpc import Write
from roundtable.store.writer import stored_reply
from roundtable.table.claims import claims_where
from roundtable.table.resolve import hashes_of


class Reverted(RoundtableError):
    """A transaction could not be written. Its files have been restored, and the store has recorded that."""


class Committer:
    """Writes transactions (landings and their rollbacks) to the checkout or a branch, one at a time."""

    def __init__(self, root: Root, env: Mapping[str, str], write: Write) -> None:
        self._root, self._env, self._write = root, env, write
        self.lock = threading.RLock()  # hold it to read the target while no landing is half written

    def recover(self) -> None:
        """Finish the transactions that a crash interrupted.

        Nothing else may use the target until this has succeeded.
        """
        with self.lock:
            with self._root.reader.snapshot(or_empty=True) as db:
                query = "SELECT id FROM transactions WHERE status IN ('applying', 'rolling_back')"
                interrupted = db.execute(query).fetchall()
            for (transaction_id,) in interrupted:
                with contextlib.suppress(Reverted):
                    self.write_transaction(self._repo_for(transaction_id), transaction_id)

    def _repo_for(self, transaction_id: str) -> LandingRepo:
        with self._root.reader.snapshot(or_empty=True) as db:
            transaction = row_by_id(db, "transactions", transaction_id, "transaction")
            run_id = find_proposal(db, transaction["proposal_id"]).run_id
            return repo_for_run(self._root, self._env, self._write, db, run_id)

    def roll_back(self, transaction_id: str, request_id: str) -> None:
        """Undo a landing, keeping any other changes that have been made to its files since."""
        with self.lock:
            self.recover()
            repo = self._repo_for(transaction_id)
            with self._root.reader.snapshot(or_empty=True) as db:
                transaction = row_by_id(db, "transactions", transaction_id, "transaction")
                if transaction["status"] == "rolled_back" and stored_reply(db, request_id):
                    return  # this same request was interrupted, and recovery has finished it
            if transaction["status"] != "applied":
                raise Refused(
                    f"{transaction_id} is already {transaction['status'].replace('_', ' ')}",
                    code="wrong_transaction_status",
                )
            landed = _load_edits(repo, transaction["changes"])
            backwards = {path: Edit(edit.after, edit.before) for path, edit in landed.items()}
            try:
                undo = _remaining_edits(repo, target_of(repo, transaction["branch"]), backwards)
            except Conflict as conflict:
                why = f"what it changed in {conflict.path} has changed again; undo that first"
                raise Refused(
                    f"{transaction_id} cannot be rolled back: {why}", code="rollback_conflict"
                ) from None
            self._write(BeginRollback(transaction_id=transaction_id, undo=repo.store(undo)), request_id)
            self.write_transaction(repo, transaction_id)

    def write_transaction(self, repo: LandingRepo, transaction_id: str) -> None:
        """Write the files of a transaction that the store has recorded, then record that it is done.

        It is safe to run again from any point. If it fails, it restores the files and raises `Reverted`.
        A landing that an outage has stopped is not refused: its job goes on waiting.
        """
        with self._root.reader.snapshot() as db:
            transaction = row_by_id(db, "transactions", transaction_id, "transaction")
            proposal = find_proposal(db, transaction["proposal_id"])
        is_landing, target = transaction["status"] == "applying", target_of(repo, transaction["branch"])
        edits = _load_edits(repo, transaction["changes" if is_landing else "undo"])
        warnings = []
        try:
            if remaining := _remaining_edits(repo, target, edits):
                files = {path: edit.after for path, edit in remaining.items()}
                warnings = target.write(files, _commit_message(proposal, transaction_id, is_landing))
        except (RoundtableError, OSError) as error:
            _restore(repo, target, edits)
            if is_landing and (outage := outage_in(error)):
                self._write(PostponeLanding(job=transaction["job"], reason=outage.text))
                raise Reverted(outage.text, code=outage.code) from None
            refusal = f"the files of {proposal.id} could not be written, so all are as they were: {error}"
            if is_landing:
                self._write(
                    RefuseJob(
                        job=transaction["job"], refusal=refusal, code="write_failed", files_restored=True
                    )
                )
            else:
                self._write(FinishRollback(transaction_id=transaction_id, is_done=False))
            raise Reverted(refusal, code="write_failed") from None
        if transaction["branch"] and repo.run_branch:
            repo.run_branch.mark(target.snapshot())
        if is_landing:
            self._write(self._finish_command(target, transaction).model_copy(update={"notes": warnings}))
        else:
            self._write(FinishRollback(transaction_id=transaction_id, is_done=True))

    def _finish_command(self, target: Target, transaction: sqlite3.Row) -> FinishLanding:
        if transaction["branch"]:
            return FinishLanding(transaction_id=transaction["id"], commit=target.snapshot(), hashes={})
        with self._root.reader.snapshot() as db:
            held = claims_where(
                db, "id IN (SELECT claim_id FROM backing WHERE proposal_id = ?)", transaction["proposal_id"]
            )
        hashes = hashes_of(self._root.path, held)
        return FinishLanding(transaction_id=transaction["id"], commit=None, hashes=hashes)


def _load_edits(repo: LandingRepo, stored: str) -> dict[str, Edit]:
    return repo.load(map(Change.model_validate, json.loads(stored)))


def _remaining_edits(repo: LandingRepo, target: Target, edits: Mapping[str, Edit]) -> dict[str, Edit]:
    """Merge the edits into the target's current files, and return the edits that still change a file.

    After a crash some files may already be written, and the user may have edited any of them.
    """
    if problem := next(
        path_problems(repo, target, {path: bool(edit.after) for path, edit in edits.items()}), None
    ):
        raise Refused(problem, code="forbidden_path")
    edits_now = {
        path: Edit(now, merged(path, edits[path], now, repo.git.env))
        for path, now in target.read(edits).items()
    }
    return {path: edit for path, edit in edits_now.items() if edit.before != edit.after}


def _restore(repo: LandingRepo, target: Target, edits: Mapping[str, Edit]) -> None:
    """Undo whichever of the edits have been written."""
    files = {}
    for path, edit in edits.items():
        with contextlib.suppress(RoundtableError, OSError):  # keep what the user has changed since
            now = target.read([path])[path]
            if (was := merged(path, Edit(edit.after, edit.before), now, repo.git.env)) != now:
                files[path] = was
    if files:
        target.write(files, "Put back an unfinished change")


def _commit_message(proposal: Proposal, transaction_id: str, is_landing: bool) -> str:
    title = one_line(proposal.title, 200)
    text = f"{title}\n\n{proposal.summary_md.strip()}" if is_landing else f'Revert "{title}"'
    trailers = {"Agent": proposal.agent_id, "Task": proposal.task_id, "Transaction": transaction_id}
    if proposal.branch:  # a run's branch, which `roundtable pr` may push
        text = for_a_commit(text)
    return f"{text.strip()}\n\n" + "".join(f"Roundtable-{key}: {value}\n" for key, value in trailers.items())
