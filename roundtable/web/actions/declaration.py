"""Declaring an action. A form with `data-action="NAME"` is sent to it.

    @action("say")
    def say(user: User, form: SayForm) -> Done:
        ...

An action refuses by raising `RoundtableError`, whose message is shown in the form.
"""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, TypeVar, get_type_hints

from pydantic import BaseModel, ValidationError

from roundtable.config.root import DEFAULT_DATABASE, Root
from roundtable.core.errors import ConfigError, Refused
from roundtable.repo.trust import Untrusted
from roundtable.views.locate import FoundRun
from roundtable.views.run_states import require_revision
from roundtable.web.addresses import run_url
from roundtable.web.stores import Stores

_PROBLEMS = {
    "missing": "it is empty",
    "float_parsing": "give a number, such as 2.50",
    "int_parsing": "give a whole number",
}


class Form(BaseModel):
    """The fields of a form. One that was left empty has its default."""


class RunForm(Form):
    """A form about a run. The macro `form` of `_forms.html` adds these fields."""

    store: str
    run: str
    seen: str | None = None  # the run's revision when the form was loaded


@dataclass(frozen=True)
class User:
    """Who acts: the environment of the `web` command, and the repository in which they signed in."""

    env: Mapping[str, str]
    folder: Path

    @property
    def stores(self) -> Stores:
        return Stores(Root(self.folder, self.folder / DEFAULT_DATABASE), self.env)

    def find(self, form: RunForm) -> FoundRun:
        """Return the run that a form is about. Refuse if it has changed since the form was loaded."""
        found = self.stores.find_run(form.store, form.run)
        if form.seen is not None:
            require_revision(found.store, found.run, form.seen)
        return found


@dataclass(frozen=True)
class Done:
    """The action is done. The browser shows the message, and goes to the address if there is one."""

    message: str
    go_to: str = ""

    @classmethod
    def at_run(cls, found: FoundRun, message: str) -> "Done":
        return cls(message, run_url(found.store.folder, found.run.id))


@dataclass(frozen=True)
class Confirm:
    """Nothing is done yet. If the user agrees, the form is sent again with these `fields` added."""

    title: str
    details: str
    button: str
    fields: dict[str, str] = field(default_factory=dict)


def consent_to(details: str) -> str:
    """Return the value of a field that agrees to exactly these details, and to no later ones."""
    return hashlib.sha256(details.encode(errors="replace")).hexdigest()


Action = Callable[[User, Any], Done | Confirm]
A = TypeVar("A", bound=Action)
_ACTIONS: dict[str, Action] = {}


def action(name: str) -> Callable[[A], A]:
    """Declare an action. The annotation of its parameter `form` says which fields it takes."""

    def declare(function: A) -> A:
        _ACTIONS[name] = function
        return function

    return declare


def perform(env: Mapping[str, str], request: Mapping[str, Any]) -> dict[str, Any]:
    """Do the action that the server has passed on, and return the answer for the browser."""
    if not (function := _ACTIONS.get(request["name"])):
        raise Refused(f"there is no action {request['name'][:100]}", code="not_found")
    user, fields = User(env, Path(request["folder"])), request["fields"]
    form = _parse(get_type_hints(function)["form"], fields)
    try:
        outcome = function(user, form)
    except Untrusted as refusal:
        shown = consent_to(refusal.shown)
        if fields.get("trusted") == shown:
            refusal.accept()
            outcome = function(user, form)
        else:
            outcome = Confirm("Trust this configuration?", refusal.shown, "Trust it", {"trusted": shown})
    return {"done" if isinstance(outcome, Done) else "confirm": asdict(outcome)}


def _parse(model: type[Form], fields: Mapping[str, str]) -> Form:
    try:
        return model.model_validate({name: text for name, text in fields.items() if text.strip()})
    except ValidationError as error:
        fault = error.errors()[0]
        name = str(fault["loc"][0])
        label = model.model_fields[name].title or name.replace("_", " ")
        problem = _PROBLEMS.get(fault["type"]) or fault["msg"].replace("Input", "it", 1)
        raise ConfigError(f"{label}: {problem}") from None
