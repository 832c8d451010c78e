"""The tests' environment and command, as they are given to an agent that edits files."""

import re
from dataclasses import replace

from roundtable.checks.imports import guarded_command, project_packages
from roundtable.checks.shell import Shell
from roundtable.checks.suite import runner_variables
from roundtable.config.schema import Tooling
from roundtable.core.secrets import Redactor, basic_environment, find_secrets
from roundtable.patches.secrets import secret_values
from roundtable.providers.turn import Turn
from roundtable.workspace.tree import WorkingTree

# These grant access although they are not named as a key or a password is.
_GRANTS_ACCESS = re.compile(
    r"(.*_)?(AUTH|AUTHORIZATION|BEARER|COOKIES?|DSN|JWT|SESSION|WEBHOOK|KEYS|CREDS)(_.*)?"
    r"|.*(ASKPASS|CONNECTION_?STRING)|GPG_AGENT_INFO|KRB5CCNAME|KUBECONFIG|GIT_CONFIG_\w+|AWS_CONTAINER_\w+"
    r"|TMUX|STY|NVIM|(SSH|VSCODE|KITTY|WEZTERM|ZELLIJ)_\w+",  # these control the user's terminal or editor
    re.IGNORECASE,
)
_PLACEHOLDER = re.compile(r"\[redacted:(\w+)\]")


def with_test_env(turn: Turn, tree: WorkingTree, redact: Redactor) -> Turn:
    """Return the turn with the tests' environment for the agent's shell, without any secret."""
    if not (turn.mode == "agent" and (place := turn.place) and (tooling := place.tooling)):
        return turn
    shell = Shell(place.workspace, place.test_env, tooling.python, redact, lambda: None, sandbox=turn.sandbox)
    shell = shell.with_declared_env(tooling)
    secret = {
        name
        for name, value in shell.variables.items()
        if _is_secret(name, value, redact) or (name not in tooling.env and _may_be_secret(name, value))
    }
    env = shell.command_env(tooling.test_command, tree, project_packages(tree), runner_variables(tooling))
    variables = {name: value for name, value in env.variables.items() if name not in secret}
    exported = {
        name for name, value in variables.items() - tooling.env.items() if shell.env.get(name) == value
    }
    env = replace(env, variables=variables, exported=frozenset(exported - {*basic_environment(variables)}))
    return turn.model_copy(update={"shell_env": env})


def how_to_test(tooling: Tooling, redact: Redactor) -> str:
    """Return the sentences that tell an agent how to run the tests, or "" if there are none."""
    if not tooling.test_command:
        return ""
    command = guarded_command(redact(tooling.test_command))
    secret = {name for name, value in tooling.env.items() if _is_secret(name, value, redact)}
    secret.update(_PLACEHOLDER.findall(command))
    command = _PLACEHOLDER.sub(r"${\1}", command)
    advice = f"Your shell is set up to run the tests: `{command}`."
    if secret:
        advice += f" A test that needs a secret ({', '.join(sorted(secret))}) may fail in your shell only."
    return advice


def _is_secret(name: str, value: str, redact: Redactor) -> bool:
    return redact(value) != value or bool(find_secrets([(name, value)], ()))


def _may_be_secret(name: str, value: str) -> bool:
    """Return whether a variable that the user has merely exported is better kept from an agent."""
    return bool(_GRANTS_ACCESS.fullmatch(name) or re.search(r"://[^/\s]+@", value) or secret_values(value))
