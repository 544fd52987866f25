"""Whether each step of a ladder gains, given that both the images and the seeds are a matter of chance."""

import math
from collections.abc import Iterator, Mapping, Sequence
from statistics import fmean, variance
from typing import NamedTuple

import numpy as np

from benchmarks.papers.ladders import Ladder, Step
from benchmarks.papers.records import Record
from edge_sdk.evaluation.matches import resamples, weighted_map
from edge_sdk.evaluation.shares import Interval, percentile_interval

HOLDS = "holds"
FAILS = "does not hold"
UNKNOWN = "cannot be told"

Runs = Mapping[str, Sequence[Record]]  # each seed's record, by the run's name


class Verdict(NamedTuple):
    step: Step
    gain: float
    interval: Interval | None  # None until some run of the ladder has two seeds

    @property
    def text(self) -> str:
        if self.interval is None:
            return UNKNOWN
        low, high = self.interval
        if low > 0:
            return HOLDS
        return FAILS if high < (self.step.claimed_gain or 0) else UNKNOWN


class _SeedNoise(NamedTuple):
    deviation: float  # of one run's mAP
    degrees_of_freedom: int


def verdicts(ladder: Ladder, runs: Runs) -> Iterator[Verdict]:
    """For the steps that have run on both sides."""
    noise = _seed_noise([runs[name] for name in ladder.runs if name in runs])
    for step in ladder.steps:
        if step.before in runs and step.after in runs:
            before = runs[step.before]
            after = runs[step.after]
            interval = _interval(before, after, noise) if noise else None
            yield Verdict(step, mean_of(after, "map50") - mean_of(before, "map50"), interval)


def mean_of(seeds: Sequence[Record], figure: str) -> float:
    return fmean(record.figures[figure] for record in seeds)


def _seed_noise(runs: Sequence[Sequence[Record]]) -> _SeedNoise | None:
    """Pooled over the runs that have several seeds, and taken to hold for the ladder's others."""
    repeated = [[record.figures["map50"] for record in seeds] for seeds in runs if len(seeds) > 1]
    degrees = sum(len(maps) - 1 for maps in repeated)
    if not degrees:
        return None
    squares = sum((len(maps) - 1) * variance(maps) for maps in repeated)
    return _SeedNoise(math.sqrt(squares / degrees), degrees)


def _interval(before: Sequence[Record], after: Sequence[Record], noise: _SeedNoise) -> Interval:
    """A bootstrap that draws the same images for both sides, and adds the seeds' noise by Student's t."""
    weights = resamples(before[0].images)

    def resampled(seeds: Sequence[Record]) -> np.ndarray:
        return np.mean([weighted_map(record.matches, weights)[0] for record in seeds], axis=0)

    standard_error = noise.deviation * math.sqrt(1 / len(before) + 1 / len(after))
    from_seeds = standard_error * np.random.default_rng(0).standard_t(noise.degrees_of_freedom, len(weights))
    return percentile_interval(resampled(after) - resampled(before) + from_seeds)
