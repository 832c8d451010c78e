"""What `roundtable do` works out about the project: its sandbox, and what set-up needs in a sandbox."""

from collections.abc import Callable, Mapping
from typing import Any

from roundtable.config.cluster import Needs
from roundtable.config.document import as_plain_text
from roundtable.config.load import load_policy
from roundtable.config.root import Root
from roundtable.config.root_schema import RootConfig
from roundtable.config.task import TaskChoices, load_task_config
from roundtable.config.task_seats import pipeline_agents, with_team
from roundtable.core.errors import ConfigError
from roundtable.doctor.detection.files import Files
from roundtable.doctor.detection.registries import Registries
from roundtable.doctor.detection.survey import files_of, survey
from roundtable.doctor.sandboxes import OR_THE_HOST, strongest_sandbox
from roundtable.workflows.team.preflight import team_needs

ONLY_IN_A_SANDBOX = "the issue's author may not write to the repository, so it is worked on only in a sandbox"


def project_keys(
    root: Root,
    env: Mapping[str, str],
    choices: TaskChoices,
    say: Callable[[str], None],
    *,
    trust: bool,
    files: Files | None = None,
) -> dict[str, Any]:
    """Return keys of config.yaml for what the files and flags leave open. The seats must be chosen.

    They are stored with the run, so a later start has the same sandbox. `files` replace the checkout's.
    """
    config, _ = load_task_config(root, env, choices)
    if choices.must_be_sandboxed and config.sandbox.kind == "host":
        config = config.model_copy(update={"sandbox": config.sandbox.model_copy(update={"kind": None})})
    kind = config.sandbox.kind
    sandbox: dict[str, Any] = {"kind": kind} if choices.must_be_sandboxed else {}
    if config.executor.kind != "local":  # this machine says nothing about the nodes
        if choices.must_be_sandboxed and not kind:
            raise ConfigError(ONLY_IN_A_SANDBOX, fix="name the nodes' with --sandbox")
        return {"sandbox": sandbox} if sandbox else {}
    files = files or files_of(
        root.path, env, committed=not choices.include_uncommitted, commit=choices.start_commit
    )
    if not kind and (choices.is_for_a_team or choices.must_be_sandboxed):
        needs = _needs(root, env, config, choices)
        if not (needs.uses_sandbox or choices.must_be_sandboxed):
            return {}
        advice = f"Set up one of them: {ONLY_IN_A_SANDBOX}" if choices.must_be_sandboxed else OR_THE_HOST
        kind, passed_over = strongest_sandbox(root, config, needs, files, env, advice)
        sandbox["kind"] = kind
        for stronger, reason in passed_over.items():
            say(f"Using {kind}, not a {stronger}: {reason}")
    project = survey(config, files, env, in_container=kind == "container")
    keys = dict(project.extra_keys)
    if kind not in (None, "host") and "allow_hosts" not in config.sandbox.model_fields_set:
        sandbox["allow_hosts"] = _hosts_to_allow(project.registries, trust, say)
        keys["env"] = {name: as_plain_text(value) for name, value in project.registries.variables.items()}
    return keys | ({"sandbox": sandbox} if sandbox else {})


def _needs(root: Root, env: Mapping[str, str], config: RootConfig, choices: TaskChoices) -> Needs:
    if choices.is_for_a_team:
        return team_needs(with_team(config, choices, reviewers=1), load_policy(root, env))
    return Needs(providers=config.providers_of(pipeline_agents(config, choices).values()), runs_commands=True)


def _hosts_to_allow(registries: Registries, trust: bool, say: Callable[[str], None]) -> list[str]:
    """Return the registries' hosts. A repository cannot by itself open the sandbox to a local service."""
    if left_out := [] if trust else registries.unvetted_hosts:
        say(
            f"warning: the repository names {', '.join(left_out)} as a registry, on this machine or its "
            "network; to let the sandbox reach it, add --trust or list it in sandbox.allow_hosts"
        )
    return [host for host in registries.hosts if host not in left_out]
