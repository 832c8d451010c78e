"""Adding the user's messages to a seat's prompt."""

from collections.abc import Sequence
from pathlib import Path

from roundtable.agents.question import Question
from roundtable.core.templates import Templates
from roundtable.journal.follow_ups import follow_ups
from roundtable.journal.journal import Journal
from roundtable.journal.messages import Delivery, message_count, messages_for
from roundtable.journal.records import Attempt
from roundtable.providers.turn import Turn

_PROMPTS = Templates(Path(__file__).with_name("prompts"))


def with_messages(
    turn: Turn, question: Question, attempts: Sequence[Attempt], journal: Journal
) -> tuple[Turn, Delivery]:
    """Return the turn with the messages for its seat at the end of its prompt, and which those are.

    A message is in every later prompt, since most calls remember nothing of the one before.
    """
    reader = question.reader or question.seat
    with journal.reader.snapshot() as db:
        known = message_count(db, journal.run_id)
        messages = messages_for(db, journal.run_id, reader) if known else []
        later_words = [each for each in follow_ups(db, journal.run_id) if each.text] if messages else []
    delivery = Delivery(reader, [each.number for each in messages], known)
    if not (added := [each for each in messages if each.number not in question.quoted_messages]):
        return turn, delivery
    section = _PROMPTS.parts(
        "messages.md",
        messages=added,
        reader=reader,
        continued_at=later_words[-1].created_at if later_words else 0,
        was_interrupted=turn.mode == "agent" and bool(attempts) and attempts[-1].status == "interrupted",
    )
    return turn.model_copy(update={"prompt": [*turn.prompt, *journal.redact.everywhere(section)]}), delivery
