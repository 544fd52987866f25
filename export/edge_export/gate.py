"""Decides whether a graph is less accurate than FP32, or only differs as chance would make it."""

import numpy as np

from edge_sdk.evaluation.matches import Weights
from edge_sdk.evaluation.scoring import Evaluation

ALLOWED_DROP = 0.01
RESAMPLES = 1000
CHANCE = 0.01  # for each figure; several are tested at once


def failures(baseline: Evaluation, candidate: Evaluation) -> list[str]:
    """The figures that fell by more than a point, and fell in all but CHANCE of paired resamples of the images."""
    images = baseline.images
    resamples = np.random.default_rng(0).multinomial(images, np.full(images, 1 / images), RESAMPLES)
    weights = np.vstack([np.ones(images), resamples])
    before, after = _figures(baseline, weights), _figures(candidate, weights)
    failed = []
    for name in before:
        drop = before[name] - after[name]
        if drop[0] > ALLOWED_DROP and np.nanquantile(drop, CHANCE) > 0:
            failed.append(f"{name} fell from {before[name][0]:.3f} to {after[name][0]:.3f}")
    return failed


def _figures(evaluation: Evaluation, weights: Weights) -> dict[str, np.ndarray]:
    """Each figure for each row of `weights`; NaN where a row holds none of the boxes that it is about."""
    classes = {name: evaluation.matches[name] for name in evaluation.precision}
    precisions = {f"AP@0.5 of {name}": matches.average_precision(weights) for name, matches in classes.items()}
    table = np.array(list(precisions.values()))
    found = np.sum([matches.found(weights, evaluation.conf) for matches in classes.values()], axis=0)
    with np.errstate(invalid="ignore"):
        return {
            "mAP@0.5": np.nansum(table, axis=0) / np.isfinite(table).sum(axis=0),
            **precisions,
            f"recall at {evaluation.conf}": found / (weights @ sum(matches.truths for matches in classes.values())),
        }
