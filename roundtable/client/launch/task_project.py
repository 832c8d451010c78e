"""What `roundtable do` works out about the project: a team's sandbox, and what set-up needs in a sandbox."""

from collections.abc import Callable, Mapping
from typing import Any

from roundtable.config.document import as_plain_text
from roundtable.config.load import load_policy
from roundtable.config.root import Root
from roundtable.config.task import TaskChoices, load_task_config
from roundtable.config.task_seats import with_team
from roundtable.doctor.detection.registries import Registries
from roundtable.doctor.detection.survey import files_of, survey
from roundtable.doctor.sandboxes import strongest_sandbox
from roundtable.workflows.team.preflight import team_needs


def project_keys(
    root: Root, env: Mapping[str, str], choices: TaskChoices, say: Callable[[str], None], *, trust: bool
) -> dict[str, Any]:
    """Return keys of config.yaml for what the files and flags leave open. The seats must be chosen.

    They are stored with the run, so a later start has the same sandbox.
    """
    config, _ = load_task_config(root, env, choices)
    if config.executor.kind != "local":  # this machine says nothing about the nodes
        return {}
    files = files_of(root.path, env, committed=not choices.include_uncommitted)
    kind, sandbox = config.sandbox.kind, dict[str, Any]()
    if choices.is_for_a_team and not kind:
        needs = team_needs(with_team(config, choices, reviewers=1), load_policy(root, env))
        if not needs.uses_sandbox:
            return {}
        kind, passed_over = strongest_sandbox(root, config, needs, files, env)
        sandbox["kind"] = kind
        for stronger, reason in passed_over.items():
            say(f"Using {kind}, not a {stronger}: {reason}")
    project = survey(config, files, env, in_container=kind == "container")
    keys = dict(project.extra_keys)
    if kind not in (None, "host") and "allow_hosts" not in config.sandbox.model_fields_set:
        sandbox["allow_hosts"] = _hosts_to_allow(project.registries, trust, say)
        keys["env"] = {name: as_plain_text(value) for name, value in project.registries.variables.items()}
    return keys | ({"sandbox": sandbox} if sandbox else {})


def _hosts_to_allow(registries: Registries, trust: bool, say: Callable[[str], None]) -> list[str]:
    """Return the registries' hosts. A repository cannot by itself open the sandbox to a local service."""
    if left_out := [] if trust else registries.unvetted_hosts:
        say(
            f"warning: the repository names {', '.join(left_out)} as a registry, on this machine or its "
            "network; to let the sandbox reach it, add --trust or list it in sandbox.allow_hosts"
        )
    return [host for host in registries.hosts if host not in left_out]
