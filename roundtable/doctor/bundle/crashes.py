"""The crash log as a bundle shows it: who crashed, of what, and where. Exceptions' messages are left out."""

import re
import sysconfig
from importlib.resources import files
from pathlib import Path
from typing import Any

from roundtable.doctor.bundle.words import LEFT_OUT, name_only

MAX_CRASHES, MAX_FRAMES, MAX_BYTES = 20, 100, 2**20
_HEADING = re.compile(r"^(\d{4}-\d\d-\d\d \d\d:\d\d:\d\d) (.{1,200}?) \(pid \w+\) ", re.MULTILINE)
_CAUSE = re.compile(
    r"raised \w{1,60}(?=:)|gave up|hung|died with the fork server|was killed by SIG[A-Z]+"
    r"|exited with status \d+"
)
_FRAME = re.compile(r'^[ |]*File "(.+\.py)", line (\d+), in ([\w<>]+)$', re.MULTILINE)


def recent_crashes(log: Path) -> list[dict[str, Any]]:
    """Return the newest reports in a crash log, oldest first, or none if the file cannot be read."""
    try:
        with log.open("rb") as file:
            file.seek(max(log.stat().st_size - MAX_BYTES, 0))
            _, *parts = _HEADING.split(file.read().decode(errors="replace"))
    except OSError:
        return []
    reports = list(zip(parts[::3], parts[1::3], parts[2::3], strict=True))[-MAX_CRASHES:]
    folders = _installed_code()
    return [
        {
            "at": at,
            "actor": name_only(actor),
            "cause": cause[0] if (cause := _CAUSE.match(text)) else LEFT_OUT,
            "traceback": [_frame(folders, *frame) for frame in _FRAME.findall(text)[-MAX_FRAMES:]],
        }
        for at, actor, text in reports
    ]


def _installed_code() -> dict[Path, str]:
    """Return the folders of Roundtable, its libraries and Python's own, each with the name to show for it."""
    packages = ("roundtable", "roundtable_actors", "roundtable_supervisor")
    ours = {Path(str(files(name))): name for name in packages}
    return ours | {Path(sysconfig.get_path(name)): "" for name in ("purelib", "platlib", "stdlib")}


def _frame(folders: dict[Path, str], file: str, line: str, function: str) -> str:
    """Show a frame only if it is in installed code: a message may quote a traceback of the user's code."""
    for folder, name in folders.items():
        if Path(file).is_relative_to(folder):
            return f"{name / Path(file).relative_to(folder)}:{line} in {function}"
    return LEFT_OUT
