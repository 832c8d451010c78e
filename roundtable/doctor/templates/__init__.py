"""The files that `new` and `init` write."""

from pathlib import Path

from roundtable.core.templates import Templates

STARTERS = Templates(Path(__file__).parent)
