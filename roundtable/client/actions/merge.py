"""Merging a run's branch into the user's current branch. A merge that cannot be finished changes nothing."""

import re
import shlex
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from roundtable.core.errors import ConfigError, GitError, Refused, RoundtableError
from roundtable.core.text import clip, listing, one_line
from roundtable.journal.history import require_stopped
from roundtable.views.changes import RunChange, is_as_last_accepted, run_change
from roundtable.views.locate import FoundRun, source_of
from roundtable.views.runs import run_title, run_verdict
from roundtable.workspace.branch import differences
from roundtable.workspace.checkouts import Checkouts
from roundtable.workspace.git import SUBMODULE, Git, display_path
from roundtable.workspace.source import uncommitted_paths
from roundtable.workspace.users_checkout import Outcome, UsersCheckout
from roundtable_supervisor.locks import locked

How = Literal["fast_forward", "merge_commit", "cherry_pick", "already_merged"]
_IN_WORDS: dict[How, str] = {
    "fast_forward": "Merged {branch} into {into} (fast-forward)",
    "merge_commit": "Merged {branch} into {into}",
    "cherry_pick": "Cherry-picked the commits of {branch} onto {into}",
    "already_merged": "{branch} is already merged into {into}",
}


@dataclass(frozen=True)
class Merged:
    """The result of a merge. The field names are the keys of `merge --json`."""

    run_id: str
    branch: str
    into: str
    checkout: Path
    commit: str  # the tip of `into` now
    how: How
    output: str  # what git and the user's hooks printed
    to_look_at: list[str]  # the run's attention items, and any follow-up that the branch lacks

    @property
    def in_words(self) -> str:
        return _IN_WORDS[self.how].format(branch=self.branch, into=self.into)


class NeedsForce(RoundtableError):
    """The merge is possible, but the user should first see these `concerns`."""

    code = "needs_force"

    def __init__(self, run_id: str, concerns: list[str]) -> None:
        self.concerns = concerns
        lines = "".join(f"  ! {each}\n" for each in concerns)
        super().__init__(f"run {run_id} was not merged:\n{lines}To merge it all the same, add --force")


@dataclass(frozen=True)
class MergeTarget:
    """What `merge_run` would merge, and where."""

    branch: str
    into: str | None  # None if HEAD is detached
    checkout: Path


def merge_target(found: FoundRun, folder: Path, env: Mapping[str, str]) -> MergeTarget:
    """Return what a merge would join, for the user to confirm."""
    change = run_change(found, folder, env)
    checkout = UsersCheckout(_target(found, change, Checkouts(folder, env)))
    return MergeTarget(change.branch, checkout.branch(), checkout.git.cwd)


def merge_run(found: FoundRun, folder: Path, env: Mapping[str, str], *, force: bool = False) -> Merged:
    """Merge a run's branch into the branch that is checked out at `folder`.

    Outside any repository, that is the branch of the run's own checkout. Raises `NeedsForce` for a change
    that was not accepted, or that builds on work that the branch lacks, unless `force` is set.
    """
    if found.run.status == "running":  # once it has ended, its command may still be printing
        require_stopped(found.store.folder, found.run)
    change = run_change(found, folder, env)
    checkout = UsersCheckout(_target(found, change, Checkouts(folder, env)))
    with locked(checkout.git_dir):  # or a second `merge` could undo this one's work
        return _Merge(found, change, checkout).run(force)


def _target(found: FoundRun, change: RunChange, here: Checkouts) -> Git:
    """Return a `Git` at the top of the checkout to merge in."""
    if found.project_file and not source_of(found.run).repository:
        raise ConfigError(
            f"run {found.run.id} did not start from a git repository, so there is no branch to merge into",
            fix=f"in the project's folder, run `roundtable diff --run {found.run.id} | git apply`",
        )
    own = Checkouts(change.git.cwd, change.git.env)
    if here.git_dir not in (None, own.git_dir):
        raise ConfigError(
            f"run {found.run.id} is of another repository",
            fix=f"add --root {shlex.quote(str(own.tops[0]))}",
        )
    git = Git((here.tops or own.tops)[0], change.git.env)
    if git.text("rev-parse", "--is-inside-work-tree") != "true":
        raise ConfigError(f"{git.cwd} has no working files", fix="name a checkout with --root")
    return git


