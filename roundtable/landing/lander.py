"""One job of the merge queue: a landing, or a test run that somebody asked for."""

import itertools
import sqlite3
import threading
import time
from collections.abc import Mapping

from roundtable.checks.suite import SuiteRun
from roundtable.config.root import Root
from roundtable.core.errors import Interrupted, Refused
from roundtable.core.text import listing
from roundtable.landing import gates
from roundtable.landing.committer import Committer
from roundtable.landing.inspection import inspect
from roundtable.landing.queue_commands import BeginLanding, RecordTests
from roundtable.landing.records import one, open_proposal
from roundtable.landing.repository import LandingRepo
from roundtable.landing.targets import Files, Target, target_of
from roundtable.landing.test_runs import LandingTests
from roundtable.patches.apply import Edit
from roundtable.store.rpc import Write
from roundtable.workspace.branch import differences
from roundtable.workspace.git import display_path

MAX_TEST_RUNS = 3  # of one landing, while others keep editing the checkout


class Lander:
    def __init__(
        self,
        root: Root,
        env: Mapping[str, str],
        write: Write,
        committer: Committer,
        stopping: threading.Event,
    ) -> None:
        self._root, self._env, self._write, self._stopping = root, env, write, stopping
        self._known_runs: dict[str, SuiteRun] = {}
        self._committer = committer

    def land(self, job: sqlite3.Row) -> None:
        """Raises `RoundtableError` if it is refused, and then nothing has changed."""
        tested, test_run_id = "", None
        patched: dict[
            object, str
        ] = {}  # by the target's tree and the files, which are seldom new after a run
        for runs in itertools.count():  # after each test run, all is looked at again
            with self._committer.lock:
                site = LandingRepo(self._root, self._env)
                target, found, edits = self._examine(site, job, test_run_id)
                before = after = ""
                if site.policy.tests_required:
                    before, files = target.snapshot(), _afters(edits)
                    key = (site.git.tree_id(before), *files.items())
                    after = patched[key] = patched.get(key) or target.snapshot_with(before, files)
                untested = list(differences(site.git, tested, after)) if tested and after else []
                if not after or (tested and not untested) or runs == MAX_TEST_RUNS:
                    notes = [_note_of(untested, edits, site.workspace.source.subfolder)] if untested else []
                    begin = BeginLanding(
                        job=job["number"], found=found, changes=site.store(edits), notes=notes
                    )
                    self._committer.carry_out(site, self._write(begin))
                    return
            tested, test_run_id = after, self._test(site, job, after, before)

    def run_tests(self, job: sqlite3.Row) -> None:
        with self._committer.lock, self._root.reader.snapshot() as db:
            site = LandingRepo(self._root, self._env)
            run = one(db, "test_runs", job["test_run_id"], "test run")
            proposal = open_proposal(db, job["proposal_id"], job["revision"]) if job["proposal_id"] else None
            target = target_of(site, proposal.branch if proposal else site.branch_for(db, run["run_id"]))
            before = after = target.snapshot()
            if proposal:
                found, edits = inspect(site, target, db, proposal)
                if found.bad_paths:
                    raise Refused(found.bad_paths[0], code="forbidden_path")
                if found.conflicts:
                    raise Refused(found.conflicts[0], code="merge_conflict")
                after = target.snapshot_with(before, _afters(edits))
        self._test(site, job, after, before, run["command"])

    def _examine(
        self, site: LandingRepo, job: sqlite3.Row, test_run_id: str | None
    ) -> tuple[Target, gates.Inspection, dict[str, Edit]]:
        with self._root.reader.snapshot() as db:
            proposal = open_proposal(db, job["proposal_id"], job["revision"])
            target = target_of(site, proposal.branch)
            found, edits = inspect(site, target, db, proposal)
            found.test_run_id = test_run_id
            gates.require_passed(gates.GateContext(db, time.time(), proposal, found))
        return target, found, edits

    def _test(
        self, site: LandingRepo, job: sqlite3.Row, commit: str, before: str, command: str | None = None
    ) -> str:
        verdict, run = LandingTests(site, self._check, self._known_runs).test(commit, before, command)
        result = verdict.model_dump() | {"exit_status": run.exit_status, "tree": site.git.tree_id(commit)}
        recording = RecordTests(
            job=job["number"],
            command=site.redact(command or site.config.test_command),
            status="passed" if verdict.passed else "failed",
            result=site.redact.everywhere(result),
        )
        return self._write(recording)

    def _check(self) -> None:
        if self._stopping.is_set():
            raise Interrupted("the integrator is stopping")


def _afters(edits: Mapping[str, Edit]) -> Files:
    return {path: edit.after for path, edit in edits.items()}


def _note_of(untested: list[str], edits: Mapping[str, Edit], subfolder: str) -> str:
    """Someone who never stops typing must not keep every patch out, unless it is in the patch's own files."""
    if own := [path for path in edits if subfolder + path in untested]:
        raise Refused(
            f"{listing(own, 5)} kept changing while the tests ran; call patch.apply again",
            code="files_kept_changing",
        )
    return f"these kept changing, and differ from what was tested: {listing(map(display_path, untested))}"
