"""A count out of a total, with its uncertainty."""

import math
from dataclasses import dataclass
from statistics import NormalDist

import numpy as np

Interval = tuple[float, float]

CONFIDENCE = 0.95


def normal_quantile(confidence: float = CONFIDENCE) -> float:
    """How many standard errors an interval reaches to each side."""
    return NormalDist().inv_cdf((1 + confidence) / 2)


@dataclass(frozen=True)
class Share:
    count: int
    total: int
    share: float
    interval: Interval

    @classmethod
    def of(cls, count: int, total: int) -> "Share":
        """With Wilson's 95% interval."""
        count = int(count)
        total = int(total)
        z = normal_quantile()
        centre = (count + z**2 / 2) / (total + z**2)
        reach = z * math.sqrt(count * (total - count) / total + z**2 / 4) / (total + z**2)
        low = centre - reach if count > 0 else 0.0
        high = centre + reach if count < total else 1.0
        return cls(count, total, count / total, (low, high))

    def __str__(self) -> str:
        return f"{self.share:.1%} ({self.count}/{self.total})"


def total_needed(limit: float) -> int:
    """The least total for which a count of 0 has an interval that ends at `limit` or below."""
    return math.ceil(normal_quantile() ** 2 * (1 - limit) / limit)


def percentile_interval(resampled: np.ndarray, confidence: float = CONFIDENCE) -> Interval:
    """Of a figure, from its value in each of a bootstrap's draws. A draw in which it is NaN is left out."""
    tail = (1 - confidence) / 2
    low, high = np.nanquantile(resampled, [tail, 1 - tail]).tolist()
    return low, high
