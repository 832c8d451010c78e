"""Finds OpenCode's named agents, and keeps only the parts of a definition that are safe for a seat."""

import math
import os
import re
from collections.abc import Iterator, Mapping
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Any, NamedTuple

from roundtable.config.schema import Mode
from roundtable.core.jsonc import parse_jsonc
from roundtable.providers.cli.agent_files import (
    is_name,
    mapping,
    markdown_agents,
    project_folders,
    text_of,
)
from roundtable.providers.failures import ProviderError

CONFIG = "OPENCODE_CONFIG_CONTENT"
CONFIG_FILES = ("opencode.json", "opencode.jsonc")
BUILT_IN = ("build", "plan", "general", "explore")
INTERNAL = ("compaction", "summary", "title")
READ_TOOLS, WEB_TOOLS = ("read", "grep", "glob"), ("webfetch", "websearch")
TOOLS: dict[Mode, tuple[str, ...]] = {
    "answer": (),
    "read": (*READ_TOOLS, *WEB_TOOLS),
    "agent": (*READ_TOOLS, *WEB_TOOLS, "edit", "bash", "todowrite"),
}
DEFAULT_RULES = {"*": "allow", "read": {"*.env": "ask", "*.env.*": "ask", "*.env.example": "allow"}}
BUILT_IN_RULES = {
    "plan": {"edit": "deny"},
    "general": {"todowrite": "deny"},
    "explore": {"edit": "deny", "todowrite": "deny"},
}
NEWER_SPELLINGS = {"system": "prompt", "disabled": "disable", "model": "model"}
MODEL_SETTINGS = ("model", "variant", "reasoningEffort", "textVerbosity")
SAMPLING_SETTINGS = ("temperature", "top_p")
_FILE_REFERENCE = re.compile(r"\{file:([^}\0]+)\}")


class Layer(NamedTuple):
    """One source of OpenCode's configuration: a JSON file, or a folder's Markdown agents in the same form."""

    config: dict[str, Any]
    from_project: bool = False  # OpenCode is told not to load the project's layers
    folder: Path | None = None  # the base for `{file:...}` paths; None if the layer is no JSON file

    def section(self, name: str) -> dict[str, Any]:
        return mapping(self.config.get(name))


class Configuration:
    """OpenCode's configuration for one project, read from the user's files and the project's."""

    def __init__(self, env: Mapping[str, str], project: Path) -> None:
        self._folders = project_folders(project)
        self._layers = list(_layers(env, self._folders))
        self._definitions: dict[str, list[tuple[Layer, dict[str, Any]]]] = {name: [] for name in BUILT_IN}
        for section in ("agent", "mode"):  # `mode` is the older spelling, and is applied last
            for layer in self._layers:
                for name, fields in layer.section(section).items():
                    if is_name(name) and name not in INTERNAL and isinstance(fields, dict):
                        self._definitions.setdefault(name, []).append((layer, fields))

    @property
    def agents(self) -> list[str]:
        """The names of the agents that are not disabled."""
        return sorted(name for name in self._definitions if self._field(name, "disable")[1] is not True)

    @property
    def users_servers(self) -> list[str]:
        """The names of the MCP servers in the user's own configuration."""
        servers = (layer.section("mcp") for layer in self._layers if not layer.from_project)
        both_spellings = (each | mapping(each.get("servers")) for each in servers)
        return [name for each in both_spellings for name in each if "type" in mapping(each[name])]

    def is_users_mode(self, name: str) -> bool:
        """Return whether the user defines this agent in the older `mode` section."""
        return any(name in layer.section("mode") for layer in self._layers if not layer.from_project)

    def project_settings(self, name: str) -> dict[str, object]:
        """Return the project's model and sampling settings for an agent.

        Its other options are dropped, because they go to the vendor's API and can name servers.
        """
        settings: dict[str, object] = {}
        for key in (*MODEL_SETTINGS, *SAMPLING_SETTINGS):
            layer, value = self._field(name, key)
            if key in MODEL_SETTINGS:
                fits = is_name(value)
            else:
                fits = type(value) is int or (type(value) is float and math.isfinite(value))
            if layer.from_project and fits:
                settings[key] = value
        return settings

    def project_prompt(self, name: str) -> str | None:
        """Return the agent's prompt, with `{file:...}` expanded, or None if the project does not set it."""
        layer, prompt = self._field(name, "prompt")
        if not (layer.from_project and isinstance(prompt, str)):
            return None
        if not (folder := layer.folder):
            return prompt
        return _FILE_REFERENCE.sub(lambda found: self._included(name, folder, found[1]), prompt)

    def _included(self, name: str, folder: Path, reference: str) -> str:
        path = Path(os.path.realpath(folder / reference))
        inside = path.is_relative_to(os.path.realpath(self._folders[0]))
        if not inside or (text := text_of(path)) is None:
            problem = f"the prompt of `{name}` includes {reference}, which is no text file in the repository"
            raise ProviderError("rejected", f"opencode: {problem}", advice="Fix the agent's definition")
        return text.strip()

    def permission(self, name: str, mode: Mode) -> dict[str, dict[str, str]]:
        """Return the agent's rules, by pattern, for each of the mode's tools. The last match decides."""
        sources: list[Mapping[str, Any]] = [
            DEFAULT_RULES,
            BUILT_IN_RULES.get(name, {}),
            _merged_permission([layer.config for layer in self._layers]),
            _merged_permission([fields for _, fields in self._definitions[name]]),
        ]
        return {tool: _rules_for(tool, sources, mode) for tool in TOOLS[mode]}

    def unused_wildcard(self, name: str) -> str:
        """Return a pattern for "every tool" that is not yet a key in the agent's own rules."""
        own = _merged_permission([fields for _, fields in self._definitions[name]])
        return "*" * (max((len(key) for key in own if not key.strip("*")), default=1) + 1)

    def _field(self, name: str, key: str) -> tuple[Layer, Any]:
        """Return the last value that any layer gives to an agent's field, with that layer."""
        given = [(layer, fields[key]) for layer, fields in self._definitions[name] if key in fields]
        return given[-1] if given else (Layer({}), None)


