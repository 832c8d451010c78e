"""The base class of events, which registers each subclass in the catalogue."""

from typing import Any, ClassVar, dataclass_transform, get_origin

__all__ = ["CATALOGUE", "ClockJumped", "Event", "StoreChanged", "UnknownEvent"]

CATALOGUE: dict[str, type["Event"]] = {}


@dataclass_transform(frozen_default=True, kw_only_default=True)
class _FrozenRecord:
    """An immutable record that is declared like a frozen, keyword-only dataclass.

    `@dataclass` compiles code for each class. For the whole catalogue that would slow every command's start.
    """

    _fields: ClassVar[tuple[str, ...]] = ()
    _required: ClassVar[frozenset[str]] = frozenset()

    def __init_subclass__(cls) -> None:
        origins: dict[str, object] = {name: get_origin(hint) for name, hint in cls.__annotations__.items()}
        own = [name for name, origin in origins.items() if origin is not ClassVar]
        cls._fields = (*cls._fields, *own)
        cls._required |= {name for name in own if not hasattr(cls, name)}

    def __init__(self, **values: object) -> None:
        if wrong := self._required.difference(values) or values.keys() - self._fields:
            raise TypeError(f"{type(self).__name__}: missing or unknown fields: {', '.join(sorted(wrong))}")
        vars(self).update(values)

    def __setattr__(self, name: str, value: object) -> None:
        raise AttributeError(f"{type(self).__name__} is immutable")

    def __eq__(self, other: object) -> bool:
        return type(self) is type(other) and all(getattr(self, n) == getattr(other, n) for n in self._fields)

    def __repr__(self) -> str:
        values = ", ".join(f"{name}={getattr(self, name)!r}" for name in self._fields)
        return f"{type(self).__name__}({values})"


class Event(_FrozenRecord):
    """One entry of the event log.

    A subclass sets `type` to join the catalogue, and its fields are the keys of the stored JSON object.
    Existing stores hold the type and the keys, so never rename them. A field with the default None is
    optional, and is not stored while it is None.
    """

    type: ClassVar[str]
    # An internal event wakes watchers and is in the raw log, but is not shown to people or put in briefings.
    is_internal: ClassVar[bool] = False

    run_id: str | None
    id: int = 0  # `id` and `at` are set on an event that is read from the store
    at: float = 0.0

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "type" in vars(cls) and CATALOGUE.setdefault(cls.type, cls) is not cls:
            raise TypeError(f"two events have the type {cls.type}")

    @property
    def data(self) -> dict[str, Any]:
        """The event's JSON object. Once stored, it also has any keys that this release does not know."""
        stored: dict[str, Any] | None = vars(self).get("_stored")
        if stored is not None:
            return dict(stored)
        values = {name: getattr(self, name) for name in self._fields if name not in Event._fields}
        return {name: value for name, value in values.items() if value is not None or name in self._required}

    @staticmethod
    def parse(id: int, at: float, run_id: str | None, type: str, data: dict[str, Any]) -> "Event":
        """Return the typed event for a stored row, or an `UnknownEvent` if no class fits it."""
        values: dict[str, Any] = data | {"id": id, "at": at, "run_id": run_id}
        event_class = CATALOGUE.get(type, UnknownEvent)
        if not event_class._required.issubset(values):
            event_class = UnknownEvent
        event = event_class(**{name: values[name] for name in event_class._fields if name in values})
        vars(event).update(type=type, _stored=data)
        return event


class UnknownEvent(Event):
    """A stored event that no class in the catalogue fits. Its `type` and `data` are still readable."""


class ClockJumped(Event):
    """The machine slept or was frozen, or its clock was set, and the writer has moved the deadlines."""

    type = "clock.jumped"
    is_internal = True
    seconds: float  # negative if the clock was set back


class StoreChanged(Event):
    """The event that the writer emits for a command that changed rows but emitted no event itself."""

    type = "store.changed"
    is_internal = True
    command: str
