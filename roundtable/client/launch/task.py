"""Preparing a run of `roundtable do`, which needs no file: it chooses whatever the user has not set."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from roundtable.client.launch import Launch, RunChanges, pipeline, table
from roundtable.client.launch.choices_in_words import choices_in_words
from roundtable.client.launch.task_attempts import spread_attempts
from roundtable.client.launch.task_project import ONLY_IN_A_SANDBOX, project_keys
from roundtable.config.backends import SDKS
from roundtable.config.context_files import read_context_file
from roundtable.config.document import as_plain_text
from roundtable.config.load import secrets_of
from roundtable.config.provider import Provider
from roundtable.config.root import Root
from roundtable.config.root_schema import RootConfig
from roundtable.config.schema import MAX_ATTEMPTS
from roundtable.config.sections import suggest
from roundtable.config.task import TaskChoices, TaskIssue, load_task_config
from roundtable.config.task_seats import SIDES, configured_agent
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import Redactor, find_secrets
from roundtable.doctor.providers import usual_providers
from roundtable.doctor.seats import Candidate, find_logins
from roundtable.repo.trust import require_trust
from roundtable.sandbox import Kind
from roundtable.workflows.pipeline.inputs import from_task
from roundtable.workflows.pipeline.preflight import PipelinePreflight
from roundtable.workspace.branch import current_branch
from roundtable.workspace.git import Git
from roundtable.workspace.source import require_repository

MAX_TASK_CHARS = 100_000


@dataclass(frozen=True)
class TaskRequest(RunChanges):
    """The arguments of `roundtable do`."""

    text: str = ""
    agents: Sequence[str] = ()  # who writes, and then who checks if that is another
    quick: bool = False
    team: bool = False
    implementers: int | None = None
    attempts: int | None = None
    confirm_plan: bool = False
    context: Sequence[Path] = ()
    sandbox: Kind | None = None
    test_command: str | None = None
    setup_command: str | None = None
    include_uncommitted: bool = False
    pull_request: Literal["ready", "draft"] | None = None
    is_unattended: bool = False  # set by the backlog
    # `client.pull_requests` sets these.
    issue: TaskIssue | None = None
    start_commit: str | None = None  # in place of HEAD
    base_branch: str | None = None  # in place of the current branch
    forge_keys: Mapping[str, object] = field(default_factory=dict)  # they keep the token from the run


def prepare(root: Root, env: Mapping[str, str], request: TaskRequest, say: Callable[[str], None]) -> Launch:
    """Return the launch of a new run, and `say` what was chosen for it. A refusal changes nothing."""
    launch, choices = preflight_task(root, env, request, say)
    for line in choices_in_words(launch.spec, choices):
        say(line)
    root.create()
    return launch


def preflight_task(
    root: Root,
    env: Mapping[str, str],
    request: TaskRequest,
    say: Callable[[str], None],
    *,
    fetch_models: bool = True,
) -> tuple[Launch, TaskChoices]:
    """Make and check every choice for a new run. Nothing is written in the repository."""
    _require_consistent(request)
    require_repository(root.path, env)
    require_trust(root, env, trust=request.trust)
    root.reader.verify()
    choices = choose(root, env, request, say)
    if request.team:
        wanted = table.TableRequest(
            goal=choices.text, auto=True, changes=request, task=choices, fetch_models=fetch_models
        )
        return table.prepare(root, env, wanted, say), choices
    preflight = PipelinePreflight(from_task(root, env, choices), env, say, fetch_models=fetch_models)
    return pipeline.launch(preflight, None, request), choices


def _require_consistent(request: TaskRequest) -> None:
    if not request.text.strip():
        raise ConfigError("the task is empty", fix='say what to do, as in `roundtable do "Fix the typo"`')
    if len(request.text) > MAX_TASK_CHARS:
        raise ConfigError(
            f"the task is over the limit of {MAX_TASK_CHARS:,} characters",
            fix="give documents with --context",
        )
    if "\0" in request.text:
        raise ConfigError("the task holds a NUL character", fix="give it as UTF-8 text")
    if len(request.agents) > len(SIDES) or not all(request.agents):
        raise ConfigError("--with takes who writes and who checks", fix="write it as --with claude,codex")
    if request.issue and request.issue.is_by_a_stranger and request.sandbox == "host":
        raise ConfigError(ONLY_IN_A_SANDBOX, fix="leave out `--sandbox host`")
    if request.implementers and not request.team:
        raise ConfigError("--implementers is for a team", fix="add --team")
    if request.attempts is not None and not 1 <= request.attempts <= MAX_ATTEMPTS:
        raise ConfigError(f"--attempts takes a number from 1 to {MAX_ATTEMPTS}")
    if request.quick and (request.team or request.confirm_plan):
        other = "--team" if request.team else "--confirm-plan"
        raise ConfigError(f"--quick skips the plan, which {other} needs", fix="leave one of them out")


def choose(
    root: Root, env: Mapping[str, str], request: TaskRequest, say: Callable[[str], None]
) -> TaskChoices:
    """Return the request as it is stored, with the agents and the sandbox that were found for it."""
    choices = TaskChoices(
        text=request.text.strip(),
        is_for_a_team=request.team,
        skips_plan=request.quick,
        include_uncommitted=request.include_uncommitted,
        context_files=[
            read_context_file(path, lambda text: say(f"warning: {text}")) for path in request.context
        ],
        implementers=request.implementers,
        flag_keys=flag_keys(request, env),
        found_keys=dict(request.forge_keys),
        issue=request.issue,
        pull_request=request.pull_request,
        is_unattended=request.is_unattended,
        start_commit=request.start_commit,
        base_branch=request.base_branch or current_branch(Git(root.path, env)),
    )
    config, _ = load_task_config(root, env, choices)
    if request.agents:
        found = {name: provider for name in request.agents if (provider := usual_api(name, config, env))}
        choices.seats, choices.seats_are_named = (request.agents[0], request.agents[-1]), True
    else:
        seats = _find_seats(config, env, choices)
        found = {each.name: each.provider for each in seats if each.name not in config.agents}
        choices.seats = (seats[0].name, seats[1].name)
    if request.attempts:
        choices.attempts, found = spread_attempts(request.attempts, config, env, choices, found)
    added = {name: each for name, each in found.items() if each != config.all_providers.get(name)}
    choices.found_keys["providers"] = {
        name: each.model_dump(exclude_unset=True) for name, each in added.items()
    }
    choices.found_keys |= project_keys(root, env, choices, say, trust=request.trust)
    if choices.must_be_sandboxed:  # as a flag, so that no file can move a follow-up to the host
        choices.flag_keys["sandbox"] = {"kind": choices.found_keys["sandbox"]["kind"]}
    # The store would redact them anyway, and then a resume would see another task than this start did.
    redact = Redactor(secrets_of(config, env))
    choices.text = redact(choices.text)
    for file in choices.context_files:
        file.text = redact(file.text)
    return choices


def flag_keys(request: TaskRequest, env: Mapping[str, str]) -> dict[str, Any]:
    """Return the flags that stand for keys of config.yaml. A secret is replaced by its variable."""
    secrets = {value: name for value, name in find_secrets(env.items(), ()).items() if env[name] == value}

    def as_written(command: str) -> str:
        command = as_plain_text(command)
        for value in sorted(secrets, key=len, reverse=True):
            command = command.replace(value, f"${{{secrets[value]}}}")
        return command

    keys = {
        "test_command": request.test_command and as_written(request.test_command),
        "setup_command": request.setup_command and as_written(request.setup_command),
        "sandbox": request.sandbox and {"kind": request.sandbox},
        "confirm_plan": request.confirm_plan,
    }
    return {key: value for key, value in keys.items() if value}


def usual_api(name: str, config: RootConfig, env: Mapping[str, str], flag: str = "--with") -> Provider | None:
    """Return the API that a name in a flag stands for, or None if the configuration knows the name."""
    known, usual = [*config.agents, *config.all_providers], usual_providers(env)
    if name in known:
        return None
    if name not in usual:
        for sdk_name, sdk in SDKS.items():
            if sdk.key_variable and name == (sdk.provider_name or sdk_name):
                raise ConfigError(f"{flag}: `{name}` needs a key", fix=f"export it in {sdk.key_variable}")
        raise ConfigError(f"{flag}: no agent is named `{name}`", fix=suggest(name, [*known, *usual]))
    return usual[name]


def _find_seats(
    config: RootConfig, env: Mapping[str, str], choices: TaskChoices
) -> tuple[Candidate, Candidate]:
    """Return who writes and who checks. Logins are looked for only if the files leave a side empty."""
    for_a_team = choices.is_for_a_team

    def candidate(key: str | None) -> Candidate | None:
        agent = config.agents[key] if key else None
        return Candidate(key, config.all_providers[agent.provider], agent.model) if key and agent else None

    writer, checker = (candidate(configured_agent(config, side, for_a_team=for_a_team)) for side in SIDES)
    if writer and checker:
        return writer, checker
    kind = config.sandbox.kind
    is_sandboxed = choices.must_be_sandboxed or (kind != "host" if kind else for_a_team)
    logins = find_logins(config, env, is_sandboxed=is_sandboxed)
    writer = writer or (logins.partner_for(checker) if checker else logins.best())
    return writer, checker or logins.partner_for(writer)
