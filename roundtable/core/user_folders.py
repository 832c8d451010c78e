"""Where Roundtable keeps a user's own files, by the XDG convention."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

_DEFAULTS = {"config": ".config", "state": ".local/state"}


def user_folder(kind: Literal["config", "state"], env: Mapping[str, str]) -> Path:
    """Return Roundtable's folder of this kind. It may not exist yet."""
    home = Path(env.get("HOME") or Path.home())
    return Path(env.get(f"XDG_{kind.upper()}_HOME") or home / _DEFAULTS[kind], "roundtable")
