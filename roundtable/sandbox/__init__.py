"""Sandboxes for agents, set-up and tests: a container, bubblewrap, or none (the host)."""

import hashlib
import importlib
import os
import shutil
from collections.abc import Mapping
from contextlib import AbstractContextManager
from pathlib import Path
from typing import cast

from roundtable.config import placement
from roundtable.sandbox.config import DEFAULT_IMAGE, Access, Kind, SandboxConfig
from roundtable.sandbox.discovery import Found, find_engine
from roundtable.sandbox.job_folders import place_for_containers, remove_dead_job_folders, scratch_folder
from roundtable.sandbox.session import SandboxBackend, SandboxSession
from roundtable.sandbox.tool_homes import find_tool_homes
from roundtable.store.project_folder import ProjectFolder

__all__ = [
    "Access",
    "Kind",
    "SandboxConfig",
    "SandboxSession",
    "check_sandbox",
    "open_sandbox",
    "remove_dead_job_folders",
    "require_sandbox",
    "sandbox_config",
    "scratch_folder",
]


def sandbox_config(
    settings: placement.Sandbox, default: Kind, env: Mapping[str, str], folder: ProjectFolder
) -> SandboxConfig:
    """Resolve the user's sandbox settings for this machine.

    This refuses nothing. Call `check_sandbox` to learn whether anything is missing.
    """
    if (kind := settings.kind or default) == "host":
        return SandboxConfig()
    proxies = {use: env.get(f"{use}_proxy") or env.get(f"{use.upper()}_PROXY") for use in _PROXY_USES}
    engine = find_engine(env) if kind == "container" else Found(None)
    return SandboxConfig(
        kind=kind,
        image=settings.image or DEFAULT_IMAGE,
        allow_hosts=tuple(settings.allow_hosts),
        memory_bytes=settings.memory_bytes,
        cpus=settings.cpus,
        pids=settings.pids,
        engine=engine.address,
        engine_named_by=engine.named_by,
        bwrap=shutil.which("bwrap", path=env.get("PATH", os.defpath)) if kind == "bubblewrap" else None,
        store=hashlib.sha256(os.fsencode(folder.database.resolve())).hexdigest()[:16],
        project_folder=folder.path,
        owner_lock=folder.owner_lock,
        job_folders=place_for_containers(env) if kind == "container" else None,
        private=(folder.path, *([Path(env["HOME"])] if env.get("HOME") else [])),
        tool_homes=find_tool_homes(env) if kind == "bubblewrap" else {},
        proxies={use: value for use, value in proxies.items() if value},
    )


def require_sandbox(sandbox: SandboxConfig) -> None:
    """Check that the sandbox can be used. Raise a `ConfigError` that says what is missing if not."""
    _backend(sandbox).require_ready(sandbox)


def check_sandbox(sandbox: SandboxConfig) -> list[str]:
    """Do `require_sandbox` and the slower checks that a run needs only once. Return warnings for the user."""
    require_sandbox(sandbox)
    if sandbox.kind != "container":
        return []
    from roundtable.sandbox import engine_check

    return engine_check.examine(sandbox)


def open_sandbox(sandbox: SandboxConfig, access: Access) -> AbstractContextManager[SandboxSession]:
    """Open a sandbox in which programs can reach only what `access` lists."""
    return _backend(sandbox).opened(sandbox, access)


_PROXY_USES = ("http", "https", "no")


def _backend(sandbox: SandboxConfig) -> SandboxBackend:
    """Import the module for this kind of sandbox. The import is lazy, as the docker SDK is slow to load."""
    return cast(SandboxBackend, importlib.import_module(f"{__name__}.{sandbox.kind}"))
