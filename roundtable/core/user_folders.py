"""Where Roundtable keeps a user's own files, by the XDG convention."""

from collections.abc import Mapping
from pathlib import Path
from typing import Literal

from roundtable.core.errors import ConfigError

_DEFAULTS = {"config": ".config", "state": ".local/state", "cache": ".cache"}


def home_folder(env: Mapping[str, str]) -> Path:
    """Return HOME or, if that is not set, the home folder of the user's account."""
    try:
        return Path(env.get("HOME") or Path.home())
    except RuntimeError:
        raise ConfigError("HOME is not set, and your user id has no account", fix="set HOME") from None


def user_folder(kind: Literal["config", "state", "cache"], env: Mapping[str, str]) -> Path:
    """Return Roundtable's folder of this kind. It may not exist yet."""
    return Path(env.get(f"XDG_{kind.upper()}_HOME") or home_folder(env) / _DEFAULTS[kind], "roundtable")
