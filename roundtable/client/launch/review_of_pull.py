"""Preparing the review of a pull request: fetching it, and finding an earlier review of the same commits."""

from collections.abc import Callable, Mapping
from dataclasses import replace

from roundtable.client.launch import Launch
from roundtable.client.launch.review import ReviewRequest, prepare
from roundtable.client.launch.task import flag_keys
from roundtable.client.pull_requests.remote import Remote
from roundtable.config.root import Root
from roundtable.core.errors import ConfigError
from roundtable.core.text import clip, one_line
from roundtable.forges.connect import Connection
from roundtable.forges.errors import NotFound
from roundtable.journal.history import is_going, runs_in
from roundtable.journal.records import Run
from roundtable.repo.trust import require_trust
from roundtable.workflows.review.change import Change, ReviewedPull, no_common_base, own_files
from roundtable.workflows.review.facts import Facts
from roundtable.workflows.review.preflight import preflight
from roundtable.workflows.review.strangers_code import (
    ONLY_IN_A_SANDBOX,
    commit_to_compare,
    commit_to_read,
    commit_to_test,
)
from roundtable.workspace.branch import differences
from roundtable.workspace.excludes import is_among
from roundtable.workspace.git import Git
from roundtable.workspace.source import top_of

MAX_DESCRIPTION_CHARS = 4000


def require_consistent(request: ReviewRequest) -> None:
    """Raise `ConfigError` if a request has an argument that does not go with a pull request."""
    if request.ref is not None or request.base is not None or request.uncommitted:
        raise ConfigError("--pr says what is reviewed", fix="leave out REF, --base and --uncommitted")
    if request.sandbox == "host":
        raise ConfigError(ONLY_IN_A_SANDBOX, fix="leave out `--sandbox host`")


def change_of_pull(root: Root, env: Mapping[str, str], connection: Connection, named: str) -> Change:
    """Fetch the pull request with this number or address, and return its change. No ref is changed."""
    site, git = connection.site, Git(top_of(root.path, env), env)
    number = site.number_in(named)
    try:
        pull = connection.forge.pull_request(number)
    except NotFound:
        raise ConfigError(
            f"{site.repository_url} has no pull request {number}, or the token may not see it"
        ) from None
    head_ref, base_ref = f"refs/pull/{number}/head", f"refs/heads/{pull.base_branch}"
    tips = Remote(git, connection).fetch_refs(head_ref, base_ref)
    if missing := {head_ref, base_ref} - tips.keys():
        raise ConfigError(f"origin has no {one_line(min(missing))}, which pull request {number} needs")
    head = tips[head_ref]
    if not (base := git.text("merge-base", tips[base_ref], head, ok=(0, 1))):
        raise no_common_base(git, f"pull request {number}", pull.base_branch, advice="it cannot be merged")
    if not differences(git, base, head):
        raise ConfigError(f"there is nothing to review: {pull.base_branch} has all of pull request {number}")
    _require_own_settings(root, git, base, head, pull.base_branch)
    return Change(
        head=head,
        base=base,
        head_name=f"pull request {number}",
        base_name=pull.base_branch,
        pull=ReviewedPull(
            number=number,
            url=f"{site.repository_url}/{'pull' if site.kind == 'github' else 'pulls'}/{number}",
            description=clip(
                connection.redact(f"{pull.title}\n\n{pull.text}".strip()), MAX_DESCRIPTION_CHARS
            ),
            compared=commit_to_compare(git, base, head),
            tested=commit_to_test(git, base, head),
            read=commit_to_read(git, head),
        ),
    )


def _require_own_settings(root: Root, git: Git, base: str, head: str, base_branch: str) -> None:
    """Refuse to work in a checkout whose .roundtable/ has come from the pull request."""
    ours = [path.casefold() for path in own_files(root, git.env)]
    checked_out = git.text("merge-base", "HEAD", head, ok=(0, 1))
    if checked_out and not git.is_ancestor(checked_out, base):
        changed = differences(git, base, checked_out)
        if any(is_among(path.casefold(), ours) for path in changed):
            raise ConfigError(
                "the pull request is checked out, and it changes .roundtable/, which must not be obeyed",
                fix=f"switch to {base_branch} first",
            )


def prepare_for_pull(
    root: Root,
    env: Mapping[str, str],
    request: ReviewRequest,
    say: Callable[[str], None],
    *,
    connection: Connection,
    change: Change,
    may_reuse: bool,
) -> Launch | Run:
    """Return the launch of a review, or with `may_reuse` an earlier one that is finished.

    So a command that is typed again after a kill repeats no call, and finds what it has posted.
    """
    require_trust(root, env, trust=request.trust)
    if not (run := _earlier_review(root, env, request, change) if may_reuse else None):
        return prepare(root, env, replace(request, forge_keys=connection.run_keys), say, change)
    if is_going(root.folder, run):
        raise ConfigError(f"the review {run.id} of {change.head_name} is still going", fix="wait for its end")
    facts = Facts.model_validate(run.facts)
    say(f"Using the review {run.id} of the same commits. For a new one, first run this without --post.")
    if run.status == "succeeded" and (run.pruned_at or not any(each.problem for each in facts.reviewers)):
        return run
    return Launch(preflight(root, env, facts.choices, run.id, facts.caps_by_flag | request.caps, say))


def _earlier_review(root: Root, env: Mapping[str, str], request: ReviewRequest, change: Change) -> Run | None:
    """Return the newest review of a change that agrees with every flag of the request."""
    flags = flag_keys(request, env)
    for run in (each for each in runs_in(root.folder) if each.kind == "review"):
        earlier = Facts.model_validate(run.facts).choices
        if (
            earlier.change.is_same_as(change)
            and (run.status == "succeeded" or not run.pruned_at)
            and (not request.agents or set(request.agents) == set(earlier.reviewers))
            and all(earlier.keys.flag_keys.get(key) == value for key, value in flags.items())
        ):
            return run
    return None
