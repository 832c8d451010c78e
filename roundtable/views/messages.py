"""The user's messages to a run, and how far each has got."""

from dataclasses import dataclass

from roundtable.core.text import listing, one_line
from roundtable.journal.messages import UserMessage, user_messages
from roundtable.journal.records import Run, title
from roundtable.store import events
from roundtable.views.store import Store


@dataclass(frozen=True)
class MessageView:
    """One message, with its state in words."""

    message: UserMessage
    can_be_read: bool  # its run is still running

    @property
    def heading(self) -> str:
        return f"message {self.message.number} to {self.message.to or 'every seat'}"

    @property
    def excerpt(self) -> str:
        return one_line(self.message.text, 80)

    @property
    def state(self) -> str:
        readers = listing(self.message.read_by)
        if self.message.is_read:
            return f"read by {readers}"
        if readers:
            return f"read only by {readers}"
        return "not read yet" if self.can_be_read else "not read before the run stopped"

    @property
    def was_missed(self) -> bool:
        """Whether its run has stopped without a turn of the seat that it was meant for."""
        return not (self.message.is_read or self.can_be_read)


def message_views(store: Store, run: Run) -> list[MessageView]:
    """Return a run's messages, oldest first."""
    with store.snapshot() as db:
        return [MessageView(each, run.status == "running") for each in user_messages(db, run.id)]


def describe_message_event(event: events.MessageSent | events.MessageDelivered) -> str:
    """Return the line that a run's progress shows for the event."""
    if isinstance(event, events.MessageSent):
        return f"message {event.number} to {event.to or 'every seat'}: {event.excerpt}"
    step = f" ({title(event.step)})" if event.step else ""
    return f"message {event.number} has reached {event.seat}{step}"
