"""The same result looked at more closely: how sure it is, and how it varies with crowds, size and bad conditions."""

from collections.abc import Sequence
from functools import partial
from typing import Any

import numpy as np

from edge_sdk.data.corruptions import CORRUPTIONS, SEVERITIES, corrupt
from edge_sdk.data.sample import FACE_SIZES, Sample
from edge_sdk.evaluation.matches import resamples
from edge_sdk.evaluation.scoring import Evaluation, evaluate, score
from edge_sdk.runtime.backend import Model

CROWD_LEVELS = {"I": (0, 5), "II": (6, 20), "III": (21, 50), "IV": (51, np.inf)}  # faces in the image


def summary(evaluation: Evaluation) -> dict[str, Any]:
    """`to_json`, with 95% bootstrap intervals over the images, and mAP@0.5 by crowd level and by face size."""
    report = evaluation.to_json()
    mean, classes = evaluation.weighted_ap50(resamples(evaluation.images))
    report["map50_interval"] = _interval(mean)
    for name, values in classes.items():
        report["classes"][name]["ap50_interval"] = _interval(values)
    return report | {"crowd_levels": _by_crowd(evaluation), "face_sizes": _by_size(evaluation)}


def robustness(model: Model, samples: Sequence[Sample], device: str) -> dict[str, list[float]]:
    """mAP@0.5 under each corruption at each severity. Every run makes the same pictures."""
    return {
        name: [
            evaluate(
                model, samples, device, partial(corrupt, name=name, severity=severity, rng=np.random.default_rng(0))
            ).map50
            for severity in SEVERITIES
        ]
        for name in CORRUPTIONS
    }


def _interval(values: np.ndarray) -> list[float]:
    return np.nanquantile(values, [0.025, 0.975]).tolist()


def _by_crowd(evaluation: Evaluation) -> dict[str, dict[str, Any]]:
    faces, levels = np.sum([matches.truths for matches in evaluation.matches.values()], axis=0), {}
    for name, (least, most) in CROWD_LEVELS.items():
        chosen = (faces >= least) & (faces <= most)
        boxes = int(faces[chosen].sum())
        map50 = float(evaluation.weighted_ap50(chosen[None].astype(float))[0][0]) if boxes else None
        levels[name] = {"images": int(chosen.sum()), "boxes": boxes, "map50": map50}
    return levels


def _by_size(evaluation: Evaluation) -> dict[str, dict[str, Any]]:
    sizes = {}
    for name, (low, high) in FACE_SIZES.items():
        # COCO's ranges hold both ends, which would count a 16x16 face twice.
        part = score(evaluation.truths, evaluation.found, evaluation.conf, evaluation.backend, (low, high - 1e-6))
        boxes = sum(int(matches.truths.sum()) for matches in part.matches.values())
        sizes[name] = {"boxes": boxes, "map50": part.map50 if boxes else None}
    return sizes
