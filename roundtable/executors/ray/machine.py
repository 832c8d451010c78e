"""A node's own environment: its variables, keys, logins and sandbox."""

import re
from collections.abc import Mapping
from typing import Any

from roundtable.config.cluster import JobConfig
from roundtable.config.provider import Provider
from roundtable.core.errors import ConfigError
from roundtable.core.secrets import Redactor, command_environment, find_secrets, secret_part
from roundtable.executors.ray.repo_cache import node_folder
from roundtable.sandbox import sandbox_config
from roundtable.store.project_folder import ProjectFolder

_PLACEHOLDER = re.compile(r"\[redacted:([^\]\s]+)\]")


class Machine:
    """The environment of the node that a job runs on. `env` is the one that `ray start` was given."""

    def __init__(self, job_config: JobConfig, env: Mapping[str, str]) -> None:
        self._key_names, self._secrets = job_config.key_names, find_secrets(env.items(), job_config.key_names)
        self.env = {name: value for name, value in env.items() if not name.startswith("RAY_")}
        self.folder = node_folder(env)
        self.sandbox = sandbox_config(job_config.sandbox, "host", self.env, ProjectFolder(self.folder))

    @property
    def redact(self) -> Redactor:
        return Redactor(self._secrets)

    def command_env(self, extra: Mapping[str, str]) -> dict[str, str]:
        """Return the environment for set-up and test commands on this node."""
        return command_environment(self.env, extra, self._key_names)

    def fill(self, text: str) -> str:
        """Replace each `[redacted:NAME]` placeholder in the text with this node's value for NAME.

        Use it only on text that the user wrote. An agent could write a placeholder to obtain any variable.
        """

        def value_of(mark: re.Match[str]) -> str:
            if not (value := secret_part(mark[1], self.env.get(mark[1], ""))):
                raise ConfigError(f"no job carries the secret {mark[1]}", fix="export it before `ray start`")
            self._secrets = self._secrets | {value: mark[1]}
            return value

        return _PLACEHOLDER.sub(value_of, text)

    def filled(self, value: Any) -> Any:
        """Apply `fill` to every string value in a JSON-like structure."""
        if isinstance(value, dict):
            return {key: self.filled(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.filled(item) for item in value]
        return self.fill(value) if isinstance(value, str) else value

    def provider(self, given: Provider) -> Provider:
        """Return a provider's settings with this node's secrets filled in."""
        return Provider.model_validate(self.filled(given.model_dump()))
