"""Preparing a review. Like `roundtable do`, it needs no file, and chooses whatever the user has not set."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from roundtable.client.launch import Launch
from roundtable.client.launch.choices_in_words import review_in_words
from roundtable.client.launch.task import TaskRequest, flag_keys, usual_api
from roundtable.client.launch.task_project import project_keys
from roundtable.config.cluster import Needs
from roundtable.config.provider import Provider
from roundtable.config.root import Root
from roundtable.config.root_schema import RootConfig
from roundtable.config.task import TaskChoices, load_task_config
from roundtable.config.task_seats import configured_agent, configured_reviewers, reading_agent
from roundtable.core.errors import ConfigError
from roundtable.doctor.detection.files import CommitFiles, Files
from roundtable.doctor.sandboxes import strongest_sandbox
from roundtable.doctor.seats import find_logins
from roundtable.repo.trust import require_trust
from roundtable.sandbox import Kind
from roundtable.store.project_folder import new_run_id
from roundtable.workflows.review.change import Change, find_change
from roundtable.workflows.review.preflight import preflight
from roundtable.workflows.review.spec import FailOn, ReviewChoices
from roundtable.workflows.review.strangers_code import ONLY_IN_A_SANDBOX
from roundtable.workspace.git import Git
from roundtable.workspace.source import locate, require_repository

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
    keys.found_keys |= request.forge_keys
    config, _ = load_task_config(root, env, keys)
    named = {name: usual_api(name, config, env, flag="--agents") for name in request.agents}
    reviewers = named or _find_reviewers(config, env, must_be_sandboxed=bool(change.pull))
    keys.found_keys["providers"] = {
        name: provider.model_dump(exclude_unset=True)
        for name, provider in reviewers.items()
        if provider and provider != config.all_providers.get(name)
    }
    files = None
    if change.pull:  # the checkout may be at the pull request, which must not choose the hosts to allow
        files = CommitFiles(locate(root.path, env), Git(root.path, env), change.base)
        # As a flag, so that no later change to a file moves the review to the host.
        keys.flag_keys["sandbox"] = {
            "kind": _sandbox_for_a_pull(root, env, keys, list(reviewers), files, say)
        }
    keys.found_keys |= project_keys(root, env, keys, say, trust=request.trust, files=files)

    choices = ReviewChoices(change=change, reviewers=list(reviewers), fail_on=request.fail_on, keys=keys)
    spec = preflight(root, env, choices, new_run_id(), request.caps, say)
    for line in review_in_words(spec):
        say(line)
    root.create()
    return Launch(spec)


def _sandbox_for_a_pull(
    root: Root,
    env: Mapping[str, str],
    keys: TaskChoices,
    reviewers: list[str],
    files: Files,
    say: Callable[[str], None],
) -> Kind:
    """Return the sandbox that the user has chosen, or else the strongest that works."""
    config, _ = load_task_config(root, env, keys)
    if config.sandbox.kind and config.sandbox.kind != "host":
        return config.sandbox.kind
    if config.executor.kind != "local":
        raise ConfigError(ONLY_IN_A_SANDBOX, fix="name the nodes' with --sandbox")
    needs = Needs(
        providers=config.providers_of(reading_agent(config, name) for name in reviewers), runs_commands=True
    )
    kind, passed_over = strongest_sandbox(
        root, config, needs, files, env, f"Set up one of them: {ONLY_IN_A_SANDBOX}"
    )
    for stronger, reason in passed_over.items():
        say(f"Using {kind}, not a {stronger}: {reason}")
    return kind


def _find_reviewers(
    config: RootConfig, env: Mapping[str, str], *, must_be_sandboxed: bool
) -> dict[str, Provider | None]:
    """Return the files' reviewers, or else two vendors that are logged in, each with its provider."""
    if configured := configured_reviewers(config):
        return dict.fromkeys(configured)
    logins = find_logins(
        config, env, is_sandboxed=must_be_sandboxed or config.sandbox.kind not in (None, "host")
    )
    if not logins.ready and (writer := configured_agent(config, "writes", for_a_team=False)):
        return {writer: None}
    best = logins.best()
    return {each.name: each.provider for each in (best, logins.partner_for(best))}
