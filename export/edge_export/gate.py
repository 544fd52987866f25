"""Decides whether a graph is less accurate than FP32, or only differs as chance would make it."""

import numpy as np

from edge_sdk.evaluation.matches import Weights, resamples
from edge_sdk.evaluation.scoring import Evaluation

ALLOWED_DROP = 0.01
CHANCE = 0.01  # for each figure; several are tested at once


def failures(baseline: Evaluation, candidate: Evaluation) -> list[str]:
    """The figures that fell by more than a point, and fell in all but CHANCE of paired resamples of the images."""
    weights = np.vstack([np.ones(baseline.images), resamples(baseline.images)])
    before, after = _figures(baseline, weights), _figures(candidate, weights)
    failed = []
    for name in before:
        drop = before[name] - after[name]
        if drop[0] > ALLOWED_DROP and np.nanquantile(drop, CHANCE) > 0:
            failed.append(f"{name} fell from {before[name][0]:.3f} to {after[name][0]:.3f}")
    return failed


def _figures(evaluation: Evaluation, weights: Weights) -> dict[str, np.ndarray]:
    """Each figure for each row of `weights`; NaN where a row holds none of the boxes that it is about."""
    mean, classes = evaluation.weighted_ap50(weights)
    found = np.sum([matches.found(weights, evaluation.conf) for matches in evaluation.matches.values()], axis=0)
    with np.errstate(invalid="ignore"):
        recall = found / (weights @ sum(matches.truths for matches in evaluation.matches.values()))
    precisions = {f"AP@0.5 of {name}": values for name, values in classes.items()}
    return {"mAP@0.5": mean, **precisions, f"recall at {evaluation.conf}": recall}
