"""Writes a first project file from what is installed and what the repository holds, for `roundtable new`."""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from roundtable.config.backends import DEFAULT_LOCAL_MODEL
from roundtable.config.document import as_plain_text
from roundtable.config.provider import Provider
from roundtable.config.schema import Tooling
from roundtable.core.errors import ConfigError
from roundtable.core.files import write_atomically
from roundtable.doctor.detection import detected_on_disk
from roundtable.doctor.detection.python import activated_python, runs_plain_python
from roundtable.doctor.providers import examine_all, usual_providers
from roundtable.doctor.templates import STARTERS, as_yaml
from roundtable.providers import cli_for

DEFAULT_OBJECTIVE = "Find one real bug or unhandled edge case, fix it, and add a test that shows the fix."


def write_starter_project(
    file: Path, repo: Path, objective: str | None, env: Mapping[str, str], *, force: bool
) -> tuple[dict[str, Provider], Tooling]:
    """Write a project file for `repo`, and return the providers and the tooling that were found."""
    if file.exists() and not file.is_file():
        raise ConfigError(f"{file} is not a regular file; name another file")
    if file.exists() and not force:
        raise ConfigError(f"{file} exists; name another file, or add --force to overwrite it")
    if not file.absolute().parent.is_dir():
        raise ConfigError(f"there is no folder {file.parent}; make it, or name another file")
    providers, tooling = ready_providers(env), detected_on_disk(Tooling(), repo, env)
    if not tooling.python and runs_plain_python(tooling.test_command):
        tooling = tooling.model_copy(update={"python": activated_python(env)})
    objective = (objective or "").strip() or DEFAULT_OBJECTIVE
    write_atomically({file: starter_text(file.resolve(), repo, objective, providers, tooling)})
    return providers, tooling


def ready_providers(env: Mapping[str, str]) -> dict[str, Provider]:
    """Return the providers that are logged in, CLIs first. If none is, those whose login is unknown."""
    usual = usual_providers(env)
    findings = examine_all(usual, env)
    for status in ("ok", "warning"):
        if ready := {each.name: usual[each.name] for each in findings if each.status == status}:
            return ready
    return {}


def starter_text(
    file: Path, repo: Path, objective: str, providers: Mapping[str, Provider], tooling: Tooling
) -> str:
    """Return the project file's text. The first provider writes the change, and the second reviews it."""
    providers = providers or {"embedded": Provider(type="local", model=DEFAULT_LOCAL_MODEL)}
    maker, *others = providers
    checker = others[0] if others else maker

    def seat(name: str, reads: bool = False, **more: object) -> str:
        provider = providers[name]
        can_read = reads and provider.has_tools and cli_for(provider).reads_by_default()
        return as_yaml({"provider": name} | ({"mode": "read"} if can_read else {}) | more)

    def path_from_file(path: str | Path) -> str:
        is_in_repo = Path(path).is_relative_to(repo)
        return as_yaml(os.path.relpath(path, file.absolute().parent) if is_in_repo else str(path))

    return "".join(
        STARTERS.parts(
            "project.yaml",
            name=re.sub(r"^\.+", "", repo.name) or "project",
            repo=repo,
            objective=as_plain_text(objective),
            tooling=tooling,
            has_env_file=(repo / ".env").is_file(),
            providers={name: each.model_dump(exclude_defaults=True) for name, each in providers.items()},
            maker=maker,
            checker=checker,
            seat=seat,
            yaml=as_yaml,
            plain=as_plain_text,
            path=path_from_file,
        )
    )
