"""Preparing a review. Like `roundtable do`, it needs no file, and chooses whatever the user has not set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from roundtable.client.launch import Launch
from roundtable.client.launch.choices_in_words import review_in_words
from roundtable.client.launch.task import TaskRequest, flag_keys, usual_api
from roundtable.client.launch.task_project import project_keys
from roundtable.config.provider import Provider
from roundtable.config.root import Root
from roundtable.config.root_schema import RootConfig
from roundtable.config.task import TaskChoices, load_task_config
from roundtable.config.task_seats import configured_agent, configured_reviewers
from roundtable.core.errors import ConfigError
from roundtable.doctor.seats import find_logins
from roundtable.repo.trust import require_trust
from roundtable.store.project_folder import new_run_id
from roundtable.workflows.review.change import Change, find_change
from roundtable.workflows.review.preflight import preflight
from roundtable.workflows.review.spec import FailOn, ReviewChoices
from roundtable.workspace.source import require_repository

MAX_REVIEWERS = 10


@dataclass(frozen=True)
class ReviewRequest(TaskRequest):
    """The arguments of `roundtable review`. Those for the agents, tests and caps are as for `do`."""

    ref: str | None = None
    base: str | None = None
    uncommitted: bool = False
    fail_on: FailOn = "confirmed"


def change_of(root: Root, env: Mapping[str, str], request: ReviewRequest) -> Change:
    """Return the change that a request names. Raises `ConfigError` if there is none."""
    require_repository(root.path, env)
    return find_change(root, env, request.ref, request.base, uncommitted=request.uncommitted)


def prepare(
    root: Root,
    env: Mapping[str, str],
    request: ReviewRequest,
    say: Callable[[str], None],
    change: Change | None = None,
) -> Launch:
    """Return the launch of a new review, and `say` what was chosen for it. `change` is from `change_of`."""
    if not all(request.agents) or len(set(request.agents)) > MAX_REVIEWERS:
        raise ConfigError(
            f"--agents takes 1 to {MAX_REVIEWERS} names", fix="write it as --agents claude,codex"
        )
    change = change or change_of(root, env, request)
    require_trust(root, env, trust=request.trust)
    root.reader.verify()

    keys = TaskChoices(text="", include_uncommitted=request.uncommitted, flag_keys=flag_keys(request, env))
    config, _ = load_task_config(root, env, keys)
    named = {name: usual_api(name, config, env, flag="--agents") for name in request.agents}
    reviewers = named or _find_reviewers(config, env)
    keys.found_keys["providers"] = {
        name: provider.model_dump(exclude_unset=True)
        for name, provider in reviewers.items()
        if provider and provider != config.all_providers.get(name)
    }
    keys.found_keys |= project_keys(root, env, keys, say, trust=request.trust)

    choices = ReviewChoices(change=change, reviewers=list(reviewers), fail_on=request.fail_on, keys=keys)
    spec = preflight(root, env, choices, new_run_id(), request.caps, say)
    for line in review_in_words(spec):
        say(line)
    root.create()
    return Launch(spec)


def _find_reviewers(config: RootConfig, env: Mapping[str, str]) -> dict[str, Provider | None]:
    """Return the files' reviewers, or else two vendors that are logged in, each with its provider."""
    if configured := configured_reviewers(config):
        return dict.fromkeys(configured)
    logins = find_logins(config, env, is_sandboxed=config.sandbox.kind not in (None, "host"))
    if not logins.ready and (writer := configured_agent(config, "writes", for_a_team=False)):
        return {writer: None}
    best = logins.best()
    return {each.name: each.provider for each in (best, logins.partner_for(best))}
