"""Reads the JSON files of a Hugging Face model that is being converted."""

import json
from pathlib import Path
from typing import Any

Json = dict[str, Any]


class Unconvertible(Exception):
    """The model cannot be converted faithfully. The message says why."""


def read_json(path: Path, *, optional: bool = False) -> Json:
    """Return the JSON object in a file. An `optional` file that is missing gives an empty one."""
    if not path.is_file():
        if optional:
            return {}
        raise Unconvertible(f"it has no {path.name}")
    try:
        return dict(json.loads(path.read_bytes()))
    except (TypeError, ValueError) as error:
        raise Unconvertible(f"its {path.name} is not a JSON object") from error
