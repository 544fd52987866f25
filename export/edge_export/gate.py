"""Decides whether a graph is less accurate than FP32, or differs only by chance."""

import numpy as np

from edge_sdk.evaluation.matches import Weights, count_truths, resamples
from edge_sdk.evaluation.scoring import Evaluation

ALLOWED_DROP = 0.01
SIGNIFICANCE = 0.01  # strict, because several metrics are tested at once
_ALL_IMAGES = 0  # the row of weights in which each image counts once


def failures(baseline: Evaluation, candidate: Evaluation) -> list[str]:
    """The metrics that fell by more than ALLOWED_DROP, and also fell in nearly all paired resamples of the images."""
    weights = np.vstack([np.ones(baseline.images), resamples(baseline.images)])
    before = _metrics(baseline, weights)
    after = _metrics(candidate, weights)
    failed = []
    for name in before:
        drop = before[name] - after[name]
        if drop[_ALL_IMAGES] > ALLOWED_DROP and np.nanquantile(drop, SIGNIFICANCE) > 0:
            failed.append(f"{name} fell from {before[name][_ALL_IMAGES]:.3f} to {after[name][_ALL_IMAGES]:.3f}")
    return failed


def _metrics(evaluation: Evaluation, weights: Weights) -> dict[str, np.ndarray]:
    """Each metric for each row of `weights`. It is NaN where a row holds none of the boxes that it is about."""
    map50, ap50_by_class = evaluation.weighted_ap50(weights)
    found = np.sum([matches.found(weights, evaluation.conf) for matches in evaluation.matches.values()], axis=0)
    true_boxes = weights @ count_truths(evaluation.matches.values())
    with np.errstate(invalid="ignore"):
        recall = found / true_boxes
    class_metrics = {f"AP@0.5 of {name}": values for name, values in ap50_by_class.items()}
    return {"mAP@0.5": map50, **class_metrics, f"recall at {evaluation.conf}": recall}
