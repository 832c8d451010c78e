"""Projects to run benchmarks in, made with the tests' helpers."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from tests.support.model import FakeModel
from tests.support.table import Table


@contextlib.contextmanager
def root_at(place: Path, kind: type[Table] = Table) -> Iterator[Table]:
    """Create a project with a fake model in `place`, and close both afterwards."""
    with contextlib.closing(FakeModel()) as model, contextlib.closing(kind(place, model)) as table:
        yield table
