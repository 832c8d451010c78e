"""Choosing the two commits whose difference is reviewed."""

import tempfile
from collections.abc import Mapping
from pathlib import Path

from pydantic import BaseModel

from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line
from roundtable.workspace.branch import differences
from roundtable.workspace.excludes import is_among
from roundtable.workspace.git import Git, display_path
from roundtable.workspace.source import locate, uncommitted_paths
from roundtable.workspace.start import snapshot_checkout
from roundtable.workspace.workspace import Workspace

_USUAL_BRANCHES = ("main", "master", "trunk", "develop")
_VERIFY = ("rev-parse", "-q", "--verify", "--end-of-options")


class ReviewedPull(BaseModel):
    """The pull request that a change is. `strangers_code` makes its three commits."""

    number: int
    url: str
    description: str  # its title and text
    compared: str  # the commit whose diff from the base is shown
    tested: str  # the commit on which the findings' tests run
    read: str  # the commit in the reviewers' worktrees


class Change(BaseModel):
    """What is reviewed. It is fixed at the start, so the user may go on working."""

    head: str
    base: str
    head_name: str
    base_name: str
    lacks_uncommitted_work: bool = False
    pull: ReviewedPull | None = None

    @property
    def title(self) -> str:
        return f"{self.head_name} against {self.base_name}"

    @property
    def compared(self) -> str:
        return self.pull.compared if self.pull else self.head

    @property
    def tested(self) -> str:
        return self.pull.tested if self.pull else self.head

    @property
    def read(self) -> str:
        return self.pull.read if self.pull else self.head

    def is_same_as(self, other: "Change") -> bool:
        """Return whether both are the same commits, of the same pull request if they are of any."""
        urls = {each.pull and each.pull.url for each in (self, other)}
        return (self.base, self.head) == (other.base, other.head) and len(urls) == 1


def find_change(
    root: Root, env: Mapping[str, str], ref: str | None, base: str | None, *, uncommitted: bool
) -> Change:
    """Return the change that the arguments name. Raise `ConfigError` if there is none, or it is empty."""
    git, ours = Git(root.path, env), own_files(root, env)
    head = _commit(git, "HEAD" if ref is None else ref)
    is_checked_out = head == git.commit_id("HEAD")
    if uncommitted and not is_checked_out:
        raise ConfigError(
            f"--uncommitted reviews your checkout, which is not at `{ref}`", fix="leave one out"
        )
    name = ref or git.text("branch", "--show-current") or "HEAD"
    if uncommitted:
        head, name = _snapshot(root, env, ours), f"{name} with uncommitted work"
    if base is None:
        base = _default_branch(git, head)
    if not (start := _merge_base(git, _commit(git, base), head)):
        raise no_common_base(git, ref or "HEAD", base)
    is_dirty = is_checked_out and any(not is_among(path, ours) for path in uncommitted_paths(git))
    change = Change(
        head=head,
        base=start,
        head_name=display_path(name),
        base_name=display_path(base),
        lacks_uncommitted_work=is_dirty and not uncommitted,
    )
    if not differences(git, start, head):
        fix = "add --uncommitted" if change.lacks_uncommitted_work else "name an older commit with --base"
        raise ConfigError(f"there is nothing to review: the diff of {change.title} is empty", fix=fix)
    return change


def own_files(root: Root, env: Mapping[str, str]) -> list[str]:
    """Return the paths of Roundtable's files in the checkout, which are no part of any change."""
    top = locate(root.path, env).checkout or root.path
    files = (root.own_folder, *root.database_files)
    return [str(file.relative_to(top)) for file in files if file.is_relative_to(top)]


def _commit(git: Git, name: str) -> str:
    commit = "" if "\0" in name else git.text(*_VERIFY, f"{name}^{{commit}}", ok=(0, 1, 128))
    if not commit.isalnum():  # git answers `^main` and `main..work` too, with a `^` among the ids
        fix = "for a range, write `review B --base A`" if ".." in name else "see `git branch --all`"
        raise ConfigError(f"there is no branch or commit `{one_line(name, 200)}`", fix=fix)
    return commit


def _merge_base(git: Git, one: str, other: str) -> str:
    return git.text("merge-base", one, other, ok=(0, 1))


def _default_branch(git: Git, head: str) -> str:
    """Return the default branch: the local one or origin's, whichever `head` has left more lately."""
    of_origin = git.text("symbolic-ref", "-q", "refs/remotes/origin/HEAD", ok=(0, 1))
    configured = git.text("config", "init.defaultBranch", ok=(0, 1))
    for name in filter(None, (of_origin.removeprefix("refs/remotes/origin/"), configured, *_USUAL_BRANCHES)):
        tips = {name: git.commit_id(f"refs/heads/{name}")}
        tips[f"origin/{name}"] = git.commit_id(f"refs/remotes/origin/{name}")
        bases = {branch: _merge_base(git, tip, head) for branch, tip in tips.items() if tip}
        # On the default branch itself, the change is what has not been pushed.
        if behind := [branch for branch, base in bases.items() if base not in ("", head)]:
            return behind[0] if git.is_ancestor(bases[behind[-1]], bases[behind[0]]) else behind[-1]
        if bases:
            return next(iter(bases))
    raise ConfigError(
        f"there is no default branch to compare with, such as {' or '.join(_USUAL_BRANCHES[:2])}",
        fix="name one with --base, or give `--uncommitted --base HEAD` for your uncommitted work alone",
    )


def no_common_base(git: Git, ref: str, base: str, advice: str = "name another with --base") -> ConfigError:
    is_shallow = git.text("rev-parse", "--is-shallow-repository") == "true"
    fix = "this clone is shallow, so run `git fetch --unshallow`" if is_shallow else advice
    return ConfigError(f"`{ref}` and `{base}` have no common base", fix=fix)


def _snapshot(root: Root, env: Mapping[str, str], ours: list[str]) -> str:
    """Commit the user's files as they are. Their index and their branches stay untouched."""
    with tempfile.TemporaryDirectory(prefix="roundtable-") as scratch:
        folder, source = Path(scratch), locate(root.path, env)
        workspace = Workspace(
            run_id="", run_folder=folder, path=folder, source=source, borrowed=ours, env=dict(env)
        )
        workspace.initialise()
        return snapshot_checkout(workspace)
