"""Choosing the runs to prune. It only reads, so it is all that `prune --dry-run` does."""

import time
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from roundtable.client.pruning.run_files import Leftovers, Places, RunFiles
from roundtable.config.root import Root
from roundtable.core.errors import RoundtableError
from roundtable.core.os_errors import explain
from roundtable.journal.pruning import Details, details_of, reason_to_keep
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.home import STOPPED_WAITS_S
from roundtable.views.locate import StoredRun, repository_runs
from roundtable.views.runs import run_verdict
from roundtable.workflows.review.fix import fix_run_id
from roundtable.workspace.branch import ref_name
from roundtable_supervisor.locks import is_locked

IN_USE = "another command is at work on it"


@dataclass(frozen=True)
class Prunable:
    """A run to prune, with what it will lose."""

    stored: StoredRun
    details: Details
    files: RunFiles
    leftovers: Leftovers


@dataclass
class Choice:
    """What a prune will do with the runs that are old enough, oldest first."""

    ended_by: float
    stores: dict[ProjectFolder, list[Prunable]] = field(default_factory=dict)  # each that has any run
    kept: list[tuple[StoredRun, str]] = field(default_factory=list)  # each with the reason
    problems: list[str] = field(default_factory=list)


def choose(root: Root, env: Mapping[str, str], older_than_s: float) -> Choice:
    """Choose among the runs that `roundtable runs` lists. That includes any whose pruning was cut short."""
    choice = Choice(time.time() - older_than_s)
    runs = repository_runs(root, env, choice.problems.append, only_reads=True)[::-1]
    old = {_key(each): each for each in runs if each.run.updated_at <= choice.ended_by or each.run.pruned_at}
    reasons = {key: _reason_to_keep(each) for key, each in old.items()}
    staying = {_key(each) for each in runs if _key(each) not in old or reasons[_key(each)]}
    for (database, run_id), each in old.items():
        if not each.run.pruned_at and (database, fix := fix_run_id(run_id)) in staying:
            reasons[database, run_id] = f"run {fix}, which fixes its findings, is kept"

    places = Places(root, env, {each.run.id for each in runs})
    refs_in_use = {ref_name(run_id) for _, run_id in staying}  # a user can give one id to runs of two roots
    choice.stores = {each.store.folder: [] for each in runs}
    for key, each in old.items():
        if reason := reasons[key]:
            choice.kept.append((each, reason))
            continue
        try:
            files = RunFiles(each, places, shares_refs=ref_name(each.run.id) in refs_in_use)
            if reason := files.reason_to_keep():
                choice.kept.append((each, reason))
                continue
            with each.store.snapshot() as db:
                prunable = Prunable(each, details_of(db, each.run, time.time()), files, files.find())
        except (RoundtableError, OSError) as error:
            choice.problems.append(f"run {each.run.id} is left out: {explain(error)}")
            continue
        if not each.run.pruned_at or any(prunable.details) or prunable.leftovers:
            choice.stores[each.store.folder].append(prunable)
    return choice


def _key(stored: StoredRun) -> tuple[Path, str]:
    return stored.store.folder.database, stored.run.id


def _reason_to_keep(stored: StoredRun) -> str | None:
    store, run = stored.store, stored.run
    if run.pruned_at:
        return None
    with store.snapshot() as db:
        if reason := reason_to_keep(db, run):
            return reason
    if is_locked(store.folder.run_lock(run.id)) or is_locked(store.folder.pull_request_lock(run.id)):
        return IN_USE
    # A failed run cannot be cancelled, so its question counts only for as long as the web page lists it.
    may_wait = run.status != "cancelled" and run.updated_at > time.time() - STOPPED_WAITS_S
    verdict = run_verdict(store, run) if may_wait else None
    return "it waits for your answer" if verdict and verdict.questions else None
