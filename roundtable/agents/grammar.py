"""Stricter reply schemas for llama.cpp, which can enforce more than the vendors' strict modes.

Without them, a small model repeats itself, skips requirements and invents paths such as /path/to/file.py.
"""

import re
from collections.abc import Collection
from typing import Any

from roundtable.core import globs

Schema = dict[str, Any]

MAX_ITEMS = 5
MAX_PROSE_ITEMS = 3
MAX_PROSE_CHARS = 300
RELATIVE_PATH = r"^[A-Za-z0-9_.][A-Za-z0-9_./@+()\[\]-]{0,120}$"
_FILE = re.compile(r"[^*?\[]*[^*?\[/]\.\w+")  # no wildcard, and not a folder such as `a/.github`
_CODE = ("content", "old", "new")
_PROSE_LISTS = ("steps", "issues")


def tightened(
    schema: Schema, requirements: int, writable: list[str], excerpted: Collection[str] = ()
) -> Schema:
    """Return `schema` with bounded lists and texts, one check for each requirement, and only valid paths.

    `writable` holds the paths that the seat may change, and `excerpted` the files that it saw only in part.
    """
    places = list(dict.fromkeys(place for glob in writable for place in globs.spelled_out(glob)))
    has_a_folder = any(glob.endswith("/") for glob in writable)
    named_files = places if not has_a_folder and all(map(_FILE.fullmatch, places)) else []
    kinds = ["files", "edits", "delete"]
    if named_files:  # a file that was seen only in part may be edited, but not written whole
        kinds = ["edits"] if set(named_files) <= set(excerpted) else ["files", "edits"]

    def tighten(node: Schema, name: str) -> Schema:
        match node:
            case {"properties": properties}:
                inner = {key: tighten(value, key) for key, value in properties.items()}
                return _one_kind_of_change(inner, kinds) if "edits" in inner else _object(inner)
            case {"items": {"properties": {"requirement": _}} as item}:
                fields, numbers = tighten(item, name)["properties"], range(1, max(requirements, 1) + 1)
                each = [_object(fields | {"requirement": {"const": n}}) for n in numbers]
                return {"type": "array", "prefixItems": each}
            case {"items": item}:
                most = MAX_PROSE_ITEMS if name in _PROSE_LISTS else MAX_ITEMS
                if named_files and name == "files":
                    most = len(named_files)
                return node | {"items": tighten(item, name), "maxItems": most}
            case {"type": "string"} if name in ("path", "delete"):
                return node | ({"enum": named_files} if named_files else {"pattern": RELATIVE_PATH})
            case {"type": "string"} if name not in _CODE and "enum" not in node:
                return node | {"maxLength": MAX_PROSE_CHARS}
        return node

    return tighten(schema, "")


def _one_kind_of_change(fields: dict[str, Schema], kinds: list[str]) -> Schema:
    """Return a schema that allows only one of `files`, `edits` and `delete` in a reply.

    Offered all three, a small model fills them all, and the wrong ones spoil the right one. The summary
    comes last, or the code would follow a made-up summary instead of the task.
    """
    return {
        "anyOf": [
            _object({kind: fields[kind] | {"minItems": 1}, "summary": fields["summary"]}) for kind in kinds
        ]
    }


def _object(fields: dict[str, Schema]) -> Schema:
    """Return the schema of an object. The model writes its fields in the order given."""
    return {"type": "object", "properties": fields, "required": list(fields), "additionalProperties": False}
