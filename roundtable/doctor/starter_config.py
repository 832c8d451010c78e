"""The config.yaml that `roundtable init` writes, from what is logged in and what the repository holds."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roundtable.config.document import Document, as_plain_text
from roundtable.config.load import user_defaults
from roundtable.config.provider import built_in_providers
from roundtable.config.root import Root
from roundtable.config.root_schema import RootConfig
from roundtable.config.schema import Tooling
from roundtable.config.task import TEAM_CAPS
from roundtable.config.task_seats import DEFAULT_IMPLEMENTERS, EDITING_TIMEOUT_S, READING_TIMEOUT_S
from roundtable.doctor.detection.survey import files_of, survey
from roundtable.doctor.seats import Candidate, find_logins
from roundtable.doctor.templates import STARTERS, as_yaml


def starter_config(root: Root, env: Mapping[str, str]) -> str:
    """Return the file's text. Agents and caps that the user's defaults give are not overridden."""
    defaults = Document(user_defaults(env), None, optional=True).data
    project = survey(Tooling(), files_of(root.path, env, committed=False), env)
    seats = None if defaults.get("agents") else _seats(env)
    return STARTERS.text(
        "root/config.yaml",
        name=root.path.name,
        providers=_providers(seats or ()),
        seats=seats,
        implementers=DEFAULT_IMPLEMENTERS,
        editing_s=EDITING_TIMEOUT_S,
        reading_s=READING_TIMEOUT_S,
        budget=TEAM_CAPS if seats and not defaults.get("budget") else None,
        tooling=project.tooling,
        python=project.tooling.python and _from_root(project.tooling.python, root),
        registries=project.registries,
        yaml=as_yaml,
        text=lambda text: as_yaml(as_plain_text(text)),
    )


def _seats(env: Mapping[str, str]) -> tuple[Candidate, Candidate] | None:
    """Return who writes and who checks, by the user's own logins or else by those for sandboxes."""
    for is_sandboxed in (False, True):
        if (logins := find_logins(RootConfig(), env, is_sandboxed=is_sandboxed)).ready:
            return logins.best(), logins.partner_for(logins.best())
    return None


def _providers(seats: tuple[Candidate, ...]) -> dict[str, Any]:
    """Return the seats' providers that must be declared. A CLI with its own login need not be."""
    built_in = built_in_providers()
    return {
        name: provider.model_dump(exclude_defaults=True)
        for name, provider, *_ in seats
        if provider != built_in.get(name)
    }


def _from_root(path: str, root: Root) -> str:
    return os.path.relpath(path, root.path) if Path(path).is_relative_to(root.path) else path
