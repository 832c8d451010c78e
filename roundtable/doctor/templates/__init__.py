"""The files that `new` and `init` write."""

from pathlib import Path

import yaml

from roundtable.core.templates import Templates

STARTERS = Templates(Path(__file__).parent)


def as_yaml(value: object) -> str:
    """Return a value as YAML on one line, quoted only where it has to be."""
    style = '"' if isinstance(value, str) and "\n" in value else None
    text = yaml.safe_dump(
        value, default_flow_style=True, default_style=style, sort_keys=False, allow_unicode=True, width=2**30
    )
    return text.removesuffix("...\n").strip()
