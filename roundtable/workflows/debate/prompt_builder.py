"""Building the prompts of debaters, voters and the observer: an opening, the history, and a task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from roundtable.core.templates import fence
from roundtable.providers.turn import Turn
from roundtable.workflows.debate.compaction import Entry, Fitted, fit, size
from roundtable.workflows.debate.prompts import PROMPTS
from roundtable.workflows.debate.records import DebateParams, Message

BYTES_PER_TOKEN = 3  # cautious: English has about four
MIN_SHARE = 1 / 8  # the share of the window that is kept for the speakers' turns, however long the topic


@dataclass(frozen=True)
class PromptSpec:
    """What a seat is to be asked, before it is fitted to the window of a provider."""

    role: str  # names its task's template
    agent: str | None  # None for the built-in observer
    messages: Sequence[Message]
    values: dict[str, Any] = field(default_factory=dict)


class PromptBuilder:
    """Builds prompts, and keeps each message's rendered form so that it is rendered only once."""

    def __init__(self, params: DebateParams, personas: dict[str, str]) -> None:
        self._params, self._personas = params, personas
        self._entries: dict[str, Entry] = {}

    def prompt(
        self, prompt_spec: PromptSpec, turn: Turn, files: object, share: float
    ) -> tuple[list[str], Fitted]:
        """Return the prompt's parts, and how the history was fitted into it.

        `share` is below 1 after a provider has refused the prompt as too long, and shrinks the history.
        """
        values = prompt_spec.values | {
            "params": self._params,
            "role": prompt_spec.role,
            "agent": prompt_spec.agent,
        }
        persona = self._personas.get(prompt_spec.agent or "", "")
        opening = PROMPTS.parts("opening.md", persona=persona, mode=turn.mode, files=files, **values)
        task = PROMPTS.parts(f"{prompt_spec.role}.md", **values)
        entries = [self._entry(message) for message in prompt_spec.messages]
        window = turn.provider.window_tokens
        room = (window - min(turn.agent.max_tokens, window // 3)) * BYTES_PER_TOKEN - size(opening + task)
        users_bytes = sum(entry.size for entry in entries if entry.essential)
        room = max(room, users_bytes + int(window * MIN_SHARE) * BYTES_PER_TOKEN)
        history = fit(entries, int(min(room, sum(entry.size for entry in entries)) * share))
        return [*opening, *history.parts, *task], history

    def _entry(self, message: Message) -> Entry:
        """Render a message in a code fence, so that a speaker cannot forge a message from someone else."""
        if message.key not in self._entries:
            essential = message.kind in ("topic", "interjection")
            heading = PROMPTS.text("heading.md", message=message, params=self._params)
            tools = PROMPTS.parts("tools.md", tools=message.tools) if message.tools else []
            # Why a seat failed is for the user: it would name the provider.
            body = ["(no answer)" if message.kind == "skipped" else message.text, *tools]
            marks = fence("".join(body))
            self._entries[message.key] = Entry(f"{heading}{marks}\n", body, f"\n{marks}\n\n", essential)
        return self._entries[message.key]
