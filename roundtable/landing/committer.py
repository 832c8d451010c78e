"""Writing a batch of landings, or a rollback, to its target.

The store records what is to be done before any file changes, so a crash at any point can be recovered from.
"""

import contextlib
import json
import threading
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple, NoReturn

from roundtable.config.root import Root
from roundtable.core.errors import Refused, RoundtableError
from roundtable.core.outages import outage_in
from roundtable.core.text import one_line
from roundtable.forges.posts import for_a_commit
from roundtable.landing.inspection import path_problems
from roundtable.landing.queue_commands import RefuseJob
from roundtable.landing.records import Change, Proposal, find_proposal, row_by_id
from roundtable.landing.repository import LandingRepo, repo_for_run
from roundtable.landing.targets import Step, Target, Written, target_of
from roundtable.landing.transaction_commands import (
    BeginRollback,
    FinishLandings,
    FinishRollback,
    PostponeLandings,
    WrittenLanding,
)
from roundtable.patches.apply import Edit, File
from roundtable.patches.merge import Conflict, merged
from roundtable.store.rpc import Write
from roundtable.store.writer import stored_reply
from roundtable.table.claims import claims_where
from roundtable.table.resolve import hashes_of


class Reverted(RoundtableError):
    """A transaction could not be written. Its files have been restored, and the store has recorded that."""


class _Transaction(NamedTuple):
    id: str
    job: int
    proposal: Proposal
    edits: dict[str, Edit]  # of the landing, or of its rollback


class Committer:
    """Writes transactions (landings and their rollbacks) to the checkout or a branch, a batch at a time."""

    def __init__(self, root: Root, env: Mapping[str, str], write: Write) -> None:
        self._root, self._env, self._write = root, env, write
        self.lock = threading.RLock()  # hold it to read the target while no landing is half written

    def recover(self) -> None:
        """Finish the transactions that a crash interrupted.

        Nothing else may use the target until this has succeeded.
        """
        with self.lock:
            with self._root.reader.snapshot(or_empty=True) as db:
                query = "SELECT id FROM transactions WHERE status = ? ORDER BY number"
                landings = [each for (each,) in db.execute(query, ("applying",))]  # all of one batch
                rollbacks = [[each] for (each,) in db.execute(query, ("rolling_back",))]
            for transaction_ids in filter(None, [landings, *rollbacks]):
                with contextlib.suppress(Reverted):
                    self.write_transactions(self._repo_for(transaction_ids[0]), transaction_ids)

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
            self.write_transactions(repo, [transaction_id])

    def write_transactions(self, repo: LandingRepo, transaction_ids: Sequence[str]) -> None:
        """Write the files of a batch or a rollback that the store has recorded, then record that it is done.

        It is safe to run again from any point. If it fails, it restores the files and raises `Reverted`.
        """
        with self._root.reader.snapshot() as db:
            rows = [row_by_id(db, "transactions", each, "transaction") for each in transaction_ids]
            proposals = [find_proposal(db, row["proposal_id"]) for row in rows]
        is_landing, branch = rows[0]["status"] == "applying", rows[0]["branch"]
        transactions = [
            _Transaction(
                row["id"], row["job"], proposal, _load_edits(repo, row["changes" if is_landing else "undo"])
            )
            for row, proposal in zip(rows, proposals, strict=True)
        ]
        target, edits = target_of(repo, branch), _combined(each.edits for each in transactions)
        try:
            steps = _remaining_steps(repo, target, transactions, edits, is_landing)
            written = dict(zip(steps, target.write(list(steps.values())), strict=True)) if steps else {}
        except (RoundtableError, OSError) as error:
            _restore(repo, target, edits)
            self._record_failure(transactions, is_landing, error)
        if branch and repo.run_branch:
            repo.run_branch.mark(target.snapshot())
        if is_landing:
            landings = [self._finished(target, each, written.get(each.id)) for each in transactions]
            self._write(FinishLandings(landings=landings))
        else:
            self._write(FinishRollback(transaction_id=transactions[0].id, is_done=True))

    def _record_failure(
        self, transactions: Sequence[_Transaction], is_landing: bool, error: Exception
    ) -> NoReturn:
        """Record that the files are as they were. Only a lone landing is refused, and not for an outage."""
        first, outage = transactions[0], outage_in(error)
        refusal = f"the files of {first.proposal.id} could not be written, so all are as they were: {error}"
        if not is_landing:
            self._write(FinishRollback(transaction_id=first.id, is_done=False))
        elif outage or len(transactions) > 1:
            reason = outage.text if outage else str(error)
            self._write(PostponeLandings(jobs=[each.job for each in transactions], reason=reason))
            raise Reverted(reason, code=outage.code if outage else "write_failed") from None
        else:
            self._write(RefuseJob(job=first.job, refusal=refusal, code="write_failed", files_restored=True))
        raise Reverted(refusal, code="write_failed") from None

    def _finished(self, target: Target, landing: _Transaction, written: Written | None) -> WrittenLanding:
        """Describe a landing whose files are written. `written` is None if that was before a crash."""
        commit, warnings = written or (target.commit_of(f"Roundtable-Transaction: {landing.id}"), [])
        with self._root.reader.snapshot() as db:
            held = claims_where(
                db, "id IN (SELECT claim_id FROM backing WHERE proposal_id = ?)", landing.proposal.id
            )
        hashes = {} if commit else hashes_of(self._root.path, held)
        return WrittenLanding(transaction_id=landing.id, commit=commit, hashes=hashes, notes=warnings)


def _load_edits(repo: LandingRepo, stored: str) -> dict[str, Edit]:
    return repo.load(map(Change.model_validate, json.loads(stored)))


def _combined(in_order: Iterable[Mapping[str, Edit]]) -> dict[str, Edit]:
    """Return the edits that take each file from before the first of these to after the last."""
    combined: dict[str, Edit] = {}
    for edits in in_order:
        for path, edit in edits.items():
            combined[path] = Edit(combined[path].before, edit.after) if path in combined else edit
    return combined


def _remaining_steps(
    repo: LandingRepo,
    target: Target,
    transactions: Sequence[_Transaction],
    combined: Mapping[str, Edit],
    is_landing: bool,
) -> dict[str, Step]:
    """Return what is still to be written of each transaction, by its id.

    A file that several patches change is written only as the last leaves it, so it has all of them or none.
    """
    remaining = _remaining_edits(repo, target, combined)
    now: dict[str, File | None] = {path: edit.before for path, edit in remaining.items()}
    steps = {}
    for each in transactions:
        edits = {path: edit for path, edit in each.edits.items() if path in remaining}
        if files := {path: merged(path, edit, now[path], repo.git.env) for path, edit in edits.items()}:
            steps[each.id] = Step(files, _commit_message(each.proposal, each.id, is_landing))
            now |= files
    return steps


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
        target.write([Step(files, "Put back an unfinished change")])


def _commit_message(proposal: Proposal, transaction_id: str, is_landing: bool) -> str:
    title = one_line(proposal.title, 200)
    text = f"{title}\n\n{proposal.summary_md.strip()}" if is_landing else f'Revert "{title}"'
    trailers = {"Agent": proposal.agent_id, "Task": proposal.task_id, "Transaction": transaction_id}
    if proposal.branch:  # a run's branch, which `roundtable pr` may push
        text = for_a_commit(text)
    return f"{text.strip()}\n\n" + "".join(f"Roundtable-{key}: {value}\n" for key, value in trailers.items())
