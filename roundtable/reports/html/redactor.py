"""Hiding local paths and secrets in a page that is to be shared."""

import re
import sys
from collections.abc import Mapping
from pathlib import Path

from roundtable.core.secrets import Redactor, find_secrets
from roundtable.patches.secrets import secret_values

MARK = "[redacted]"
# A private key is redacted line by line, so that a diff keeps its line numbers.
_PRIVATE_KEY = re.compile(
    r"(-----BEGIN [A-Z ]*PRIVATE KEY[A-Z ]*-----)((?:(?!-----END).){0,20000})", re.DOTALL
)
_BASE64 = re.compile(r"(?<!\\)[A-Za-z0-9+/=]{20,}")
_STANDARD_PATHS = ("/", "/usr", "/usr/local", "/tmp")


class ReportRedactor:
    """A function that replaces secrets with a mark, and folders' paths with short names."""

    def __init__(self, folders: Mapping[Path, str], env: Mapping[str, str]) -> None:
        """Create a redactor. `folders` maps each path to the name to show in its place."""
        usual = {
            sys.base_prefix: "<python>",
            sys.prefix: "<python>",
            env.get("XDG_STATE_HOME", ""): "<state>",
            env.get("HOME", ""): "~",
        }
        named = {Path(path): name for path, name in usual.items()} | dict(folders)
        self._names = {
            str(spelling): name
            for path, name in named.items()
            for spelling in (path, path.resolve())
            if path.is_absolute() and str(spelling) not in _STANDARD_PATHS
        }
        deepest_first = "|".join(map(re.escape, sorted(self._names, key=len, reverse=True)))
        self._paths = re.compile(rf"(?<![\w.~>-])(?:{deepest_first or '(?!)'})(?![\w-])")
        self._redact = Redactor(find_secrets(env.items(), ()))

    def __call__(self, text: str) -> str:
        text = _PRIVATE_KEY.sub(lambda key: key[1] + _BASE64.sub(MARK, key[2]), self._redact(text))
        for value in sorted(secret_values(text), key=len, reverse=True):
            if not _PRIVATE_KEY.match(value):
                text = text.replace(value, MARK)
        return self._paths.sub(lambda path: self._names[path[0]], text)
