"""What the benchmarks share: sampling each side in turn, and formatting the comparison."""

import statistics
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path


@dataclass(frozen=True)
class Trial:
    """The settings that each benchmark is given."""

    scratch: Path  # empty, and removed afterwards
    is_quick: bool  # small sizes and few samples: it shows that the row works, and measures nothing


@dataclass(frozen=True)
class Figure:
    """The samples of one measurement."""

    samples: Sequence[float]
    unit: str

    @property
    def median(self) -> float:
        return statistics.median(self.samples)

    def __str__(self) -> str:
        """Format the median, with the quartiles if there are several samples."""
        if len(self.samples) < 2:
            return f"{_rounded(self.median)} {self.unit}"
        low, _, high = statistics.quantiles(self.samples, method="inclusive")
        return f"{_rounded(self.median)} {self.unit} ({_rounded(low)} to {_rounded(high)})"


@dataclass(frozen=True)
class Result:
    """One row of the table. The target applies to the ratio to `baseline`, or without one to the figure."""

    work: str
    ours: Figure
    baseline: tuple[str, Figure] | None = None
    at_most: float | None = None
    at_least: float | None = None

    @property
    def value(self) -> float:
        return self.ours.median / self.baseline[1].median if self.baseline else self.ours.median

    @property
    def is_met(self) -> bool:
        return (self.at_least or 0) <= self.value <= (self.at_most or self.value)

    def __str__(self) -> str:
        unit = "x" if self.baseline else f" {self.ours.unit}"
        bounds = {"at most": self.at_most, "at least": self.at_least}
        target = ", ".join(f"{words} {bound:g}{unit}" for words, bound in bounds.items() if bound)
        baseline = "{}: {}".format(*self.baseline) if self.baseline else ""
        ratio = f"{self.value:.2f}x" if self.baseline else ""
        cells = [
            self.work,
            str(self.ours),
            baseline,
            ratio,
            target + ("" if self.is_met else ": **not met**"),
        ]
        return f"| {' | '.join(cells)} |"


Row = Callable[[Trial], Iterator[Result]]


def interleaved(sides: Mapping[str, Callable[[], float]], rounds: int, unit: str) -> dict[str, Figure]:
    """Sample each side `rounds` times, after one warm-up round.

    The side that goes first rotates, so that a drift in the machine's speed favours none.
    """
    samples, names = {name: list[float]() for name in sides}, list(sides)
    for round in range(rounds + 1):
        for name in names[round % len(names) :] + names[: round % len(names)]:
            samples[name].append(sides[name]())
    return {name: Figure(taken[1:], unit) for name, taken in samples.items()}


def _rounded(value: float) -> str:
    return f"{value:,.0f}" if value >= 100 else f"{value:.3g}"
