"""One class's hits and false detections over a set of images, and the AP that follows for any weighting of them."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Weights = NDArray[np.float64]  # (resamples, images): how often each image counts

RECALLS = np.linspace(0, 1, 101)  # COCO's
_RESAMPLES = 1000


def resamples(images: int) -> Weights:
    """The bootstrap's draws, with replacement. They are the same on every call, so that two results can be paired."""
    chances = np.full(images, 1 / images)
    return np.random.default_rng(0).multinomial(images, chances, _RESAMPLES).astype(float)


@dataclass(frozen=True)
class ClassMatches:
    """One class's detections, best first."""

    images: NDArray[np.int64]
    scores: NDArray[np.float64]
    hits: NDArray[np.bool_]
    truths: NDArray[np.int64]  # the number of true boxes in each image

    def found(self, weights: Weights, conf: float) -> NDArray[np.float64]:
        """The number of hits that score above `conf`, for each row of `weights`."""
        images_with_hits = self.images[self.hits & (self.scores > conf)]
        return weights[:, images_with_hits].sum(axis=1)

    def precision_curve(self, weight: NDArray[np.float64] | None = None) -> NDArray[np.float64]:
        """The best precision at each of RECALLS or beyond. `weight` is how often each image counts."""
        if weight is None:
            weight = np.ones(len(self.truths))
        counted = weight[self.images]
        hits_so_far = np.cumsum(counted[self.hits])
        detections_so_far = np.cumsum(counted)[self.hits]
        precision = hits_so_far / np.maximum(detections_so_far, 1)
        recall = hits_so_far / (weight @ self.truths)
        envelope = np.maximum.accumulate(precision[::-1])[::-1]
        return np.append(envelope, 0)[np.searchsorted(recall, RECALLS)]

    def average_precision(self, weights: Weights) -> NDArray[np.float64]:
        """COCO's 101-point AP for each row of `weights`; NaN where a row holds no true box."""
        result = np.full(len(weights), np.nan)
        for row in np.flatnonzero(weights @ self.truths):
            result[row] = self.precision_curve(weights[row]).mean()
        return result


def weighted_map(classes: Mapping[str, ClassMatches], weights: Weights) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The mean AP, and each class's, for each row of `weights`; NaN where a row holds no such true box."""
    by_class = {name: matches.average_precision(weights) for name, matches in classes.items()}
    table = np.array(list(by_class.values()))
    with np.errstate(invalid="ignore"):
        mean = np.nansum(table, axis=0) / np.isfinite(table).sum(axis=0)
    return mean, by_class


def count_truths(classes: Iterable[ClassMatches]) -> NDArray[np.int64]:
    """The number of true boxes in each image, over all of `classes`."""
    return np.sum([matches.truths for matches in classes], axis=0)
