"""What the detector got wrong at its deployed threshold: the confusion matrix, and each mistake by its kind."""

from collections.abc import Iterable, Iterator, Sequence
from enum import Enum, auto
from typing import NamedTuple

import numpy as np

from edge_kernels.arrays import Floats
from edge_kernels.boxes import pairwise_iou
from edge_sdk.data.sample import Truth
from edge_sdk.detections import Detections
from edge_sdk.evaluation.matching import LEAST_IOU_OF_ONE_FACE, UNMATCHED, areas, overlaps, pair_greedily
from edge_sdk.evaluation.scoring import Evaluation

NO_FACE = -1  # in place of a class; as an index, it is the confusion matrix's last row or column
HIT_IOU = 0.5
STRICTLY = (HIT_IOU,)
LOOSELY = (HIT_IOU, LEAST_IOU_OF_ONE_FACE)
_LEAST_WEAK_SCORE = 0.1  # below this, a detector has boxes nearly everywhere


class Outcome(NamedTuple):
    """A true face, a detection, or the two paired."""

    true_class: int = NO_FACE
    true_box: Floats | None = None
    found_class: int = NO_FACE
    box: Floats | None = None
    score: float = 0
    iou: float = 0


class Kind(Enum):
    WRONG_LABEL = auto()
    LOOSE_BOX = auto()  # the right label, on a box that overlaps the true one too little
    LOW_SCORE = auto()  # the face has a detection, but not above the threshold
    MISSED = auto()
    SECOND_BOX = auto()  # on a face that has a detection already
    FALSE_FACE = auto()


class Mistake(NamedTuple):
    kind: Kind
    image: int
    outcome: Outcome


def outcomes(truth: Truth, faces: Detections, least_ious: Sequence[float] = STRICTLY) -> Iterator[Outcome]:
    """Pair one image's detections, in order, with true faces of any class. Those in a crowd region are left out.

    What one of `least_ious` leaves unpaired is tried at the next.
    """
    ious = overlaps(faces, truth)
    partners = np.full(len(faces), UNMATCHED)
    missed = ~truth.crowd
    for least_iou in least_ious:
        unpaired = partners == UNMATCHED
        open_ious = ious[unpaired] * (missed | (truth.crowd & (ious[unpaired] >= HIT_IOU)))
        (partners[unpaired],) = pair_greedily(open_ious, np.array([least_iou]), missed[None], truth.crowd)
        missed[partners[partners != UNMATCHED]] = False

    for index, partner in enumerate(partners):
        outcome = _with_detection(Outcome(), faces, index)
        if partner == UNMATCHED:
            yield outcome
        elif not truth.crowd[partner]:
            yield _with_truth(outcome, truth, partner)._replace(iou=ious[index, partner])
    for partner in np.flatnonzero(missed):
        yield _with_truth(Outcome(), truth, partner)


def count_outcomes(all_outcomes: Iterable[Outcome], classes: int) -> np.ndarray:
    """Counts by (true class, class found). The last row and column are for no face."""
    counts = np.zeros((classes + 1, classes + 1), int)
    for outcome in all_outcomes:
        counts[outcome.true_class, outcome.found_class] += 1
    return counts


def confusion(evaluation: Evaluation, least_ious: Sequence[float] = STRICTLY) -> np.ndarray:
    all_outcomes = (
        outcome
        for truth, faces in zip(evaluation.truths, evaluation.found, strict=True)
        for outcome in outcomes(truth, faces[faces.scores > evaluation.conf], least_ious)
    )
    return count_outcomes(all_outcomes, len(evaluation.matches))


def mistakes(evaluation: Evaluation) -> list[Mistake]:
    """Each appears once. The surest wrong detections come first, and the largest of the faces that were not found."""
    found = [
        Mistake(kind, image, outcome)
        for image, (truth, faces) in enumerate(zip(evaluation.truths, evaluation.found, strict=True))
        for kind, outcome in _explain(truth, faces, evaluation.conf)
    ]
    return sorted(found, key=_gravity, reverse=True)


def _explain(truth: Truth, faces: Detections, conf: float) -> Iterator[tuple[Kind, Outcome]]:
    weak = faces[(faces.scores >= _LEAST_WEAK_SCORE) & (faces.scores <= conf)]
    for outcome in outcomes(truth, faces[faces.scores > conf], LOOSELY):
        if outcome.box is None:
            outcome = _with_weak_detection(outcome, weak)
            yield Kind.MISSED if outcome.box is None else Kind.LOW_SCORE, outcome
        elif outcome.true_box is None:
            ious = _ious(outcome.box, truth.xyxy) * ~truth.crowd
            if ious.max(initial=0) >= LEAST_IOU_OF_ONE_FACE:
                yield Kind.SECOND_BOX, _with_truth(outcome, truth, ious.argmax())._replace(iou=float(ious.max()))
            else:
                yield Kind.FALSE_FACE, outcome
        elif outcome.true_class != outcome.found_class:
            yield Kind.WRONG_LABEL, outcome
        elif outcome.iou < HIT_IOU:
            yield Kind.LOOSE_BOX, outcome


def _with_weak_detection(missed: Outcome, weak: Detections) -> Outcome:
    """With the one of `weak` that fits the face best, if any lies on it."""
    assert missed.true_box is not None
    ious = _ious(missed.true_box, weak.xyxy)
    if ious.max(initial=0) < LEAST_IOU_OF_ONE_FACE:
        return missed
    return _with_detection(missed, weak, int(ious.argmax()))._replace(iou=float(ious.max()))


def _with_detection(outcome: Outcome, faces: Detections, index: int) -> Outcome:
    found_class = int(faces.class_ids[index])
    return outcome._replace(found_class=found_class, box=faces.xyxy[index], score=float(faces.scores[index]))


def _with_truth(outcome: Outcome, truth: Truth, index: int | np.integer) -> Outcome:
    return outcome._replace(true_class=int(truth.class_ids[index]), true_box=truth.xyxy[index])


def _ious(box: Floats, others: Floats) -> Floats:
    return pairwise_iou(box[None], others)[0]


def _gravity(mistake: Mistake) -> float:
    outcome = mistake.outcome
    if outcome.true_box is not None and mistake.kind in (Kind.MISSED, Kind.LOW_SCORE):
        return float(areas(outcome.true_box))
    return outcome.score
