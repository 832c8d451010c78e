"""Waiting in a command: between two looks at a forge, and while it is down."""

import time
from collections.abc import Callable, Mapping
from typing import TypeVar

from roundtable.cli.output import say
from roundtable.client.interrupts import Interrupts
from roundtable.config.load import load_merged_config
from roundtable.config.root import Root
from roundtable.core.errors import Interrupted
from roundtable.core.escape import escape_controls
from roundtable.forges.errors import ForgeDown
from roundtable_supervisor.clock import awake_time

T = TypeVar("T")

MAX_BACKOFF_S = 600


class Waits:
    """The waits between looks. Each wait for an outage is twice as long as the one before."""

    def __init__(self, poll_s: float, advice: str = "`roundtable pr` goes on from here") -> None:
        self._poll_s = self._backoff_s = poll_s
        self._advice = advice  # for the user who interrupts a wait

    def poll(self) -> None:
        self._backoff_s = self._poll_s
        self._sleep(self._poll_s)

    def back_off(self, at_least_s: float | None) -> None:
        self._sleep(max(self._backoff_s, at_least_s or 0))
        self._backoff_s = max(min(2 * self._backoff_s, MAX_BACKOFF_S), self._poll_s)

    def _sleep(self, seconds: float) -> None:
        until = awake_time() + seconds
        while not Interrupts.count and (left := until - awake_time()) > 0:
            time.sleep(min(left, 0.1))
        if Interrupts.count:
            raise Interrupted("interrupted", fix=self._advice)


def patiently(root: Root, env: Mapping[str, str], action: Callable[[], T]) -> T:
    """Do an action that is safe to repeat. Wait for a forge that is down, as long as a run would pause."""
    config = load_merged_config(root, env)[0]
    waits, shown = Waits(config.forge.poll_s, advice=""), ""
    give_up_at = awake_time() + config.budget.max_pause_s
    while True:
        try:
            return action()
        except ForgeDown as error:
            if awake_time() + (error.retry_after_s or 0) >= give_up_at:
                raise
            if error.cause != shown:
                say(f"Paused: {escape_controls(shown := error.cause)}")
            waits.back_off(error.retry_after_s)
