"""Project roots to measure in, as the tests make them."""

import contextlib
from collections.abc import Iterator
from pathlib import Path

from tests.support.model import FakeModel
from tests.support.table import Table


@contextlib.contextmanager
def root_at(place: Path, kind: type[Table] = Table) -> Iterator[Table]:
    with contextlib.closing(FakeModel()) as model, contextlib.closing(kind(place, model)) as table:
        yield table
