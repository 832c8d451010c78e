"""The change that a run has put on its branch, as git has it now. The user may have worked on it since."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from roundtable.core.errors import ConfigError, Refused
from roundtable.journal.follow_ups import follow_ups
from roundtable.journal.pull_requests import open_round_of
from roundtable.journal.records import UNFINISHED, Run, attempts_at
from roundtable.landing.run_branch import landed_commits, last_landing
from roundtable.landing.verdicts import verdict_of
from roundtable.views.locate import FoundRun, require_branch, source_of
from roundtable.views.store import Store
from roundtable.workspace.branch import ChangedFile, changed_blobs
from roundtable.workspace.git import Git
from roundtable.workspace.source import top_of


@dataclass(frozen=True)
class RunChange:
    """The two commits between which a run's change lies."""

    git: Git  # at the top of a checkout that has them, or in the run's own repository
    branch: str
    base: str
    tip: str  # the branch's, or the run's last commit if the branch is gone
    is_branch_gone: bool

    def files(self) -> list[ChangedFile]:
        return changed_blobs(self.git, self.base, self.tip)

    def patch(self) -> bytes:
        """Return the change in the form that `git apply` takes, with binary files too."""
        return self.git.run("diff-tree", "-p", "-M", "--binary", self.base, self.tip)

    def diff(self) -> str:
        """Return the change for a person to read. Escape it before it goes to a terminal."""
        shown = self.git.run("diff-tree", "-p", "-M", "--textconv", self.base, self.tip)
        return shown.decode(errors="backslashreplace")


def run_change(found: FoundRun, folder: Path, env: Mapping[str, str]) -> RunChange:
    """Return a run's change. `folder` is where the user is, which may be a copy of the run's repository."""
    branch = require_branch(found.store, found.run)
    start, made = recorded_commits(found)
    here = Git(top_of(folder, env), env)
    is_here = here.run("rev-list", "-1", made[-1], f"refs/heads/{branch}", "--", ok=(0, 128))
    git = here if is_here else repository_of(found, env)
    on_branch = git.commit_id(f"refs/heads/{branch}")
    last = on_branch or git.commit_id(f"refs/{branch}/landed") or git.commit_id(made[-1])
    if not last:
        raise Refused(
            f"the branch {branch} has been deleted, and git no longer has its commits",
            code="branch_changed",
        )
    return RunChange(git, branch, _base(git, start, made, last), last, is_branch_gone=not on_branch)


def is_as_last_accepted(store: Store, run: Run) -> bool:
    """Return whether a run had succeeded, and its unfinished follow-ups have put nothing on its branch."""
    with store.snapshot() as db:
        after_success = [each for each in follow_ups(db, run.id) if each.status_before == "succeeded"]
        if run.status == "succeeded" or not after_success:
            return False
        if (round := open_round_of(db, run.id)) and round.merges:
            return False  # the merge has left out the run's side of a conflict
        first = after_success[-1]
        if run.is_at_a_table:
            landing = last_landing(db, run.id)
            return bool(landing and landing["created_at"] < first.created_at)
        # The facts of a run that was killed may not show what it had last put on its branch.
        commits = attempts_at(db, run.id, "commit") if run.status in UNFINISHED else []
    if any(step.began_at > first.created_at for step in commits):
        return False
    return bool(accepted := first.facts_before.get("published")) and accepted == run.facts.get("published")


def has_failing_tests(store: Store, run: Run) -> bool:
    """Return whether any test failed on a run's last change, as one that failed at its start may."""
    if not run.is_at_a_table:
        return bool((run.facts.get("tests") or {}).get("failing"))
    query = """SELECT test_runs.* FROM transactions JOIN test_runs ON test_runs.id = test_run_id
               WHERE run_id = ? ORDER BY transactions.number DESC"""
    with store.snapshot() as db:
        last = db.execute(query, (run.id,)).fetchone()
    return bool(last and verdict_of(last).failing)


def recorded_commits(found: FoundRun) -> tuple[str, list[str]]:
    """Return the commit that a run started from, and those that it has made, oldest first."""
    with found.store.snapshot() as db:
        if found.run.is_at_a_table:
            landed = landed_commits(db, found.run.id)
            return f"{landed[0]}^", landed
        steps = [*attempts_at(db, found.run.id, "start"), *attempts_at(db, found.run.id, "commit")]
    start, *made = (step.result["id"] for step in steps if step.result)
    published = found.run.facts.get("published")  # a later commit may have been kept off the branch
    return start, made[: made.index(published) + 1] if published in made else made


def repository_of(found: FoundRun, env: Mapping[str, str]) -> Git:
    """Return a `Git` for the repository that holds a run's commits."""
    source = source_of(found.run)
    if not found.project_file:
        return Git(top_of(found.root.path, env), env)
    if not source.repository:
        return Git(found.store.folder.path / found.run.id / "repo.git", env, ("--git-dir=.",))
    if not source.repository.is_dir():
        raise ConfigError(
            f"the repository of run {found.run.id} is no longer at {source.checkout}",
            fix="name its new place with --root",
        )
    if source.checkout and source.checkout.is_dir():
        return Git(source.checkout, env)
    return Git(source.repository, env, ("--git-dir=.",))  # the run's linked worktree has been removed


def _base(git: Git, start: str, made: list[str], tip: str) -> str:
    """Return the commit to compare `tip` with, so that what a rebase or a merge has brought is left out."""
    identity = "%at %ae %s"  # a rebase keeps these
    ours = {line for (line,) in _log(git, [identity], "--no-walk", *made)}
    history = _log(git, ["%H", "%P", identity], "--first-parent", "--reverse", tip, f"^{start}")
    first = next((index for index, (*_, line) in enumerate(history) if line in ours), None)
    if first is None:
        return git.text("merge-base", start, tip)
    first_commit, base, _ = history[first]
    for _, parents, _ in history[first:]:
        for merged in parents.split()[1:]:
            if git.is_ancestor(base, merged) and not git.is_ancestor(first_commit, merged):
                base = merged
    return base


def _log(git: Git, fields: list[str], *revisions: str) -> list[list[str]]:
    """Return some fields of each commit. Commits that git has collected are skipped."""
    lines = git.text("rev-list", "--ignore-missing", f"--format=%x00{'%x00'.join(fields)}", *revisions, "--")
    return [line.split("\0")[1:] for line in lines.split("\n") if line.startswith("\0")]
