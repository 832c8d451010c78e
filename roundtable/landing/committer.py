"""Changing the target, forwards or back. The store says what is to be done before any file changes."""

import contextlib
import json
import sqlite3
import threading
from collections.abc import Mapping

from roundtable.config.root import Root
from roundtable.core.errors import Refused, RoundtableError
from roundtable.core.text import one_line
from roundtable.landing.inspection import faults_of_paths
from roundtable.landing.queue_commands import BeginRollback, FinishLanding, FinishRollback, RefuseJob
from roundtable.landing.records import Change, Proposal, find_proposal, one
from roundtable.landing.repository import LandingRepo
from roundtable.landing.targets import Target, target_of
from roundtable.patches.apply import Edit
from roundtable.patches.merge import Conflict, merged
from roundtable.store.rpc import Write
from roundtable.store.writer import reply_to
from roundtable.table.claims import claims_where
from roundtable.table.resolve import hashes_of


class Reverted(RoundtableError):
    """A transaction could not be carried out. Its files are as they were, and the store knows."""


class Committer:
    def __init__(self, root: Root, env: Mapping[str, str], write: Write) -> None:
        self._root, self._env, self._write = root, env, write
        self.lock = threading.RLock()  # whoever holds it sees no half-written target

    def recover(self) -> None:
        """Finish what a crash cut off. Until that has succeeded, nothing else may use the target."""
        with self.lock:
            with self._root.reader.snapshot(or_empty=True) as db:
                query = "SELECT id FROM transactions WHERE status IN ('applying', 'rolling_back')"
                cut_off = db.execute(query).fetchall()
            for (transaction_id,) in cut_off:
                with contextlib.suppress(Reverted):
                    self.carry_out(LandingRepo(self._root, self._env), transaction_id)

    def roll_back(self, transaction_id: str, request_id: str) -> None:
        """Whatever else has been done to its files since is kept."""
        with self.lock:
            self.recover()
            site = LandingRepo(self._root, self._env)
            with self._root.reader.snapshot(or_empty=True) as db:
                transaction = one(db, "transactions", transaction_id, "transaction")
                if transaction["status"] == "rolled_back" and reply_to(db, request_id):
                    return  # this very request was cut off, and recovery has finished it
            if transaction["status"] != "applied":
                raise Refused(
                    f"{transaction_id} is already {transaction['status'].replace('_', ' ')}",
                    code="wrong_transaction_status",
                )
            landed = _edits_in(site, transaction["changes"])
            backwards = {path: Edit(edit.after, edit.before) for path, edit in landed.items()}
            try:
                undo = _onto(site, target_of(site, transaction["branch"]), backwards)
            except Conflict as conflict:
                why = f"what it changed in {conflict.path} has changed again; undo that first"
                raise Refused(
                    f"{transaction_id} cannot be rolled back: {why}", code="rollback_conflict"
                ) from None
            self._write(BeginRollback(transaction_id=transaction_id, undo=site.store(undo)), request_id)
            self.carry_out(site, transaction_id)

    def carry_out(self, site: LandingRepo, transaction_id: str) -> None:
        """Safe to run again from any point. If it cannot go forwards, it puts back what it has done."""
        with self._root.reader.snapshot() as db:
            transaction = one(db, "transactions", transaction_id, "transaction")
            proposal = find_proposal(db, transaction["proposal_id"])
        is_landing, target = transaction["status"] == "applying", target_of(site, transaction["branch"])
        edits = _edits_in(site, transaction["changes" if is_landing else "undo"])
        warnings = []
        try:
            if left := _onto(site, target, edits):
                files = {path: edit.after for path, edit in left.items()}
                warnings = target.write(files, _message(proposal, transaction_id, is_landing))
        except (RoundtableError, OSError) as error:
            _put_back(site, target, edits)
            refusal = f"the files of {proposal.id} could not be written, so all are as they were: {error}"
            if is_landing:
                self._write(
                    RefuseJob(job=transaction["job"], refusal=refusal, code="write_failed", is_put_back=True)
                )
            else:
                self._write(FinishRollback(transaction_id=transaction_id, is_done=False))
            raise Reverted(refusal, code="write_failed") from None
        if is_landing:
            self._write(self._landed(site, transaction).model_copy(update={"notes": warnings}))
        else:
            self._write(FinishRollback(transaction_id=transaction_id, is_done=True))

    def _landed(self, site: LandingRepo, transaction: sqlite3.Row) -> FinishLanding:
        if branch := transaction["branch"]:
            return FinishLanding(
                transaction_id=transaction["id"], commit=site.git.commit_id(f"refs/heads/{branch}"), hashes={}
            )
        with self._root.reader.snapshot() as db:
            held = claims_where(
                db, "id IN (SELECT claim_id FROM backing WHERE proposal_id = ?)", transaction["proposal_id"]
            )
        hashes = hashes_of(self._root.path, held)
        return FinishLanding(transaction_id=transaction["id"], commit=None, hashes=hashes)


def _edits_in(site: LandingRepo, stored: str) -> dict[str, Edit]:
    return site.load(map(Change.model_validate, json.loads(stored)))


def _onto(site: LandingRepo, target: Target, edits: Mapping[str, Edit]) -> dict[str, Edit]:
    """What is left to do. While we were down, the user may have edited a file before or after we wrote it."""
    if fault := next(
        faults_of_paths(site, target, {path: bool(edit.after) for path, edit in edits.items()}), None
    ):
        raise Refused(fault, code="forbidden_path")
    onto = {
        path: Edit(now, merged(path, edits[path], now, site.git.env))
        for path, now in target.read(edits).items()
    }
    return {path: edit for path, edit in onto.items() if edit.before != edit.after}


def _put_back(site: LandingRepo, target: Target, edits: Mapping[str, Edit]) -> None:
    files = {}
    for path, edit in edits.items():
        with contextlib.suppress(RoundtableError, OSError):  # what the user has made of it since is theirs
            now = target.read([path])[path]
            if (was := merged(path, Edit(edit.after, edit.before), now, site.git.env)) != now:
                files[path] = was
    if files:
        target.write(files, "Put back an unfinished change")


def _message(proposal: Proposal, transaction_id: str, is_landing: bool) -> str:
    title = one_line(proposal.title, 200)
    story = f"{title}\n\n{proposal.summary_md.strip()}" if is_landing else f'Revert "{title}"'
    trailers = {"Agent": proposal.agent_id, "Task": proposal.task_id, "Transaction": transaction_id}
    return f"{story.strip()}\n\n" + "".join(f"Roundtable-{key}: {value}\n" for key, value in trailers.items())
