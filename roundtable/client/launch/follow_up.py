"""Preparing to go on with a pipeline or a team: deciding what the user's text means, and checking the run."""

import sqlite3
from collections.abc import Callable, Mapping
from dataclasses import replace

from roundtable.client.launch import Launch, RunChanges, again
from roundtable.client.launch.review_follow_up import continue_review, fix_of
from roundtable.core.errors import ConfigError, Interrupted, Refused
from roundtable.core.text import well_formed
from roundtable.journal.follow_ups import MAX_TEXT_CHARS, AddFollowUp, FollowUp, FollowUpKind, follow_ups
from roundtable.journal.history import is_going
from roundtable.journal.records import Run, find_run, model_calls
from roundtable.store.project_folder import ProjectFolder
from roundtable.views.locate import FoundRun
from roundtable.views.plans import rules_for
from roundtable.workspace.branch_use import use_of
from roundtable.workspace.git import Git


def continue_run(
    found: FoundRun,
    env: Mapping[str, str],
    text: str | None,
    changes: RunChanges,
    say: Callable[[str], None],
    *,
    may_accept_plan: bool = True,
    plan_version: int | None = None,
) -> Launch | Run:
    """Return the launch that goes on with a run, or the run itself if nothing is left to do.

    `text` is a comment on a plan that is not yet accepted, or else a further requirement. Without it, such a
    plan is accepted. `plan_version` is that of the plan that the user was shown. Nothing is stored until the
    launch is followed.
    """
    if found.run.kind == "review":
        _require_stopped(found.store.folder, found.run)
        if not (fix := fix_of(found)):
            return continue_review(found, env, _checked(text), changes, say)
        # The same command again must not add the text with which it started the fix.
        is_repeated = text and f"\n{_checked(text)}\n" in f"\n{fix.run.facts['task']['text']}\n"
        found, text = fix, None if is_repeated else text
    text, rules = _checked(text), rules_for(found.run)
    with found.store.snapshot() as db:
        run = find_run(db, found.run.id) or found.run
        earlier, has_unbuilt_plan = follow_ups(db, run.id), rules.has_unbuilt_plan(db, run)
        delivered = rules.delivered_branch(db, run, found.root, env)
        kind = _kind_of(db, text, run, earlier, has_unbuilt_plan)
    _require_stopped(found.store.folder, run)
    run.require_not_pruned()
    if not kind and run.status == "succeeded":
        return run
    if kind == "plan_accepted" and not may_accept_plan:
        raise Refused(
            f"only the user can accept the plan of run {run.id}, with `roundtable continue --run {run.id}`",
            code="not_permitted",
        )
    if delivered:
        _require_branch(*delivered, run, will_move=bool(text))

    if kind:  # as storing the follow-up will leave it; a refused resume goes back to this
        run = run.model_copy(
            update={"status": "interrupted", "exit_status": Interrupted.exit_status, "halted_by": None}
        )
    launch = again.prepare(replace(found, run=run), env, changes, say)
    if kind == "plan_accepted":
        launch.spec.require_able_to_build()
    if not kind:
        return launch
    number = (len(earlier) if plan_version is None else plan_version) + 1
    return replace(launch, follow_up=AddFollowUp(run_id=run.id, number=number, follow_up=kind, text=text))


def _checked(text: str | None) -> str:
    if text is None:
        return ""
    if not (text := well_formed(text).strip()):
        raise ConfigError(
            "the text is empty", fix="say what should change, or give no text to go on as it is"
        )
    if len(text) > MAX_TEXT_CHARS:
        raise ConfigError(f"the text is over the limit of {MAX_TEXT_CHARS:,} characters", fix="shorten it")
    if "\0" in text:
        raise ConfigError("the text holds a NUL character", fix="give it as UTF-8 text")
    return text


def _kind_of(
    db: sqlite3.Connection, text: str, run: Run, earlier: list[FollowUp], has_unbuilt_plan: bool
) -> FollowUpKind | None:
    """Return the kind of follow-up to store, or None if the run is only to be resumed."""
    if has_unbuilt_plan:
        return "plan_comment" if text else "plan_accepted"
    last = earlier[-1] if earlier else None
    # The same command again, after a kill or an outage or with a higher cap, must not add its text twice.
    if not text or (last and last.text == text and was_cut_short(db, run, last)):
        return None
    return "plan_comment" if last and last.kind == "plan_comment" else "requirement"


def was_cut_short(db: sqlite3.Connection, run: Run, follow_up: FollowUp) -> bool:
    """Return whether the run stopped before its agents had answered all that a follow-up asked of them."""
    if run.status != "failed":
        return run.status in ("running", "interrupted", "halted")
    calls = (call for call in model_calls(db, run.id) if call.began_at >= follow_up.created_at)
    last_attempts = {call.name: call.status for call in calls}
    return set(last_attempts.values()) != {"done"}


def _require_stopped(folder: ProjectFolder, run: Run) -> None:
    if is_going(folder, run):
        raise ConfigError(
            f"run {run.id} is still going",
            fix=f'wait for its end, or tell it something now with `roundtable say --run {run.id} "TEXT"`',
        )


def _require_branch(git: Git, branch: str, run: Run, *, will_move: bool) -> None:
    if not git.commit_id(f"refs/heads/{branch}"):
        commit = (run.facts.get("published") or "COMMIT")[:12]
        raise ConfigError(
            f"the branch {branch} is gone",
            fix=f"bring it back with `git branch {branch} {commit}`, or start afresh with `roundtable do`",
        )
    if will_move and (use := use_of(git, branch)):
        raise ConfigError(f"{use.cause}, so no commit can be added to it", fix=f"{use.fix}, and try again")
