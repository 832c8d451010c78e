"""Finding verdicts in a judge's text that contradict the reply that was read from it.

A reviewer may reject a patch and then quote the approval that it would give after a fix. Nothing shows which
of the two it means, so it must be asked again.
"""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import Any, get_args

from pydantic import BaseModel

# The fields of any reply model that hold a verdict, and those that say what a list's item is a verdict on.
VERDICT_FIELDS = ("vote", "verdict", "met", "justified", "ranking")
SUBJECT_FIELDS = ("requirement", "test")
_BOOLEANS = {"yes": "true", "1": "true", "no": "false", "0": "false"}

# `"vote": "reject"` in broken JSON, or a line such as `**Vote:** reject`, but not a list of the choices.
_STATED = re.compile(
    rf"""(?:["']|^[^\w\n]*+(?:(?:my|final)\ )*+)({"|".join(VERDICT_FIELDS)})["'*`]*+\ *+[:=][\ "'*`]*+
        (\w++|\[[\d,\s]*+\])(?!["']?\ *+(?:[|/]|or\b|;\ "|,\ "\w+"\ or))""",
    re.IGNORECASE | re.MULTILINE | re.VERBOSE,
)


class JsonObject(dict[str, Any]):
    """A JSON object that also keeps the earlier values of a repeated key."""

    def __init__(self, pairs: list[tuple[str, Any]]) -> None:
        super().__init__(pairs)
        self.pairs = pairs


def states_a_verdict(value: dict[str, Any], model: type[BaseModel]) -> bool:
    """Return whether a JSON object has a verdict that the model could hold."""
    return any(_verdicts(value, model))


def conflict(reply: BaseModel, objects: Iterable[JsonObject], prose: str) -> str:
    """Describe a verdict that differs from the reply's, or return "" if there is none.

    `objects` are all the JSON objects in the model's text, and `prose` is the rest of that text.
    """
    model, given = type(reply), defaultdict[tuple[str, str], set[str]](set)
    for field, subject, verdict in _verdicts(reply.model_dump(), model):
        given[field, subject].add(verdict)
        given[field, ""].add(verdict)
    quoted = [*objects, *({found[1].lower(): found[2]} for found in _STATED.finditer(prose))]
    for value in quoted:
        for shape in (model, *_item_models(model).values()):
            for field, subject, verdict in _verdicts(value, shape):
                ours = given.get((field, subject)) or given.get((field, ""))
                if ours and verdict not in ours:
                    about = f" for {subject}" if subject else ""
                    return f"`{field}`{about} is both {verdict} and {min(ours)}"
    return ""


def _verdicts(fields: dict[str, Any], model: type[BaseModel]) -> Iterator[tuple[str, str, str]]:
    """Yield the field, subject and value of each verdict in an object and in the items of its lists."""
    pairs = fields.pairs if isinstance(fields, JsonObject) else fields.items()
    known = [(key, value) for key, value in pairs if key in model.model_fields]
    subject = " ".join(f"{key} {value}" for key, value in known if key in SUBJECT_FIELDS)
    for key, value in known:
        if key in VERDICT_FIELDS:
            verdict = _plain(value)
            # In an object with the reply's form, a misspelt verdict counts too. A placeholder does not.
            is_misspelt = len(known) > 1 and re.fullmatch(r"[a-z_]+", verdict)
            if is_misspelt or _is_a_choice(verdict, model.model_fields[key].annotation):
                yield key, subject, verdict
        elif isinstance(value, list) and (item_model := _item_models(model).get(key)):
            for item in value:
                if isinstance(item, dict):
                    yield from _verdicts(item, item_model)


def _item_models(model: type[BaseModel]) -> dict[str, type[BaseModel]]:
    """Return the model of the items of each list in a model, by the list's name."""
    return {
        name: item
        for name, field in model.model_fields.items()
        for item in get_args(field.annotation)
        if isinstance(item, type) and issubclass(item, BaseModel)
    }


def _plain(value: Any) -> str:
    """Return a verdict as text, so that `"Approve"` equals `"approve"`, and `["2"]` equals `[2]`."""
    text = (value if isinstance(value, str) else json.dumps(value)).strip().lower()[:100]
    return re.sub(r'[\s"]', "", text) if text.startswith("[") else _BOOLEANS.get(text, text)


def _is_a_choice(verdict: str, annotation: Any) -> bool:
    if annotation is bool:
        return verdict in ("true", "false")
    if annotation == list[int]:
        return bool(re.fullmatch(r"\[\d[\d,]*\]", verdict))
    return verdict in get_args(annotation)
