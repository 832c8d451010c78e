"""Fetching from `origin` and pushing one branch to it, whatever the user's git settings would add to that."""

import re
from dataclasses import replace

from roundtable.core.errors import GitError, RoundtableError
from roundtable.core.text import one_line
from roundtable.forges.connect import Connection
from roundtable.forges.errors import ForgeDown, MissingRight, TokenRejected
from roundtable.workspace.branch import differences
from roundtable.workspace.filters import LFS, attributes_of
from roundtable.workspace.git import Git

STALL_S = 60
_DOWN = re.compile(
    r"Could not resolve host|(Failed to|Couldn't|Could not) connect|Connection (refused|reset|closed)"
    r"|timed out|Empty reply|Recv failure|too slow|is unreachable|early EOF"
    r"|(returned error:|HTTP) (5\d\d|429)"
)


class Remote:
    """The forge's copy of a repository."""

    def __init__(self, git: Git, connection: Connection) -> None:
        self._local, self._connection = git, connection
        settings = (
            "remote.origin.mirror=false",
            "push.pushOption=",
            f"credential.{connection.site.url}.helper=",  # or a rejected token would erase the user's login
            "http.lowSpeedLimit=1",
            f"http.lowSpeedTime={STALL_S}",
        )
        options = (*git.options, *(word for setting in settings for word in ("-c", setting)))
        self._git = connection.with_token(replace(git, options=options, env={**git.env, "GIT_ASKPASS": ""}))

    def fetch(self, *branches: str) -> dict[str, str]:
        """Fetch those of the branches that exist, and return their tips. No ref is changed."""
        tips = self.fetch_refs(*(f"refs/heads/{branch}" for branch in branches))
        return {ref.removeprefix("refs/heads/"): commit for ref, commit in tips.items()}

    def fetch_refs(self, *refs: str) -> dict[str, str]:
        """Do the same for refs that are given by their full names."""
        listed = (line.split("\t") for line in self._run("ls-remote", "origin", *refs).split("\n") if line)
        tips = {ref: commit for commit, ref in listed if ref in refs}
        if missing := {commit for commit in tips.values() if not self._local.commit_id(commit)}:
            options = "--no-tags", "--no-prune", "--no-recurse-submodules", "--no-write-fetch-head"
            self._run("fetch", "--quiet", *options, "--refmap=", "origin", *missing)
        return tips

    def push(self, commit: str, branch: str, since: str) -> None:
        """Create a branch or add to it. `since` is a commit that the forge has."""
        # Git LFS uploads from a hook, and hooks are off, since they would be given the token.
        paths = differences(self._local, since, commit)
        if any(each.filter == LFS for each in attributes_of(self._local, paths, commit).values()):
            self._run("lfs", "push", "origin", commit, pushing=branch)
        options = "--no-follow-tags", "--no-recurse-submodules", "--no-signed"
        self._run("push", "--quiet", *options, "origin", f"{commit}:refs/heads/{branch}", pushing=branch)

    def _run(self, *args: str, pushing: str = "") -> str:
        try:
            return self._git.text(*args)
        except GitError as error:
            if error.code != "git":
                raise
            said = str(error).partition(f"{self._git.cwd}: ")[2]
            raise self._named(self._connection.redact(said), pushing) from None

    def _named(self, said: str, pushing: str) -> RoundtableError:
        """Return the error that git's words stand for."""
        site, token = self._connection.site, self._connection.token_source
        words = one_line(re.sub(r"(?m)^(hint:|To |error: failed to push).*|^remote:", "", said), 600)
        if "[rejected]" in said or "cannot lock ref" in said:
            return GitError(f"someone has just pushed to {pushing}", fix="try again", code="branch_busy")
        if "[remote rejected]" in said:
            if re.search("protected|GH006|GH013|rule violation", said, re.IGNORECASE):
                cause = f"the branch {pushing} is protected on {site.host}, so the push was refused ({words})"
                return MissingRight(cause, fix="let the token's account push to roundtable/*")
            return GitError(f"{site.host} refused the push of {pushing} ({words})", code="push_refused")
        if re.search("Authentication failed|could not read (Username|Password)|returned error: 401", said):
            cause = f"{site.host} rejects the token from {token}, which may have expired"
            return TokenRejected(cause, fix="make a new one")
        if re.search("returned error: 403|Permission (to .* )?denied", said):
            doing = "push to" if pushing else "fetch from"
            return MissingRight(f"git may not {doing} {site.repository} ({words})")
        if re.search(r"returned error: 30\d", said):  # git follows no redirect while it has the token
            return GitError(
                f"{site.host} redirects git away from {site.repository}, as after a rename or a move",
                fix="give origin the new address, with `git remote set-url origin ADDRESS`",
            )
        if _DOWN.search(said):
            return ForgeDown(f"git cannot reach {site.host} ({words})", fix="try again later")
        return GitError(f"git could not {f'push {pushing} to' if pushing else 'fetch from'} origin: {words}")
