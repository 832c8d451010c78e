"""Comparing the JSON that a release printed with the JSON that today's code prints."""

import re

# Sentences that are composed when they are printed, and so may be reworded. Stored text must not change.
_PROSE = re.compile(r"\.markdown|\.text|.*\.(problem|next_step|next\[\d+\]|notes\[\d+\])")
_TYPES = {dict: "object", list: "array", str: "string", int: "number", float: "number", bool: "boolean"}


def changed_values(old, new, path=""):
    """Return a line for each value in `old` that `new` lacks or has changed. Added keys are allowed."""
    if isinstance(old, dict) and isinstance(new, dict):
        lines = [f"{path}.{key} is gone" for key in old if key not in new]
        pairs = [(old[key], new[key], f"{path}.{key}") for key in old if key in new]
        return lines + [line for pair in pairs for line in changed_values(*pair)]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        pairs = [(item, new[index], f"{path}[{index}]") for index, item in enumerate(old)]
        return [line for pair in pairs for line in changed_values(*pair)]
    is_reworded = _PROSE.fullmatch(path) and old and new and isinstance(old, str) and isinstance(new, str)
    return [] if old == new or is_reworded else [f"{path} was {old!r} and is now {new!r}"]


def missing_keys(old, new):
    """Return the keys in `old` that `new` lacks or fills with another type. The values may differ."""
    return sorted(set(_keys(old)) - set(_keys(new)))


def _keys(value, path=""):
    yield path
    if value is not None:
        yield f"{path} as {_TYPES[type(value)]}"
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _keys(item, f"{path}.{key}")
    elif isinstance(value, list):
        for item in value:
            yield from _keys(item, f"{path}[]")
