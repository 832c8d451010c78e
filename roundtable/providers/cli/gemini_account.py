"""Works out how the user's own Gemini CLI authenticates, from its files and variables."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from roundtable.core.jsonc import parse_jsonc
from roundtable.core.secrets import assignments
from roundtable.providers.cli.agent_files import mapping, text_of

# Gemini CLI's names for the ways to authenticate.
API_KEY, GOOGLE_LOGIN, VERTEX = "gemini-api-key", "oauth-personal", "vertex-ai"
LOGIN_FILE, KEY_STORE = "oauth_creds.json", "gemini-credentials.json"

_METHOD_BY_SWITCH = {
    "GOOGLE_GENAI_USE_GCA": GOOGLE_LOGIN,
    "GOOGLE_GENAI_USE_VERTEXAI": VERTEX,
    "GEMINI_CLI_USE_COMPUTE_ADC": "compute-default-credentials",
}
_CLOUD_SETTING = re.compile(r"GOOGLE_CLOUD_(PROJECT|PROJECT_ID|LOCATION)|GOOGLE_GENAI_USE_\w+")


class GeminiAccount:
    """The user's own settings for Gemini CLI. A file that cannot be read counts as empty."""

    def __init__(self, env: Mapping[str, str]) -> None:
        self.folder = Path(env.get("GEMINI_CLI_HOME") or env.get("HOME", "/"), ".gemini")
        self.settings = parse_jsonc(text_of(self.folder / "settings.json"))
        lines = (text_of(self.folder / ".env") or "").splitlines()
        saved = assignments("\n".join(line for line in lines if not line.lstrip().startswith("#")))
        # The CLI would read these from the user's `.env`, but each call has another home folder.
        self.saved_variables = {name: value for name, value in saved if _CLOUD_SETTING.fullmatch(name)}
        self._env = {**self.saved_variables, **env}

    @property
    def auth(self) -> dict[str, Any]:
        """The `security.auth` settings."""
        return mapping(mapping(self.settings.get("security")).get("auth"))

    @property
    def method(self) -> str:
        """The way in which the user has chosen to authenticate, or an empty string if there is none."""
        if selected := self.auth.get("selectedType"):
            return str(selected)
        for switch, method in _METHOD_BY_SWITCH.items():
            if self._env.get(switch) == "true":
                return method
        return GOOGLE_LOGIN if (self.folder / LOGIN_FILE).exists() else ""

    @property
    def has_project(self) -> bool:
        """Whether a Google Cloud project is named."""
        return bool(self._env.get("GOOGLE_CLOUD_PROJECT") or self._env.get("GOOGLE_CLOUD_PROJECT_ID"))

    @property
    def is_personal(self) -> bool:
        """Whether the login looks like a personal one. An organisation's licence needs a project."""
        return self.method == GOOGLE_LOGIN and not self.has_project
