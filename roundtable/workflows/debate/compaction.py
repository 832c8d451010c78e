"""Fitting a history into a model's window. Text is only cut, never reworded, so nothing is invented."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import chain

from roundtable.core.text import clip, plural

MIN_BYTES = 300  # of a shortened message; with less room than that, the oldest are left out
RECENT_SHARE = 0.7  # of the room, for the newest messages in full
COMPACTED_SHARE = 2 / 3  # of the room; later messages are appended until the rest is full too
_MARK_BYTES = 60


def size(parts: Sequence[str]) -> int:
    """Return the total size of texts in bytes.

    Outside English, bytes predict the number of tokens better than characters do.
    """
    return sum(len(part.encode()) for part in parts)


@dataclass(frozen=True)
class Entry:
    """A message as a model is shown it: a heading and a fence around its text."""

    opening: str
    body: Sequence[str]
    closing: str
    essential: bool = False  # the user's own words

    @cached_property
    def parts(self) -> list[str]:
        return [self.opening, *self.body, self.closing]

    @cached_property
    def size(self) -> int:
        return size(self.parts)

    def cut_to(self, room: int) -> list[str]:
        """Return the entry's parts, with its text shortened to fit `room` bytes."""
        if self.size <= room:
            return self.parts
        text, room = "".join(self.body), room - size([self.opening, self.closing]) - _MARK_BYTES
        characters = max(room, 4)
        while characters > 4 and (over := size([clip(text, characters)]) - _MARK_BYTES - room) > 0:
            characters = max(min(characters * room // (room + over), characters - 1), 4)
        return [self.opening, clip(text, characters), self.closing]


@dataclass(frozen=True)
class Fitted:
    """A history that fits, and how many messages were shortened or left out to make it fit."""

    blocks: list[list[str]]  # the parts of each message; those that were compacted together are one block
    shortened: int = 0
    left_out: int = 0

    @property
    def parts(self) -> list[str]:
        return [part for block in self.blocks for part in block]

    @property
    def notice(self) -> str | None:
        changes = [(self.shortened, "shortened"), (self.left_out, "left out")]
        done = " and ".join(f"{plural(count, 'remark')} {what}" for count, what in changes if count)
        return f"the history was compacted to fit the model's window: {done}" if done else None


def fit(entries: Sequence[Entry], room: int) -> Fitted:
    """Fit a history into `room` bytes, so that it starts as it did one message earlier whenever it can.

    A history that overflows is compacted by more than it must be. Later messages are then only appended,
    which keeps a provider's cache of it valid, until it overflows again.
    """
    compacted = target = used = users_bytes = 0
    for count, entry in enumerate(entries, start=1):
        used += entry.size
        users_bytes += entry.size * entry.essential
        if used > room:
            for_newest = int(entry.size / RECENT_SHARE) + 3 * _MARK_BYTES
            target = min(users_bytes + max(int((room - users_bytes) * COMPACTED_SHARE), for_newest), room)
            compacted, used = count, target
    start = _compact(entries[:compacted], target)
    return replace(start, blocks=start.blocks + [entry.parts for entry in entries[compacted:]])


def _compact(entries: Sequence[Entry], room: int) -> Fitted:
    """Cut a history to `room` bytes. The first message, which is the topic, keeps a block of its own.

    The user's own words stay whole, and then the newest messages. The older ones share the room that is left.
    """
    shares = {at: entry.size for at, entry in enumerate(entries) if entry.essential}
    room -= sum(shares.values()) + 2 * _MARK_BYTES
    older = [at for at in range(len(entries)) if at not in shares]
    for_recent = int(room * RECENT_SHARE)
    while older and entries[older[-1]].size <= for_recent:
        at = older.pop()
        shares[at] = entries[at].size
        for_recent -= shares[at]
        room -= shares[at]
    kept = older[max(len(older) - max(room, 0) // MIN_BYTES, 0) :]
    for waiting, at in enumerate(sorted(kept, key=lambda at: entries[at].size)):
        shares[at] = min(entries[at].size, room // (len(kept) - waiting))
        room -= shares[at]

    left_out, parts = len(older) - len(kept), []
    for at, entry in enumerate(entries):
        if at in shares:
            parts.append(entry.cut_to(shares[at]))
        elif at == older[0]:
            parts.append([f"[{plural(left_out, 'earlier remark')} left out for lack of room]\n\n"])
    blocks = [block for block in (*parts[:1], list(chain(*parts[1:]))) if block]
    return Fitted(blocks, sum(shares[at] < entries[at].size for at in kept), left_out)
