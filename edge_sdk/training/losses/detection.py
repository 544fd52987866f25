"""The training loss: a term each for the box, for whether there is a face, and for its class."""

from collections.abc import Sequence
from functools import cache, partial

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy, one_hot
from torchvision.ops import complete_box_iou_loss

from edge_kernels.head import FIRST_CLASS, OBJECTNESS, Head
from edge_sdk.evaluation.door import DEFAULT_RULES
from edge_sdk.training.boxes import IGNORED
from edge_sdk.training.losses.assign import assign, covered
from edge_sdk.training.losses.box import decode_boxes, iou, squared_loss
from edge_sdk.training.losses.grid import Grid, by_candidate
from edge_sdk.training.losses.targets import Targets

PARTS = ("box", "face", "class")

_CIOU_WEIGHT = 2
_FOCAL_WEIGHT = 2
_USUAL_STRIDES_HIGH = 5  # a face, on the level that answers for it
_USUAL_FACE_HEIGHT = 40  # pixels, at which a face's importance is 1
_IMPORTANCE_RANGE = (0.6, 1.9)
_LABEL_SMOOTHING = 0.03
_CLASS_BALANCE = 0.12  # leaning toward rare classes keeps a doubtful face from falling to the commonest label
_PASSING_WEIGHT = 0.6  # to stop a masked visitor for a moment costs less than to let in a bare one
_GOOD_ENOUGH_IOU = 0.5  # YOLOv3 does not penalise an unassigned candidate whose box has this IoU with a face

_bce = partial(binary_cross_entropy_with_logits, reduction="none")


class DetectionLoss:
    def __init__(self, head: Head, box_loss: str, classes: Sequence[str], class_counts: Tensor) -> None:
        self._head = head
        self._box_loss = box_loss
        self._grid = cache(partial(Grid.of, head))
        self._class_count = len(class_counts)
        weights = class_counts.clamp(min=1).float() ** -_CLASS_BALANCE
        if DEFAULT_RULES.pass_label in classes:
            weights[classes.index(DEFAULT_RULES.pass_label)] *= _PASSING_WEIGHT
        self._class_weights = weights * class_counts.sum() / (weights * class_counts).sum()

    def __call__(self, maps: Sequence[Tensor], targets: Targets) -> Tensor:
        """The weighted PARTS."""
        head = self._head
        shapes = tuple(level.shape[2:] for level in maps)
        raw = by_candidate(maps, self._class_count)
        grid = self._grid(shapes, raw.device)
        ignored = targets.at(targets.class_ids == IGNORED)
        targets = targets.at(targets.class_ids != IGNORED)

        faces, candidates = assign(head, shapes, grid, targets)
        truths = targets.at(faces)
        positives = (truths.images, candidates)
        chosen = raw[positives]
        cells = grid.at(candidates)
        boxes = decode_boxes(chosen, head.coding, cells)
        if self._box_loss == "ciou":
            box_loss = _CIOU_WEIGHT * complete_box_iou_loss(boxes, truths.xyxy)
        else:
            picture_area = shapes[0].numel() * head.strides[0] ** 2
            box_loss = squared_loss(chosen, truths.xyxy, cells, picture_area)

        quality = iou(boxes.detach(), truths.xyxy)
        objectness = raw[..., OBJECTNESS]
        class_logits = chosen[:, FIRST_CLASS:]
        counted = ~covered(grid, ignored, len(raw))
        if head.coding == "free":
            # A large face's many cells must not drown a small one's few.
            importance = _importance(truths.xyxy[:, 3] - truths.xyxy[:, 1])
            weights = torch.bincount(faces)[faces].float().rsqrt() * importance
            # A phantom matters as much as a face of its size, so that a score means the same on every level.
            background_weights = counted * _importance(_USUAL_STRIDES_HIGH * grid.strides[:, 0])
            wanted = torch.zeros_like(objectness).index_put_(positives, quality.sqrt())
            face_loss = _quality_focal_loss(objectness, wanted)
            class_loss = cross_entropy(
                class_logits, truths.class_ids, reduction="none", label_smoothing=_LABEL_SMOOTHING
            )
            # A tiny face's label is partly a guess, so importance counts twice here.
            class_loss = class_loss * self._class_weights[truths.class_ids] * importance
        else:
            weights = torch.ones_like(quality)
            if head.coding == "yolov3":
                quality = torch.ones_like(quality)
                counted &= ~_near_a_face(raw.detach(), grid, targets)
            background_weights = counted.float()
            face_loss = _bce(objectness, torch.zeros_like(objectness).index_put_(positives, quality))
            class_loss = _bce(class_logits, one_hot(truths.class_ids, self._class_count).float()).sum(1)
        face_loss = face_loss * background_weights.index_put_(positives, weights)
        return torch.stack([box_loss @ weights, face_loss.sum(), class_loss @ weights]) / weights.sum().clamp(min=1)


def _importance(heights: Tensor) -> Tensor:
    """Most faces in the photos are small, and those at a door are large."""
    return (heights / _USUAL_FACE_HEIGHT).sqrt().clamp(*_IMPORTANCE_RANGE)


def _quality_focal_loss(logits: Tensor, wanted: Tensor) -> Tensor:
    return _FOCAL_WEIGHT * _bce(logits, wanted) * (logits.sigmoid() - wanted).square()


def _near_a_face(raw: Tensor, grid: Grid, targets: Targets) -> Tensor:
    boxes = decode_boxes(raw, "yolov3", grid)
    near = iou(boxes[targets.images], targets.xyxy[:, None]) > _GOOD_ENOUGH_IOU
    return raw.new_zeros(raw.shape[:2]).index_add_(0, targets.images, near.float()) > 0
