"""Checking a review's configuration and building its spec, before any model is called."""

from collections.abc import Callable, Mapping
from functools import partial

from roundtable.checks.imports import bypasses_import_guard
from roundtable.config.cluster import Needs
from roundtable.config.provider import Provider
from roundtable.config.root import Root
from roundtable.config.schema import Agent, Mode
from roundtable.config.task import load_task_config
from roundtable.config.task_seats import reading_agent
from roundtable.core.errors import ConfigError
from roundtable.executors.environment import RunEnvironment
from roundtable.providers import cli_for
from roundtable.providers.request_factory import price_warnings, small_model_warnings
from roundtable.workflows.review.change import own_files
from roundtable.workflows.review.spec import ReviewChoices, ReviewSpec
from roundtable.workflows.review.strangers_code import ONLY_IN_A_SANDBOX, without_secrets
from roundtable.workspace.copies import files_to_copy, secrets_among
from roundtable.workspace.source import locate
from roundtable.workspace.workspace import Workspace


def preflight(
    root: Root,
    env: Mapping[str, str],
    choices: ReviewChoices,
    run_id: str,
    caps: dict[str, float],
    say: Callable[[str], None],
) -> ReviewSpec:
    """Return the spec of a new or resumed review. Raises `ConfigError` with what is wrong."""
    config, document = load_task_config(root, env, choices.keys)
    warnings: list[str] = []
    if choices.change.pull:
        config, warnings = without_secrets(config, env)
    environment = RunEnvironment(config, document, env, root.folder, default_sandbox="host")
    if choices.change.pull and environment.sandbox.is_host:
        raise ConfigError(ONLY_IN_A_SANDBOX, fix="name one with --sandbox")
    source, copies = locate(root.path, env), list[str]()
    for index, pattern in enumerate(config.copy_files):
        with document.errors_at("copy_files", index):
            copies += files_to_copy(source, pattern)
    environment.add_copies(copies, secrets_among(source, copies))
    if bypasses_import_guard(config.test_command):
        raise ConfigError(
            "with -I, -E or `env -i` in test_command, Python could import the checkout's code in place of "
            "the reviewed code",
            fix="remove that",
        )

    agents = {name: reading_agent(config, name) for name in choices.reviewers}
    providers = config.providers_of(agents.values())
    warnings += environment.require_ready(Needs(providers=providers, runs_commands=True))
    factory = environment.request_factory(root.path, say)
    for name in providers:
        with document.errors_at("providers", name):
            factory.require_usable(name)
    seats = {
        name: factory.templates(agent, partial(_mode, agent, providers)) for name, agent in agents.items()
    }

    warnings += small_model_warnings(seats) + price_warnings(seats)
    if choices.change.lacks_uncommitted_work:
        warnings.append("your uncommitted changes are not reviewed; for those, add --uncommitted")
    workspace = Workspace(
        run_id=run_id,
        run_folder=root.folder.path / run_id,
        path=root.folder.workspace(run_id, source.checkout, env),
        shared_folder=root.folder.shared(run_id, source.checkout, env),
        source=source,
        borrowed=copies + own_files(root, env),
        env=environment.git_env,
    )
    return ReviewSpec(
        run_id=run_id,
        folder=root.folder,
        budget=config.budget.with_caps(caps),
        secrets=environment.secrets,
        notify=environment.notify_setup(root.path),
        warnings=warnings,
        choices=choices,
        seats=seats,
        workspace=workspace,
        test_setup=environment.test_setup,
        caps_by_flag=caps,
    )


def _mode(agent: Agent, providers: Mapping[str, Provider], name: str) -> Mode:
    """Let a reviewer read the repository if its CLI can be kept from writing, or if the user says so."""
    if agent.mode == "answer" or not providers[name].has_tools:
        return "answer"
    return "read" if agent.mode == "read" or cli_for(providers[name]).reads_by_default() else "answer"
