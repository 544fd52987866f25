"""Looks a data set over before it is trained on."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from edge_sdk.data.dataset import Dataset
from edge_sdk.data.duplicates import alike, signature
from edge_sdk.data.parsing import collecting
from edge_sdk.data.sample import FACE_SIZES, Sample
from edge_sdk.progress import track

UNSPLIT = "unsplit"


def check(dataset: Dataset, faults: Sequence[str]) -> dict[str, Any]:
    """Decodes every image. `faults` are those that reading the labels found."""
    report: dict[str, Any] = {"splits": {}, "faults": list(faults), "warnings": [], "shared": []}
    seen: list[tuple[list[Sample], np.ndarray]] = []
    for split, samples in sorted(dataset.splits.items()):
        readable, signatures, sides = [], [], []
        for sample in track(samples, f"Checking {split or 'the images'}"):
            with collecting(report["faults"], sample.path):
                image, truth = sample.load(dataset.classes)
                readable.append(sample)
                signatures.append(signature(image))
                sides += np.sqrt(np.prod(truth.xyxy[:, 2:] - truth.xyxy[:, :2], axis=1)).tolist()
                report["warnings"] += _doubts(sample, image.shape[1], image.shape[0])
        boxes = Counter(box.name for sample in samples for box in sample.boxes)
        report["splits"][split or UNSPLIT] = {
            "images": len(samples),
            "no_label_file": sum(sample.labels is None for sample in samples),
            "no_boxes": sum(not sample.boxes for sample in samples),
            "classes": {name: boxes[name] for name in dataset.classes},
            "face_sizes": {name: sum(low <= side < high for side in sides) for name, (low, high) in FACE_SIZES.items()},
        }
        if readable:
            for earlier, theirs in seen:
                pairs = alike(np.array(signatures), theirs)
                report["shared"] += [[str(readable[i].path), str(earlier[j[0]].path)] for i, j in pairs if len(j)]
            seen.append((readable, np.array(signatures)))
    for split, counts in report["splits"].items():
        absent = [name for name, count in counts["classes"].items() if not count]
        report["warnings"] += [f"{split} has no box of the class {name}" for name in absent]
    return report


def _doubts(sample: Sample, width: int, height: int) -> Iterator[str]:
    if sample.size not in (None, (width, height)):
        stated = "x".join(f"{side:g}" for side in sample.size or ())
        yield f"{sample.labels} says {stated}, and {sample.path} is {width}x{height}: was it resized or turned?"
    if len({box.xyxy for box in sample.boxes}) < len(sample.boxes):
        yield f"{sample.labels} gives {sample.path.name} the same box twice"
