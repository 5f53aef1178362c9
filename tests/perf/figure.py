"""One measured figure and its target."""

import math
import statistics
from dataclasses import dataclass, field
from typing import Callable

Runs = dict[str, list[float]]


@dataclass
class Figure:
    what: str
    on: str
    value: float
    unit: str
    least: float = -math.inf
    most: float = math.inf
    runs: Runs = field(default_factory=dict)
    runs_unit: str = ""
    interval: tuple[float, float] | None = None

    @property
    def has_target(self) -> bool:
        return math.isfinite(self.least) or math.isfinite(self.most)

    @property
    def met(self) -> bool:
        return self.least <= self.value <= self.most

    @property
    def target(self) -> str:
        if math.isfinite(self.least) and math.isfinite(self.most):
            return f"{self.least:g} to {self.most:g}"
        if self.has_target:
            return f"≥ {self.least:g}" if math.isfinite(self.least) else f"≤ {self.most:g}"
        return ""


def interleave(rounds: int, programs: dict[str, Callable[[], float]]) -> Runs:
    """Runs each program once in each round, in alternating order, so that drift affects all alike."""
    runs: Runs = {name: [] for name in programs}
    for number in range(rounds):
        for name in list(programs)[:: -1 if number % 2 else 1]:
            runs[name].append(programs[name]())
    return runs


def binomial_tail(heads: int, tosses: int) -> float:
    """The chance of at most this many heads."""
    return sum(math.comb(tosses, count) for count in range(heads + 1)) / 2.0**tosses


def ratio(
    what: str,
    on: str,
    runs: Runs,
    names: tuple[str, str],
    runs_unit: str,
    least: float = -math.inf,
    most: float = math.inf,
) -> Figure:
    """The median, over the rounds, of one program's figure divided by the other's."""
    ratios = sorted(ours / theirs for ours, theirs in zip(runs[names[0]], runs[names[1]]))
    # The median's 95% interval, from ranks. Fewer than six rounds have none.
    outside = sum(1 for rank in range(len(ratios)) if binomial_tail(rank, len(ratios)) <= 0.025)
    interval = (ratios[outside - 1], ratios[-outside]) if outside else None
    both = {name: runs[name] for name in names}
    return Figure(what, on, statistics.median(ratios), "x", least, most, both, runs_unit, interval)
