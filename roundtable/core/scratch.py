"""Temporary folders whose errors say where they are."""

import contextlib
import tempfile
from collections.abc import Iterator
from pathlib import Path

from roundtable.core.disk import disk_problem


@contextlib.contextmanager
def scratch_folder() -> Iterator[str]:
    """Yield a temporary folder. If its disk is full, a failed write names the folder that holds it."""
    with tempfile.TemporaryDirectory(prefix="roundtable-") as folder:
        try:
            yield folder
        except OSError as error:
            if error.filename is None and disk_problem([Path(folder)]):
                error.filename = str(Path(folder).parent)
            raise
