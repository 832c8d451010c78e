"""Asking the user whether to trust a configuration that came with the repository."""

from collections.abc import Callable
from typing import TypeVar

import click

from roundtable.cli.output import can_ask, say
from roundtable.core.errors import ConfigError
from roundtable.repo.trust import Untrusted

T = TypeVar("T")


def asking_for_trust(action: Callable[[], T]) -> T:
    """Do an action that calls `require_trust`. If that refuses at a terminal, ask, and then do it again."""
    try:
        return action()
    except Untrusted as refusal:
        if not can_ask():
            raise
        say(refusal.shown.rstrip())
        if not click.confirm("Do you trust that?", err=True):
            raise ConfigError("the configuration is not trusted, so nothing was started") from None
        refusal.accept()
    return action()
