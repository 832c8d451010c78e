"""Finding out, before any model is paid, whether a run could become a pull request, and where it starts."""

from collections.abc import Iterable, Mapping
from dataclasses import replace

from roundtable.client.launch.task import TaskRequest
from roundtable.client.pull_requests.remote import Remote
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.core.text import listing, one_line, plural
from roundtable.forges.connect import Connection
from roundtable.forges.errors import MissingRight
from roundtable.forges.records import Repository
from roundtable.workspace.branch import current_branch
from roundtable.workspace.git import Git


def writable_repository(connection: Connection) -> Repository:
    """Return the repository. Raises if the token is rejected, or if its account cannot push there."""
    repository = connection.forge.repository()
    if repository.is_archived:
        raise MissingRight(f"{repository.name} is archived, so nothing can be pushed to it")
    if not repository.can_push:
        raise MissingRight(
            f"the token from {connection.token_source} may not push to {repository.name}",
            fix="use a token with write access",
        )
    return repository


def from_the_checkout(
    request: TaskRequest, connection: Connection, root: Root, env: Mapping[str, str]
) -> TaskRequest:
    """Return the request of a run that starts from HEAD. Raises unless the forge has that commit."""
    if request.include_uncommitted:
        raise ConfigError(
            "with --include-uncommitted, the pull request would publish your uncommitted work",
            fix="leave out --pr, and if you want that, run `roundtable pr --include-unpushed` afterwards",
        )
    git, default = Git(root.path, env), writable_repository(connection).default_branch
    head = git.text("rev-parse", "HEAD")
    base, tip = choose_base(git, Remote(git, connection), head, [current_branch(git), default])
    if unpushed := commits_in_words(git, head, f"^{tip}"):
        raise ConfigError(
            f"the pull request would carry work that origin's {base} lacks: {unpushed}",
            fix="push that first, or switch to a branch without it",
        )
    return replace(request, base_branch=base, forge_keys=connection.run_keys)


def from_the_default_branch(
    request: TaskRequest, connection: Connection, root: Root, env: Mapping[str, str]
) -> TaskRequest:
    """Return the request of a run that starts from the forge's default branch, whatever is checked out."""
    git, default = Git(root.path, env), writable_repository(connection).default_branch
    base, tip = choose_base(git, Remote(git, connection), None, [default])
    return replace(request, base_branch=base, start_commit=tip, forge_keys=connection.run_keys)


def choose_base(git: Git, remote: Remote, start: str | None, wanted: Iterable[str | None]) -> tuple[str, str]:
    """Return the name and tip of the first wanted branch on the forge, preferring one that has `start`."""
    names = list(dict.fromkeys(filter(None, wanted)))
    tips = remote.fetch(*names)
    if not (present := [name for name in names if name in tips]):
        raise ConfigError(f"origin has no branch {' or '.join(names)}", fix="push it first")
    base = next((name for name in present if start and git.is_ancestor(start, tips[name])), present[0])
    return base, tips[base]


def commits_in_words(git: Git, *revisions: str) -> str:
    """Return the number and the first subjects of some commits, or "" if there are none."""
    lines = git.text("rev-list", "--format=%x00%h %s", *revisions, "--").split("\n")
    subjects = [one_line(line[1:], 70) for line in lines if line.startswith("\0")]
    return f"{plural(len(subjects), 'commit')} ({listing(subjects, 3)})" if subjects else ""
