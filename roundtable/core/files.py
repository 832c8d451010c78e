"""Writing files so that a reader, or a crash, never meets half of one."""

import secrets
from collections.abc import Mapping
from pathlib import Path


def write_atomically(files: Mapping[Path, str]) -> None:
    """All are written before any is replaced, so a full disk or a bad path changes none."""
    drafts: dict[Path, Path] = {}
    try:
        for name, text in files.items():
            path = name.resolve()  # a symlink stays one
            if path.is_dir():
                raise IsADirectoryError(0, "Is a directory", str(name))
            path.parent.mkdir(parents=True, exist_ok=True)
            drafts[path] = path.with_name(f".roundtable-{secrets.token_hex(4)}.tmp")
            drafts[path].write_text(text, encoding="utf-8")
            if path.exists():
                drafts[path].chmod(path.stat().st_mode)
        for path, draft in drafts.items():
            draft.replace(path)
    finally:
        for draft in drafts.values():
            draft.unlink(missing_ok=True)
