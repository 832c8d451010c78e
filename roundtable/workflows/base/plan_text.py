"""What a pipeline's plan and a team's have in common, as text that the user edits."""

import re

from roundtable.checks.acceptance import PlannedTestChange
from roundtable.core.errors import ConfigError
from roundtable.core.text import one_line

_TEST_CHANGE = re.compile(r"`(.+?)`(?::\s*(.*))?", re.DOTALL)


def parse_test_change(line: int, text: str) -> PlannedTestChange:
    """Read a test's id in backticks, with an optional reason after a colon. `line` is for the error."""
    if not (found := _TEST_CHANGE.fullmatch(text)):
        raise ConfigError(
            f"line {line} names no test: {one_line(text, 60)}",
            fix="put its id or its file in backticks, followed by a colon and the reason",
        )
    return PlannedTestChange(test=found[1], why=found[2] or "")
