"""What a run asks a seat, and what it gets back."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from roundtable.providers.stream import Outcome
from roundtable.providers.turn import Place, Turn

# The user's settings that a prompt is built from, each under its key in the configuration.
Settings = Mapping[str, Any]


@dataclass(frozen=True)
class Prompt:
    """A question as it is put to one provider."""

    parts: list[str]
    reply_schema: dict[str, Any] | None = None  # not used in agent mode, where the edits are the answer
    place: Place | None = None  # the files that the seat works in; not used in answer mode
    session_file: Path | None = None  # where an agent CLI's session is recorded, for later turns to continue
    notes: list[str] = field(default_factory=list)  # warnings about the prompt, stored with the reply
    # At a resume, the stored answer is refused if these have changed. With None, it is always used.
    settings: Settings | None = None
    cache_points: Sequence[int] = ()  # as in `Turn`


@dataclass(frozen=True)
class Question:
    """One step of a run that needs a model's answer."""

    step: str
    seat: str
    templates: Sequence[Turn]  # requests without a prompt: for the seat's provider, then for its fallback
    # Providers differ in mode and in context size, so the prompt is built for each template.
    build_prompt: Callable[[Turn], Prompt]
    may_pass_caps: bool = False  # the first attempt ignores the budget, so a halted run gets its summary
    keeps_cut_reply: bool = False  # a reply that reached the output limit is used as far as it goes
    is_worth_a_pause: bool = True  # an unattended run waits out an outage to get the answer
    # The reply shares a commit with the run's next write. Until then it cannot be read from the store.
    defers_storing: bool = False
    parallel_calls: int = 1  # how many calls the run may be making at once, this one included
    reader: str = ""  # whose messages from the user it gets, if the call only borrows the seat's provider
    quoted_messages: Collection[int] = ()  # the numbers of the user's messages that the prompt holds already
    # The store's first format recorded no settings, so this reads them back from a stored prompt.
    settings_in_old_prompt: Callable[[str], Settings] = lambda _: {}


@dataclass(frozen=True)
class Request:
    """A question that is ready to be sent to one provider."""

    turn: Turn
    input_hash: str  # of the provider, the model and the prompt; attempts that share it are retries
    notes: list[str]
    settings: Settings | None
    place: Place | None = None  # as in `Prompt`; in answer mode the turn has none


@dataclass(frozen=True)
class Answer:
    """A seat's reply, with the request that it answers."""

    text: str
    turn: Turn
    outcome: Outcome
