"""Which detections hit a true box at IoU 0.5, and the figures that follow for any weighting of the images."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float64]  # (resamples, images): how often each image counts

_RECALLS = np.linspace(0, 1, 101)
_RESAMPLES = 1000


def resamples(images: int) -> Weights:
    """The bootstrap's draws, with replacement. They are the same on every call, so that two results can be paired."""
    return np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), _RESAMPLES).astype(float)


@dataclass(frozen=True)
class ClassMatches:
    """One class's detections, best first."""

    images: NDArray[np.int64]
    scores: NDArray[np.float64]
    hits: NDArray[np.bool_]
    truths: NDArray[np.int64]  # true boxes in each image

    def found(self, weights: Weights, conf: float) -> NDArray[np.float64]:
        return weights[:, self.images[self.hits & (self.scores > conf)]].sum(axis=1)

    def average_precision(self, weights: Weights) -> NDArray[np.float64]:
        """COCO's 101-point AP for each row of `weights`; NaN where a row holds no true box."""
        result = np.full(len(weights), np.nan)
        for row, weight in enumerate(weights):
            if total := weight @ self.truths:
                counted = weight[self.images]
                hits, seen = np.cumsum(counted[self.hits]), np.cumsum(counted)[self.hits]
                envelope = np.maximum.accumulate((hits / np.maximum(seen, 1))[::-1])[::-1]
                result[row] = np.append(envelope, 0)[np.searchsorted(hits / total, _RECALLS)].mean()
        return result
