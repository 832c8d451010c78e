"""Reads the user's own settings for Codex, which win over those that Roundtable would add."""

import contextlib
import fnmatch
import re
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from roundtable.providers.cli.agent_files import text_of

_POLICY = "shell_environment_policy"


class CodexSettings:
    """The settings in Codex's files and arguments, by dotted name. An unreadable file counts as empty."""

    def __init__(self, env: Mapping[str, str], arguments: Sequence[str], project: Path | None = None) -> None:
        home = Path(env.get("CODEX_HOME") or Path(env.get("HOME", "/"), ".codex"))
        files = [Path("/etc/codex/config.toml"), home / "config.toml"]
        files += [home / f"{name}.config.toml" for name in _values_of("-p", "--profile", arguments)]
        files += [project / ".codex/config.toml"] if project else []
        self.values: dict[str, Any] = {}
        for file in files:
            with contextlib.suppress(ValueError):
                self.values |= _by_dotted_name(tomllib.loads(text_of(file) or ""))
        for setting in _values_of("-c", "--config", arguments):
            try:
                self.values |= _by_dotted_name(tomllib.loads(setting))
            except ValueError:  # Codex then takes the value as text
                name, _, text = setting.partition("=")
                self.values[name] = text
        for model in _values_of("-m", "--model", arguments):
            self.values["model"] = model

    def decides(self, key: str) -> bool:
        """Return whether the user has set this key of Codex's sandbox, or chosen a profile of permissions."""
        return f"sandbox_workspace_write.{key}" in self.values or "default_permissions" in self.values

    def passes_to_shell(self, name: str) -> bool:
        """Return whether Codex would let its shell inherit a variable that is not a basic one, like HOME."""
        if self.values.get(f"{_POLICY}.inherit", "all") != "all" or f"{_POLICY}.set.{name}" in self.values:
            return False
        included = self._patterns("include_only", "include") or ["*"]
        return _matches(name, included) and not _matches(name, self._patterns("exclude", "exclude"))

    def _patterns(self, older_key: str, action: str) -> list[str]:
        """Return the patterns of the `filters` table that have this action, and those of its older list."""
        prefix = f"{_POLICY}.filters."
        found = [key for key, value in self.values.items() if key.startswith(prefix) and value == action]
        listed = self.values.get(f"{_POLICY}.{older_key}")
        return [key.removeprefix(prefix) for key in found] + (listed if isinstance(listed, list) else [])


def _matches(name: str, patterns: Sequence[str]) -> bool:
    return any(fnmatch.fnmatchcase(name.upper(), str(pattern).upper()) for pattern in patterns)


def _values_of(short: str, long: str, arguments: Sequence[str]) -> list[str]:
    """Return the values that are given to an option, in the next word or in its own."""
    return re.findall(rf"\0(?:{short}[\0=]?|{long}[\0=])([^\0]+)", "".join(f"\0{word}" for word in arguments))


def _by_dotted_name(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    found: dict[str, Any] = {}
    for key, value in table.items():
        found |= (
            _by_dotted_name(value, f"{prefix}{key}.") if isinstance(value, dict) else {prefix + key: value}
        )
    return found
