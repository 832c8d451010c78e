"""The `notify` section. docs/notifications.md says what each key means."""

import shlex
from collections.abc import Collection, Mapping
from functools import partial
from pathlib import Path
from typing import Annotated, Literal, Self, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, ValidationInfo

from roundtable.config.sections import Section, invalid, program_path, spelled_as_in
from roundtable.core.secrets import command_environment

Occasion = Literal["finished", "waiting", "paused"]
OCCASIONS: tuple[Occasion, ...] = get_args(Occasion)
MAX_URLS = 10


def _words(command: object) -> object:
    return shlex.split(command) if isinstance(command, str) else command


def _with_program_path(words: list[str], info: ValidationInfo) -> list[str]:
    return [program_path(words[0], info), *words[1:]] if words and words[0] else []


def _without_blanks(urls: list[str]) -> list[str]:
    """Drop empty entries, which lets "${VARIABLE:-}" stand for a URL that only some machines have."""
    if len(urls) > MAX_URLS:
        raise invalid(f"the limit is {MAX_URLS} URLs")
    return [url.strip() for url in urls if url.strip()]


class Notify(Section):
    """The `notify` section: how the user is told that a run has ended, is waiting or has paused."""

    command: Annotated[list[str], BeforeValidator(_words), AfterValidator(_with_program_path)] = []
    urls: Annotated[list[str], AfterValidator(_without_blanks)] = []
    on: list[Annotated[Occasion, BeforeValidator(partial(spelled_as_in, OCCASIONS))]] = list(OCCASIONS)
    bell: bool = True

    @property
    def sends(self) -> bool:
        """Whether there is anything to send, apart from the bell."""
        return bool(self.on and (self.command or self.urls))

    @property
    def named_urls(self) -> dict[str, str]:
        """The URLs, by the names that messages use in their place."""
        return {f"notify.urls[{number}]": url for number, url in enumerate(self.urls, 1)}

    @property
    def secrets(self) -> dict[str, str]:
        """The URLs to redact, with their names. One that is only a scheme, such as dbus://, is no secret."""
        return {url: name for name, url in self.named_urls.items() if url.partition("://")[2]}


class NotifySetup(BaseModel):
    """A run's `notify` section, with the folder and the variables that its command gets."""

    model_config = ConfigDict(hide_input_in_errors=True)

    settings: Notify = Notify()
    folder: Path = Path("/")
    env: dict[str, str] = {}

    @classmethod
    def of(cls, settings: Notify, folder: Path, env: Mapping[str, str], key_names: Collection[str]) -> Self:
        """Return the set-up. The command keeps the user's secrets, which it may need, but no model's key."""
        kept = command_environment(env, env, key_names) if settings.command else {}
        return cls(settings=settings, folder=folder, env=kept)
