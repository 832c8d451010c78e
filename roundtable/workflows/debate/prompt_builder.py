"""Building the prompts of debaters, voters and the observer: an opening, the history, and a task."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, NamedTuple

from roundtable.core.templates import fence
from roundtable.providers.turn import Turn
from roundtable.workflows.debate.compaction import Entry, fit, size
from roundtable.workflows.debate.prompts import PROMPTS
from roundtable.workflows.debate.records import DebateParams, Message

BYTES_PER_TOKEN = 3  # cautious: English has about four
MIN_SHARE = 1 / 8  # the share of the window that is kept for the speakers' turns, however long the topic
# The room for the history is rounded down to a multiple of this share of the window. So it is the same from
# turn to turn, though the tasks differ a little, and the history is compacted at the same places.
ROOM_STEP = 1 / 32


@dataclass(frozen=True)
class PromptSpec:
    """What a seat is to be asked, before it is fitted to the window of a provider."""

    role: str  # names its task's template
    agent: str | None  # None for the built-in observer
    messages: Sequence[Message]
    values: dict[str, Any] = field(default_factory=dict)


class BuiltPrompt(NamedTuple):
    parts: list[str]
    # After how many parts the topic ends, and each message that an earlier prompt may have ended with.
    message_ends: list[int]
    notice: str | None  # says how the history was compacted, if it was


class PromptBuilder:
    """Builds prompts, and keeps each message's rendered form so that it is rendered only once."""

    def __init__(self, params: DebateParams, personas: dict[str, str]) -> None:
        self._params, self._personas = params, personas
        self._entries: dict[str, Entry] = {}

    def prompt(self, prompt_spec: PromptSpec, turn: Turn, files: object, share: float) -> BuiltPrompt:
        """Return the prompt, in which only what follows the history depends on who is asked.

        `share` is below 1 after a provider has refused the prompt as too long, and shrinks the history.
        """
        values = prompt_spec.values | {
            "params": self._params,
            "role": prompt_spec.role,
            "agent": prompt_spec.agent,
        }
        persona = self._personas.get(prompt_spec.agent or "", "")
        opening = PROMPTS.parts("opening.md", params=self._params, files=files)
        task = PROMPTS.parts("seat.md", persona=persona, mode=turn.mode, **values)
        task += PROMPTS.parts(f"{prompt_spec.role}.md", **values)
        entries = [self._entry(message) for message in prompt_spec.messages]
        window = turn.provider.window_tokens
        room = (window - min(turn.agent.max_tokens, window // 3)) * BYTES_PER_TOKEN - size(opening + task)
        room -= room % int(window * ROOM_STEP * BYTES_PER_TOKEN)
        users_bytes = sum(entry.size for entry in entries if entry.essential)
        room = max(room, users_bytes + int(window * MIN_SHARE) * BYTES_PER_TOKEN)
        if share < 1:
            refused = min(room, sum(entry.size for entry in entries))
            room = _rounded_down(int(refused * share))
        history = fit(entries, room)
        ends = list(accumulate(map(len, history.blocks), initial=len(opening)))[1:]
        return BuiltPrompt([*opening, *history.parts, *task], ends, history.notice)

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


def _rounded_down(room: int) -> int:
    """Keep the three highest bits, so that a share of a growing history is the same for several turns."""
    dropped = max(room.bit_length() - 3, 0)
    return room >> dropped << dropped
