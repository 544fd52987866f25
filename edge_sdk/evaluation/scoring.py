"""Runs a model over labelled images, and scores it by the COCO protocol."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import asdict, dataclass
from statistics import fmean
from typing import Any, NamedTuple, TypedDict

import numpy as np

from edge_kernels.arrays import Pixels
from edge_kernels.geometry import Size
from edge_sdk.data.dataset import require_classes
from edge_sdk.data.sample import FACE_SIZES, Sample, Truth
from edge_sdk.detections import Detections
from edge_sdk.evaluation.figures import ClassScores, FaceSize, Scores
from edge_sdk.evaluation.matches import ClassMatches, Weights, count_truths, weighted_map
from edge_sdk.evaluation.matching import Criterion, match_image
from edge_sdk.progress import track
from edge_sdk.runtime.backend import Model
from edge_sdk.runtime.detector import Detector

LEAST_SCORE = 0.01  # AP needs the detections below the deployed threshold too

_IOU_40 = Criterion(0.4)  # the YOLO-MSM paper's
_IOU_50 = Criterion(0.5)
_COCO_IOUS = [Criterion(iou) for iou in np.linspace(0.5, 0.95, 10).tolist()]
_BY_FACE_SIZE = {name: Criterion(_IOU_50.least_iou, *sides) for name, sides in FACE_SIZES.items()}
_CRITERIA = [_IOU_40, *_COCO_IOUS, *_BY_FACE_SIZE.values()]


class AveragePrecisions(NamedTuple):
    iou_40: float
    iou_50: float
    iou_50_to_95: float


class _Rates(TypedDict):
    precision: float | None
    recall: float
    f1: float
    boxes: int


@dataclass(frozen=True)
class Evaluation:
    backend: str
    conf: float  # the deployed threshold
    truths: Sequence[Truth]
    found: Sequence[Detections]
    matches: dict[str, ClassMatches]  # at IoU 0.5, for every class of the model
    average_precisions: dict[str, AveragePrecisions]  # for the classes that have true boxes
    face_sizes: dict[str, FaceSize]
    sizes: Sequence[Size] = ()  # of the images, if they are known

    @property
    def images(self) -> int:
        return len(self.truths)

    @property
    def map50(self) -> float:
        return fmean(ap.iou_50 for ap in self.average_precisions.values())

    def weighted_ap50(self, weights: Weights) -> tuple[np.ndarray, dict[str, np.ndarray]]:
        return weighted_map({name: self.matches[name] for name in self.average_precisions}, weights)

    def scores(self) -> Scores[ClassScores]:
        classes = {}
        for name, ap in self.average_precisions.items():
            rates = self._rates([self.matches[name]])
            classes[name] = ClassScores(ap40=ap.iou_40, ap50=ap.iou_50, ap50_95=ap.iou_50_to_95, **rates)
        return Scores(
            map40=fmean(scores.ap40 for scores in classes.values()),
            map50=self.map50,
            map50_95=fmean(scores.ap50_95 for scores in classes.values()),
            **self._rates(self.matches.values()),
            conf=self.conf,
            images=self.images,
            backend=self.backend,
            classes=classes,
        )

    def to_json(self) -> dict[str, Any]:
        return asdict(self.scores())

    def _rates(self, classes: Collection[ClassMatches]) -> _Rates:
        reported = np.concatenate([matches.hits[matches.scores > self.conf] for matches in classes])
        hits = int(reported.sum())
        truths = int(count_truths(classes).sum())
        precision = hits / len(reported) if len(reported) else None
        return _Rates(precision=precision, recall=hits / truths, f1=2 * hits / (len(reported) + truths), boxes=truths)


def evaluate(
    model: Model,
    samples: Sequence[Sample],
    device: str = "cpu",
    alter: Callable[[Pixels], Pixels] | None = None,
    threads: int | None = None,
    *,
    conf: float | None = None,
    detect: Callable[[Detector, Pixels], Detections] = Detector.__call__,
) -> Evaluation:
    """`alter` changes each image before the detector sees it. `conf` replaces the model's own threshold."""
    spec = model.spec
    require_classes(samples, spec.classes)
    conf = spec.conf if conf is None else conf
    truths = []
    found = []
    sizes = []
    with Detector(model, device=device, conf=min(LEAST_SCORE, conf), threads=threads) as detector:
        for sample in track(samples, "Evaluating"):
            image, truth = sample.load(spec.classes)
            height, width = image.shape[:2]
            sizes.append(Size(width, height))
            truths.append(truth)
            found.append(detect(detector, alter(image) if alter else image))
        return score(truths, found, conf, detector.backend, sizes)


