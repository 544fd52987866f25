"""Paired differences between two models on the same images, and whether they are more than noise."""

import math
from collections.abc import Sequence

import numpy as np

from edge_sdk.evaluation.door import DEFAULT_RULES, Visitor, by_rate, pass_share, visitors_of
from edge_sdk.evaluation.figures import HIGHER_IS_BETTER, MAP50, Difference
from edge_sdk.evaluation.matches import resamples
from edge_sdk.evaluation.scoring import Evaluation
from edge_sdk.evaluation.shares import CONFIDENCE, Interval, normal_quantile, percentile_interval
from edge_sdk.kiosk.rules import Rules

TOLERANCE = 0.01  # a change of mAP or masked pass that does not count, however sure it is. False passes have none.
_LEAST_IMAGES = 6  # fewer can all favour one model by chance, which a bootstrap does not show


def compare(model: Evaluation, against: Evaluation, rules: Rules = DEFAULT_RULES) -> dict[str, Difference]:
    """mAP@0.5, and the door's rates if both models have the class that passes."""
    differences = {MAP50: map_difference(model, against)}
    if rules.pass_label in model.matches and rules.pass_label in against.matches:
        differences |= door_differences(visitors_of(model, rules), visitors_of(against, rules), rules)
    return differences


def map_difference(model: Evaluation, against: Evaluation, confidence: float = CONFIDENCE) -> Difference:
    """mAP@0.5, by a bootstrap that draws the same images for both sides."""
    weights = resamples(model.images)
    ours, _ = model.weighted_ap50(weights)
    theirs, _ = against.weighted_ap50(weights)
    interval = percentile_interval(ours - theirs, confidence) if model.images >= _LEAST_IMAGES else (-1.0, 1.0)
    return _judge(MAP50, model.map50, against.map50, interval)


def door_differences(
    model: Sequence[Visitor], against: Sequence[Visitor], rules: Rules, confidence: float = CONFIDENCE
) -> dict[str, Difference]:
    """For each rate that has visitors on both sides."""
    their_groups = by_rate(against, rules)
    differences = {}
    for name, ours in by_rate(model, rules).items():
        if theirs := their_groups.get(name):
            changes = [int(new.passes(rules)) - int(old.passes(rules)) for new, old in zip(ours, theirs, strict=True)]
            interval = _paired_interval(changes, [visitor.image for visitor in ours], confidence)
            differences[name] = _judge(name, pass_share(ours, rules).share, pass_share(theirs, rules).share, interval)
    return differences


def _paired_interval(changes: Sequence[int], images: Sequence[int], confidence: float) -> Interval:
    """For the mean of `changes`, which are -1, 0 or 1. The faces of one image count as one draw.

    A bootstrap is too sure of a handful of changes. So, as in Bonett and Price's interval, one change each way is
    added to the data.
    """
    _, image_of = np.unique(images, return_inverse=True)
    sums = np.append(np.bincount(image_of, changes), [-1, 1])
    faces = np.append(np.bincount(image_of), [1, 1])
    centre = float(sums.sum() / faces.sum())
    standard_error = math.sqrt(((sums - centre * faces) ** 2).sum()) / int(faces.sum())
    reach = normal_quantile(confidence) * standard_error
    return max(centre - reach, -1.0), min(centre + reach, 1.0)


def _judge(name: str, model: float, against: float, interval: Interval) -> Difference:
    higher_is_better = name in HIGHER_IS_BETTER
    difference = model - against
    low, high = interval
    tolerance = TOLERANCE if higher_is_better else 0
    rose = low > 0 and difference > tolerance
    fell = high < 0 and difference < -tolerance
    if higher_is_better:
        return Difference(model, against, difference, interval, worse=fell, better=rose)
    return Difference(model, against, difference, interval, worse=rose, better=fell)
