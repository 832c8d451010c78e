"""A reply's schema, tightened for llama.cpp, which can enforce more than the vendors' strict modes.

Left free, a small model repeats itself, skips requirements and invents paths such as /path/to/file.py.
"""

import re
from typing import Any

MAX_ITEMS = 5
MAX_PROSE_CHARS = 300
RELATIVE_PATH = "^[A-Za-z0-9_.][A-Za-z0-9_./-]{0,120}$"
_CODE = ("content", "old", "new")
_OPTIONAL = ("edits", "delete")


def tightened(schema: dict[str, Any], requirements: int, writable: list[str]) -> dict[str, Any]:
    named_files = writable if all(re.fullmatch(r"[^*?\[]+\.\w+", path) for path in writable) else []

    def tighten(node: dict[str, Any], name: str) -> dict[str, Any]:
        match node:
            case {"properties": properties}:
                inner = {key: tighten(value, key) for key, value in properties.items()}
                return node | {
                    "properties": inner,
                    "required": [key for key in inner if key not in _OPTIONAL],
                }
            case {"items": {"properties": {"requirement": _}} as item}:
                item, numbers = tighten(item, name), range(1, max(requirements, 1) + 1)
                each = [
                    item | {"properties": item["properties"] | {"requirement": {"const": n}}} for n in numbers
                ]
                return {"type": "array", "prefixItems": each}
            case {"items": item}:
                most = len(named_files) if named_files and name == "files" else MAX_ITEMS
                return node | {"items": tighten(item, name), "maxItems": most}
            case {"type": "string"} if name in ("path", "delete"):
                return node | ({"enum": named_files} if named_files else {"pattern": RELATIVE_PATH})
            case {"type": "string"} if name not in _CODE and "enum" not in node:
                return node | {"maxLength": MAX_PROSE_CHARS}
        return node

    return tighten(schema, "")
