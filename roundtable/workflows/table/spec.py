"""The input of a table run."""

from typing import ClassVar

from roundtable.workflows.base.spec import RunSpec


class TableSpec(RunSpec):
    kind: ClassVar[str] = "table"

    turn_timeout_s: float
    interval_s: float = 1
    retry_backoff_s: float = 0.25
    max_consecutive_errors: int = 5
    max_iterations: int = 0  # no limit
