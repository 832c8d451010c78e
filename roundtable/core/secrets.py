"""Finding secrets, keeping them out of programs' environments, and redacting them from stored text."""

import json
import re
from collections.abc import Collection, Iterable, Mapping
from typing import Any

from roundtable.core.variables import BASIC

_SECRET_NAME = re.compile(
    r"^(?!GIT_CONFIG_KEY_)(.*_)?(API|ACCESS|SECRET|PRIVATE)?KEY(_|$)"
    r"|(TOKEN|SECRET|PASSW(OR)?D|PASSPHRASE|CREDENTIALS?)\d*(_|$)"  # also run into a prefix, as in PGPASSWORD
    r"|(DB|SQL|SMTP|MAIL|FTP|LDAP|SSH|ADMIN|ROOT|PROXY)_?(PASS|PWD?)\d*(_|$)|_(PWD?|PASS|PAT)$"
    r"|(REDISCLI|COMPOSER|NPM|_)_AUTH$|(API_?KEY|_SECRET)S$|(SIGNING|ENCRYPTION|MASTER)KEY$|^(BW|OP)_SESSION",
    re.IGNORECASE,
)
_MODEL_KEY_NAME = re.compile(r"API_?KEY$|^ANTHROPIC_AUTH_TOKEN$|^CLAUDE_CODE_OAUTH_TOKEN$", re.IGNORECASE)
# In a URL's login, or as a field of a query or a connection string.
_INNER_PASSWORD = re.compile(
    r"://[^/:@\s]*:([^/@\s]+)@|\b(?:password|pwd|accountkey)=([^;&\s\"']+)", re.IGNORECASE
)
_ASSIGNMENT = re.compile(r"""^[^\w\n]*+(?:export\s+)?([\w.-]+)["']?\s*[=:]\s*["']?([^"'\s]+)""", re.MULTILINE)
# Set inside a git hook; they would point every git command at the user's checkout.
_GIT_LOCATION = re.compile(
    r"GIT_(DIR|(IMPLICIT_)?WORK_TREE|(INDEX|SHALLOW|GRAFT)_FILE|COMMON_DIR|PREFIX|NAMESPACE|CONFIG"
    r"|OBJECT_DIRECTORY|ALTERNATE_OBJECT_DIRECTORIES|QUARANTINE_PATH)"
)
_MIN_KEY_CHARS = 8
_BASIC_NAME = re.compile(BASIC)


def basic_environment(env: Mapping[str, str], also: str = "") -> dict[str, str]:
    """Return the variables that any program needs, and those whose names match the pattern `also`."""
    return {name: env[name] for name in env if _BASIC_NAME.fullmatch(name) or re.fullmatch(also, name)}


def without_git_location(env: Mapping[str, str]) -> dict[str, str]:
    """Return the environment without the variables, such as GIT_DIR, that point git at a repository."""
    return {name: value for name, value in env.items() if not _GIT_LOCATION.fullmatch(name)}


def is_model_key(name: str) -> bool:
    """Return whether a variable with this name holds a model provider's key."""
    return bool(_MODEL_KEY_NAME.search(name))


def command_environment(
    inherited: Mapping[str, str], extra: Mapping[str, str], key_names: Collection[str]
) -> dict[str, str]:
    """Return the environment for set-up and test commands.

    Inherited secrets are removed. `extra` may add a secret back, but never a model provider's key.
    """
    env = {name: value for name, value in inherited.items() if not _SECRET_NAME.search(name)} | dict(extra)
    keys = {inherited[name] for name in key_names if len(inherited.get(name, "")) >= _MIN_KEY_CHARS}
    return {
        name: value
        for name, value in env.items()
        if name not in key_names and not is_model_key(name) and value not in keys
    }


def assignments(text: str) -> list[tuple[str, str]]:
    """Return the name-value pairs in the text of a file such as `.env`."""
    return _ASSIGNMENT.findall(text)


def find_secrets(variables: Iterable[tuple[str, str]], key_names: Collection[str]) -> dict[str, str]:
    """Return a mapping from each secret value among the variables to its variable's name.

    A password that is a short plain word is skipped: redacting "postgres" everywhere would garble code.
    """
    found = {}
    for name, value in variables:
        if name in key_names or is_model_key(name):
            if len(value.strip()) >= _MIN_KEY_CHARS:
                found[value.strip()] = name
            continue
        for candidate in [value] if _SECRET_NAME.search(name) else _passwords_in(value):
            shortest = _MIN_KEY_CHARS if re.search(r"\d", candidate) else 12
            if len(candidate) >= shortest and not candidate.startswith("/"):
                found[candidate] = name
    return found


def secret_part(name: str, value: str) -> str:
    """Return the part of a variable's value that is secret: a password inside it, or else all of it."""
    is_all_secret = _SECRET_NAME.search(name) or is_model_key(name)
    return value if is_all_secret else next(iter(_passwords_in(value)), value)


def _passwords_in(value: str) -> list[str]:
    return [in_url or in_field for in_url, in_field in _INNER_PASSWORD.findall(value)]


class Redactor:
    """Replaces secrets in text with placeholders of the form `[redacted:VARIABLE]`.

    `secrets` maps each secret value to its variable's name, as `find_secrets` returns them.
    """

    def __init__(self, secrets: Mapping[str, str]) -> None:
        self.secrets = dict(secrets)
        longest_first = sorted(secrets, key=len, reverse=True)
        self._placeholders = {secret: f"[redacted:{secrets[secret]}]" for secret in longest_first}
        self._in_json = [json.dumps(secret)[1:-1] for secret in secrets]

    def __call__(self, text: str) -> str:
        for secret, placeholder in self._placeholders.items():
            text = text.replace(secret, placeholder)
        return text

    def everywhere(self, value: Any) -> Any:
        """Redact every string in a JSON-like value, including the keys of dictionaries."""
        if not self._placeholders:
            return value
        # Nearly every value has no secret, and one search of its JSON is far quicker than a walk through it.
        whole = json.dumps(value, default=str)
        return self._walk(value) if any(secret in whole for secret in self._in_json) else value

    def _walk(self, value: Any) -> Any:
        if isinstance(value, str):
            return self(value)
        if isinstance(value, dict):
            return {self._walk(key): self._walk(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return [self._walk(item) for item in value]
        return value

    def placeholders_in(self, text: str) -> dict[str, str]:
        """Return the secrets whose placeholders occur in the text, each mapped to its placeholder."""
        return {
            secret: placeholder for secret, placeholder in self._placeholders.items() if placeholder in text
        }
