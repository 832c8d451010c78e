"""A reply's schema, tightened for llama.cpp, which can enforce more than the vendors' strict modes.

Left free, a small model rambles, skips requirements and invents paths such as /path/to/file.py.
"""

from typing import Any

MAX_ITEMS = 6
MAX_PROSE_CHARS = 300
RELATIVE_PATH = "^[A-Za-z0-9_.][A-Za-z0-9_./-]{0,120}$"
_CODE = ("content", "old", "new")


def tightened(schema: dict[str, Any], requirements: int, name: str = "") -> dict[str, Any]:
    match schema:
        case {"type": "object", "properties": properties}:
            inner = {key: tightened(value, requirements, key) for key, value in properties.items()}
            optional = ("edits", "delete")
            return schema | {"properties": inner, "required": [key for key in inner if key not in optional]}
        case {"type": "array", "items": items}:
            item = tightened(items, requirements, name)
            if "requirement" not in item.get("properties", ()):
                return schema | {"items": item, "maxItems": MAX_ITEMS}
            numbers = range(1, max(requirements, 1) + 1)
            each = [
                item | {"properties": item["properties"] | {"requirement": {"const": n}}} for n in numbers
            ]
            return {"type": "array", "prefixItems": each}
        case {"type": "string"} if name in ("path", "delete"):
            return schema | {"pattern": RELATIVE_PATH}
        case {"type": "string"} if name not in _CODE and "enum" not in schema:
            return schema | {"maxLength": MAX_PROSE_CHARS}
    return schema