def score(
    truths: Sequence[Truth], found: Sequence[Detections], conf: float, backend: str, sizes: Sequence[Size] = ()
) -> Evaluation:
    """Score the detections `found` in each image against its true boxes."""
    table = _MatchTable(truths, found, _CRITERIA)
    matches = table.by_class(_IOU_50)
    ap_40 = _ap_by_class(table.by_class(_IOU_40))
    coco_aps = [_ap_by_class(table.by_class(criterion)) for criterion in _COCO_IOUS]
    average_precisions = {
        name: AveragePrecisions(ap_40[name], ap_50, fmean(aps[name] for aps in coco_aps))
        for name, ap_50 in _ap_by_class(matches).items()
    }
    face_sizes = {name: _face_size(table.by_class(criterion)) for name, criterion in _BY_FACE_SIZE.items()}
    return Evaluation(backend, conf, truths, found, matches, average_precisions, face_sizes, sizes)


def pool(evaluations: Sequence[Evaluation]) -> Evaluation:
    """One model's evaluations on several data sets, as one."""
    truths = [truth for evaluation in evaluations for truth in evaluation.truths]
    found = [faces for evaluation in evaluations for faces in evaluation.found]
    sizes = [size for evaluation in evaluations for size in evaluation.sizes]
    return score(truths, found, evaluations[0].conf, evaluations[0].backend, sizes)


def map50_of(truths: Sequence[Truth], found: Sequence[Detections]) -> float:
    """Quicker than `score`, where this is the only figure that is wanted."""
    return fmean(_ap_by_class(_MatchTable(truths, found, [_IOU_50]).by_class(_IOU_50)).values())


class _MatchTable:
    """The matches of all images under all criteria, with the detections in order of score."""

    def __init__(self, truths: Sequence[Truth], found: Sequence[Detections], criteria: list[Criterion]) -> None:
        images = [match_image(truth, faces, criteria) for truth, faces in zip(truths, found, strict=True)]
        numbers = np.arange(len(images))
        self._criteria = criteria
        self._classes = found[0].classes
        self._image_count = len(images)

        scores = np.concatenate([image.scores for image in images])
        order = np.argsort(-scores, kind="stable")
        self._scores = scores[order]
        self._images = np.repeat(numbers, [len(image.scores) for image in images])[order]
        self._class_ids = np.concatenate([image.class_ids for image in images])[order]
        self._hits = np.hstack([image.hits for image in images])[:, order]
        self._ignored = np.hstack([image.ignored for image in images])[:, order]

        self._truth_images = np.repeat(numbers, [len(truth.class_ids) for truth in truths])
        self._truth_class_ids = np.concatenate([truth.class_ids for truth in truths])
        self._counted_truths = np.hstack([image.counted_truths for image in images])

    def by_class(self, criterion: Criterion) -> dict[str, ClassMatches]:
        row = self._criteria.index(criterion)
        classes = {}
        for class_id, name in enumerate(self._classes):
            detections = (self._class_ids == class_id) & ~self._ignored[row]
            truths = (self._truth_class_ids == class_id) & self._counted_truths[row]
            classes[name] = ClassMatches(
                images=self._images[detections],
                scores=self._scores[detections].astype(np.float64),
                hits=self._hits[row, detections],
                truths=np.bincount(self._truth_images[truths], minlength=self._image_count),
            )
        return classes


def _ap_by_class(classes: dict[str, ClassMatches]) -> dict[str, float]:
    """A class with no true box has no AP."""
    return {name: float(matches.precision_curve().mean()) for name, matches in classes.items() if matches.truths.any()}


def _face_size(classes: dict[str, ClassMatches]) -> FaceSize:
    boxes = int(count_truths(classes.values()).sum())
    if not boxes:
        return FaceSize(boxes, map50=None)
    return FaceSize(boxes, fmean(_ap_by_class(classes).values()))
