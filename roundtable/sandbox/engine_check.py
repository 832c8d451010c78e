"""Checks, before a run, that the container engine can mount this machine's folders.

A container has to look. Docker refuses to mount a folder that it cannot see, but Podman makes an empty one
in its place, and the tests would then run on none of the project's files.
"""

import os
from pathlib import Path

from roundtable.sandbox import container
from roundtable.sandbox.config import Access, SandboxConfig
from roundtable.sandbox.engine import connected

_NOT_SEEN = 97  # an exit status that neither a shell nor an engine gives
_seen: set[tuple[str | None, Path]] = set()  # by engine, since one command may check several times


def examine(sandbox: SandboxConfig) -> list[str]:
    """Raise a `ConfigError` unless a container starts and sees its folders. Return warnings about limits."""
    with container.as_config_errors(), connected(sandbox) as engine:
        if (folder := sandbox.project_folder) and (sandbox.engine, folder) not in _seen:
            nearest = next(filter(Path.is_dir, (folder, *folder.parents)))  # it may not be made yet
            if not _is_visible(sandbox, nearest):
                raise engine.cannot_mount(nearest)
            _seen.add((sandbox.engine, folder))
        with engine.translating_errors():
            return engine.info.warnings(sandbox)


def _is_visible(sandbox: SandboxConfig, folder: Path) -> bool:
    """Return whether a container finds one of the folder's files."""
    files = (Path(place, name) for place, _, names in os.walk(folder) for name in names)
    file = next((each for each in files if not each.is_symlink()), folder)
    with container.opened(sandbox, Access(readable=(folder,))) as session:
        status = session.run(
            ["/bin/sh", "-c", f'test -e "$0" || exit {_NOT_SEEN}', str(file)],
            cwd=Path("/"),
            env={},
            on_stdout=lambda _: None,
            on_stderr=lambda _: None,
            check=lambda: None,
        )
    return status != _NOT_SEEN or not file.exists()  # it may have been deleted meanwhile