class _Merge:
    """One merge, with the checks that come before it."""

    def __init__(self, found: FoundRun, change: RunChange, checkout: UsersCheckout) -> None:
        self._found, self._change, self._checkout, self._git = found, change, checkout, checkout.git
        self._into, self._verdict = self._current_branch(), run_verdict(found.store, found.run)
        self._head = self._git.text("rev-parse", "HEAD")
        self._fork = self._git.text("merge-base", self._head, change.tip, ok=(0, 1))
        # A merge would bring in what the run started from, such as a snapshot of uncommitted work.
        self._picks_commits = not self._git.is_ancestor(change.base, self._head)

    def run(self, force: bool) -> Merged:
        change = self._change
        if self._is_already_merged():
            return self._merged("already_merged")
        self._require_mergeable()
        if not force and (concerns := self._concerns()):
            raise NeedsForce(self._found.run.id, concerns)
        if self._picks_commits:
            self._require_success(self._checkout.cherry_pick(self._commits_to_pick))
            return self._merged("cherry_pick")
        message = f"Merge branch '{change.branch}'\n\n{one_line(run_title(self._found.run), 200)}"
        self._require_success(outcome := self._checkout.merge(change.tip, message))
        is_at_the_tip = self._git.commit_id("HEAD") == change.tip
        return self._merged("fast_forward" if is_at_the_tip else "merge_commit", outcome.output)

    def _merged(self, how: How, output: str = "") -> Merged:
        commit, run_id = self._git.text("rev-parse", "HEAD"), self._found.run.id
        to_look_at = [] if how == "already_merged" else self._to_look_at()
        return Merged(run_id, self._change.branch, self._into, self._git.cwd, commit, how, output, to_look_at)

    def _current_branch(self) -> str:
        switch = "`git switch BRANCH` to the branch to merge into"
        if command := self._checkout.unfinished_command():
            abort = "git bisect reset" if command == "bisect" else f"git {command} --abort"
            raise _not_ready(f"a `git {command}` is in progress", f"finish it, or run `{abort}`")
        if not (branch := self._checkout.branch()):
            raise _not_ready("HEAD is detached", switch)
        if branch == self._change.branch:
            raise _not_ready(f"the run's own branch {branch} is checked out", switch)
        if not self._git.commit_id("HEAD"):
            raise _not_ready(f"{branch} has no commit", switch)
        return branch

    def _is_already_merged(self) -> bool:
        """Return whether the branch has the run's commits, or the same files, as after a squash."""
        change = self._change
        if self._fork == change.tip or (self._picks_commits and not self._commits_to_pick):
            return True
        changed = differences(self._git, change.base, change.tip)
        return changed.keys().isdisjoint(differences(self._git, self._head, change.tip))

    @cached_property
    def _commits_to_pick(self) -> list[str]:
        """The run's commits, oldest first, without those that an earlier cherry-pick has taken."""
        base, tip = self._change.base, self._change.tip
        messages = self._git.text("rev-list", "--format=%b", self._head, f"^{tip}", "--")
        taken = re.findall(r"^\(cherry picked from commit (\w+)\)$", messages, re.MULTILINE)
        commits = self._git.text("rev-list", "--reverse", "--first-parent", "--no-merges", f"{base}..{tip}")
        return [commit for commit in commits.split() if commit not in taken]

    @cached_property
    def _missing_start(self) -> set[str]:
        """The paths in which the run started from changes that the current branch does not have."""
        if not self._picks_commits:
            return set()
        at_start = differences(self._git, self._fork, self._change.base)
        return at_start.keys() - differences(self._git, self._fork, self._head).keys()

    def _require_mergeable(self) -> None:
        change, git = self._change, self._git
        if change.is_branch_gone:
            raise Refused(
                f"the branch {change.branch} has been deleted; "
                f"bring it back with `git branch {change.branch} {change.tip}`, and merge again",
                code="branch_changed",
            )
        if not self._fork:
            raise _not_ready(f"{self._into} shares no history with the run", "switch to a branch that does")
        if edited := self._checkout.edited_paths():
            is_the_start = self._missing_start.intersection(edited)
            fix = "the run started from them, so commit them" if is_the_start else "commit or stash them"
            raise _not_ready(f"there are uncommitted edits to {_names(edited)}", fix)
        incoming = differences(git, change.base, change.tip)
        new_files = (path for path, entry in incoming.items() if entry and entry.mode != SUBMODULE)
        if untracked := self._checkout.untracked_in_the_way(new_files):
            is_the_start = self._missing_start.intersection(untracked)
            fix = "the run started from them, so commit them" if is_the_start else "move or remove them"
            raise _not_ready(f"the merge would overwrite untracked files: {_names(untracked)}", fix)
        if self._fork != self._head or self._picks_commits:
            self._require_identity()

    def _require_identity(self) -> None:
        if not self._git.has_identity():
            raise _not_ready(
                "the merge needs a commit, and git does not know who you are",
                'run `git config --global user.name "NAME"` and `git config --global user.email ADDRESS`',
            )

    @cached_property
    def _is_as_accepted(self) -> bool:
        return is_as_last_accepted(self._found.store, self._found.run)

    def _to_look_at(self) -> list[str]:
        if not (verdict := self._verdict):
            return []
        items = [f"{item.heading}: {one_line(item.text, 300)}" for item in verdict.attention]
        if verdict.is_complete:
            return items
        outcome = f"{verdict.title}: {verdict.reason}"
        lacks = f"The last follow-up has added nothing, so this is the work before it. {outcome}"
        return [lacks if self._is_as_accepted else outcome, *items]

    def _concerns(self) -> list[str]:
        is_accepted = not self._verdict or self._verdict.is_complete or self._is_as_accepted
        concerns = [] if is_accepted else self._to_look_at()
        if missing := self._missing_start:
            is_uncommitted = missing.intersection(uncommitted_paths(self._git))
            fix = "Commit it" if is_uncommitted else "Merge it, or switch to the branch that has it"
            concerns.append(
                f"The run started from work in {_names(sorted(missing))} that {self._into} lacks. "
                f"{fix}, or only the run's own commits are taken"
            )
        return concerns

    def _require_success(self, outcome: Outcome) -> None:
        if outcome.has_succeeded:
            return
        picking = ["cherry-pick", "-x", *(self._commits_to_pick if self._picks_commits else [])]
        by_hand = shlex.join(["git", *(picking if self._picks_commits else ["merge", self._change.branch])])
        if outcome.conflicts:
            raise Refused(
                f"{self._change.branch} conflicts with {self._into} in {listing(outcome.conflicts, 10)}, "
                f"so nothing was changed; to resolve that by hand, run `{by_hand}`",
                code="merge_conflict",
            )
        said = "".join(f"  │ {line}\n" for line in clip(outcome.output, 4000).splitlines())
        raise GitError(
            f"git or one of your hooks refused the merge, so {self._into} is as it was:\n{said}"
            f"Put that right and merge again, or run `{by_hand}` yourself"
        )


def _not_ready(cause: str, fix: str) -> Refused:
    return Refused(f"{cause}, so nothing was merged; {fix}, and merge again", code="checkout_not_ready")


def _names(paths: Iterable[str]) -> str:
    return listing(map(display_path, paths), 10)
