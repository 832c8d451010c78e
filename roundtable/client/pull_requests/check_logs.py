"""Cutting the log of a failed check down to the lines that say why it failed."""

import re

from roundtable.core.text import keep_end, printable, shortened, well_formed

MAX_EXCERPT_CHARS = 6000
_MAX_LINE_CHARS = 400
_LINES_BEFORE, _LINES_AFTER, _LAST_LINES = 3, 8, 20
_TIMESTAMP = re.compile(r"\ufeff?\d{4}-\d\d-\d\dT[\d:.]+Z ?")
_TERMINAL_CODE = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_STEP_FAILED = re.compile(r"##\[error\]|::error\b")
_FAILURE = re.compile(
    r"\b(?<!\b0 )(?<![-/.])(errors?|fail(ed|ures?|s)?|fatal|panic(ked)?|traceback|not ok)\b"
    r"(?![-/]|\.\w|:? 0\b)"
    r"|(?-i:[a-z](Error|Exception)\b|^E {2,})|^\S+:\d+(:\d+)?: |[✕✗●]",
    re.IGNORECASE,
)


def useful_part(log: str, limit: int = MAX_EXCERPT_CHARS) -> str:
    """Return about `limit` characters of a log: the end of the step that failed, and earlier errors."""
    lines = [_as_shown(line) for line in log.rstrip().split("\n")]
    if failed := [number for number, line in enumerate(lines) if _STEP_FAILED.match(line)]:
        del lines[failed[-1] + 1 :]  # the rest is the runner's cleaning up
    if len(whole := "\n".join(lines)) <= limit:
        return whole.strip()
    end = max(len(lines) - _LAST_LINES, 0)
    ending = keep_end("\n".join(lines[end:]), limit // 2)
    errors = [number for number, line in enumerate(lines[:end]) if _FAILURE.search(line)]
    if not errors:
        return keep_end(whole, limit)
    # The first error is often the cause of the others, and the last are nearest to the failure.
    kept, room = set[int](), limit - len(ending)
    for number in (errors[0], *reversed(errors)):
        around = set(range(max(number - _LINES_BEFORE, 0), min(number + _LINES_AFTER + 1, end)))
        for each in sorted(around - kept, key=lambda each: abs(each - number)):
            if (room := room - len(lines[each]) - 1) >= 0:
                kept.add(each)
        if room < 0:
            break
    shown, next_line = [], 0
    for number in [*sorted(kept), end]:
        shown += ["[...]"] * (number > next_line) + [ending if number == end else lines[number]]
        next_line = number + 1
    return "\n".join(shown)


def _as_shown(line: str) -> str:
    """Return what a terminal would be left showing of a line, without its timestamp and colours."""
    line = line[stamp.end() :] if (stamp := _TIMESTAMP.match(line)) else line
    line = _TERMINAL_CODE.sub("", line.rstrip().rpartition("\r")[2])
    return printable(well_formed(shortened(line, _MAX_LINE_CHARS)))