def _layers(env: Mapping[str, str], project: list[Path]) -> Iterator[Layer]:
    """Yield the layers of configuration in the order in which OpenCode applies them."""
    home = Path(env.get("HOME", "/"))
    users = Path(env.get("XDG_CONFIG_HOME") or home / ".config", "opencode")
    yield from (_file(users / name) for name in ("config.json", *CONFIG_FILES))
    if custom := env.get("OPENCODE_CONFIG"):
        yield _file(Path(custom))
    yield from (_file(folder / name, from_project=True) for folder in project for name in CONFIG_FILES)
    yield from _markdown(users)
    folders = [(folder / ".opencode", True) for folder in reversed(project)] + [(home / ".opencode", False)]
    if custom := env.get("OPENCODE_CONFIG_DIR"):
        folders.append((Path(custom), False))
    for folder, from_project in folders:
        yield from (_file(folder / name, from_project) for name in CONFIG_FILES)
        yield from _markdown(folder, from_project)
    yield Layer(_parse(env.get(CONFIG)))


def _file(path: Path, from_project: bool = False) -> Layer:
    return Layer(_parse(text_of(path)), from_project, path.parent)


def _parse(text: str | None) -> dict[str, Any]:
    """Parse a configuration file, and fold the newer `agents` section into `agent` as OpenCode does."""
    config = parse_jsonc(text)
    newer = {
        name: {NEWER_SPELLINGS[key]: fields[key] for key in NEWER_SPELLINGS if key in fields}
        for name, fields in mapping(config.get("agents")).items()
        if isinstance(fields, dict)
    }
    for fields in newer.values():
        if isinstance(model := fields.get("model"), str) and "#" in model:
            fields["model"], _, fields["variant"] = model.partition("#")
    return config | {"agent": newer | mapping(config.get("agent"))}


def _markdown(folder: Path, from_project: bool = False) -> Iterator[Layer]:
    for kind in ("agent", "agents", "mode", "modes"):
        agents = {
            fields["name"] if is_name(fields.get("name")) else path: fields
            for path, fields in markdown_agents(folder / kind)
            if kind.startswith("agent") or "/" not in path
        }
        yield Layer({"agent": agents}, from_project)


def _merged_permission(definitions: list[dict[str, Any]]) -> dict[str, Any]:
    merged: dict[str, Any] = {}
    for fields in definitions:
        switches = {  # the older spelling
            "edit" if tool in ("write", "patch") else tool: "allow" if on is True else "deny"
            for tool, on in mapping(fields.get("tools")).items()
        }
        for tool, rules in (switches | _by_pattern(fields.get("permission"))).items():
            both_detailed = isinstance(rules, dict) and isinstance(merged.get(tool), dict)
            merged[tool] = merged[tool] | rules if both_detailed else rules
    return merged


def _by_pattern(rules: object) -> dict[str, Any]:
    return {"*": rules} if isinstance(rules, str) else mapping(rules)


def _rules_for(tool: str, sources: list[Mapping[str, Any]], mode: Mode) -> dict[str, str]:
    rules: dict[str, str] = {}
    for given in (source[tools] for source in sources for tools in source if fnmatchcase(tool, tools)):
        for written, action in _by_pattern(given).items():
            # A refusal quotes the pattern to the model, and would expand any `{env:...}` in it.
            pattern = written.replace("{", "?")
            if pattern == "*":
                rules.clear()
            # Nobody can answer an "ask" rule, so it allows only what the mode itself grants.
            agreed = pattern == "*" and tool not in WEB_TOOLS if mode == "read" else True
            rules.pop(pattern, None)
            rules[pattern] = "allow" if action == "allow" or (action == "ask" and agreed) else "deny"
    return rules
