"""`doctor`'s check of the forge, the token and its rights. It only reads."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import replace

from roundtable.config.forge import USUAL_VARIABLES
from roundtable.config.load import load_forge, user_defaults
from roundtable.config.root import Root
from roundtable.core.errors import GitError, RoundtableError
from roundtable.doctor.finding import Finding
from roundtable.forges.connect import Connection
from roundtable.forges.errors import MissingRight, NoForge, NoToken, TokenRejected
from roundtable.forges.origin import find_origin, public_kind
from roundtable.workspace.git import Git

_NAMES = {"github": "GitHub", "gitea": "Gitea"}


def examine_forge(root: Root, env: Mapping[str, str]) -> list[Finding]:
    """Check the repository's forge. Without a `forge` section, whatever is wrong is only a warning."""
    here, defaults = (
        load_forge(file, env).model_fields_set for file in (root.config_file, user_defaults(env))
    )
    if not (here or defaults or _may_use_a_forge(root, env)):
        return []
    try:
        with Connection(root, env) as connection:
            return list(_examine(connection))
    except (RoundtableError, OSError) as error:
        if isinstance(error, NoForge | GitError | OSError) and not here:
            return []  # the user's defaults, or their token, are for other repositories
        finding = Finding.from_error("forge", error)
        is_a_problem = here or (defaults and isinstance(error, TokenRejected | NoToken))
        return [finding if is_a_problem else replace(finding, status="warning")]


def _may_use_a_forge(root: Root, env: Mapping[str, str]) -> bool:
    """Return whether there is a reason to look. An unknown server is not contacted without one."""
    try:
        origin = find_origin(Git(root.path, env))
    except (RoundtableError, OSError):
        return False
    return bool(origin and (public_kind(origin.host) or any(map(env.get, USUAL_VARIABLES))))


def _examine(connection: Connection) -> Iterator[Finding]:
    forge, site, token = connection.forge, connection.site, f"the token from {connection.token_source}"
    repository = forge.repository()
    yield Finding("forge", "ok", f"{_NAMES[site.kind]}, {site.repository_url}, with {token}")

    lacks: list[tuple[str, str]] = []  # what is missing, and the fix
    if repository.is_archived:
        lacks.append(("the repository is archived", "unarchive it"))
    elif not repository.can_push:
        lacks.append(("the token's account may not push", "give it write access; `review --pr` needs none"))
    elif not connection.token_may_push():
        right = "contents" if site.kind == "github" else "repository"
        lacks.append((f"{token} may not push", f"give it write access to `{right}`"))
    reads: list[Callable[[], object]] = [
        lambda: forge.labelled_issues("roundtable"),
        lambda: forge.checks(repository.default_branch),
        forge.require_known_writers,
    ]
    for read in reads:
        try:
            read()
        except MissingRight as error:
            lacks.append((error.cause, error.fix))
    yield from (Finding("forge rights", "warning", cause, fix) for cause, fix in lacks)
    if not lacks:
        yield Finding("forge rights", "ok", "may push, and read issues, checks and who may write")
