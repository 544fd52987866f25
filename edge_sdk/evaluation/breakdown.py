"""A closer look at a result: its uncertainty, and how it varies with crowds and bad conditions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from edge_sdk.data.corruptions import CORRUPTIONS, SEVERITIES, corrupt
from edge_sdk.data.sample import Sample
from edge_sdk.evaluation.figures import CROWD_LEVELS, ClassSummary, CrowdLevel, Summary
from edge_sdk.evaluation.matches import count_truths, resamples
from edge_sdk.evaluation.scoring import Evaluation, evaluate
from edge_sdk.evaluation.shares import percentile_interval
from edge_sdk.runtime.backend import Model


def summary(evaluation: Evaluation) -> Summary:
    scores = evaluation.scores()
    resampled_map, resampled_aps = evaluation.weighted_ap50(resamples(evaluation.images))
    classes = {
        name: ClassSummary(**vars(class_scores), ap50_interval=percentile_interval(resampled_aps[name]))
        for name, class_scores in scores.classes.items()
    }
    fields: dict[str, Any] = vars(scores) | {"classes": classes}
    return Summary(
        **fields,
        map50_interval=percentile_interval(resampled_map),
        crowd_levels=_by_crowd_level(evaluation),
        face_sizes=evaluation.face_sizes,
    )


def robustness(model: Model, samples: Sequence[Sample], device: str) -> dict[str, list[float]]:
    """mAP@0.5 under each corruption at each severity. Every run makes the same pictures."""

    def map50_under(name: str, severity: int) -> float:
        alter = partial(corrupt, name=name, severity=severity, rng=np.random.default_rng(0))
        return evaluate(model, samples, device, alter).map50

    return {name: [map50_under(name, severity) for severity in SEVERITIES] for name in CORRUPTIONS}


def _by_crowd_level(evaluation: Evaluation) -> dict[str, CrowdLevel]:
    faces = count_truths(evaluation.matches.values())
    levels = {}
    for name, (fewest, most) in CROWD_LEVELS.items():
        chosen = (faces >= fewest) & (faces <= most)
        boxes = int(faces[chosen].sum())
        map50, _ = evaluation.weighted_ap50(chosen[None].astype(float))
        levels[name] = CrowdLevel(int(chosen.sum()), boxes, map50.item() if boxes else None)
    return levels
