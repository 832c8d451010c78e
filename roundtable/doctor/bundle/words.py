"""The only text that a bundle takes from the user's files: short names."""

import re

LEFT_OUT = "<left out>"
_NAME = re.compile(r"\w[\w.:/@+-]{0,79}", re.ASCII)
_LOOKS_LIKE_A_KEY = re.compile(r"[A-Za-z0-9]{20}|^sk-|:.*@|//")  # or like an address, which may hold one


def name_only(value: object) -> str:
    """Return the value if it is a name such as a model's or a step's, and otherwise `LEFT_OUT`."""
    is_name = isinstance(value, str) and _NAME.fullmatch(value) and not _LOOKS_LIKE_A_KEY.search(value)
    return str(value) if is_name else LEFT_OUT
