"""JSON with comments and trailing commas, as tsconfig.json and some agents' settings allow."""

import json
import re
from typing import Any

_STRING = r'("(?:[^"\\]|\\.)*+"?)'
_COMMENT = re.compile(rf"{_STRING}|//[^\n]*|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(rf"{_STRING}|,(?=\s*[}}\]])", re.DOTALL)


def parse_jsonc(text: str | None) -> dict[str, Any]:
    """Return the object in a text, or {} if it holds no valid one."""
    try:
        value = json.loads(_TRAILING_COMMA.sub(r"\1", _COMMENT.sub(r"\1", text or "")))
    except (ValueError, RecursionError):
        return {}
    return value if isinstance(value, dict) else {}
