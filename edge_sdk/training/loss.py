"""The training loss of an anchor-free head: CIoU for boxes, quality focal loss for faces, cross-entropy for classes."""

import math
from collections.abc import Sequence

import torch
from edge_kernels.head import FREE_PRIOR, MAX_EXPONENT, Head
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, cross_entropy

from edge_sdk.training.assign import assign, covered
from edge_sdk.training.photos import IGNORED

PARTS = ("box", "face", "class")
_GAINS = (2.0, 2.0, 1.0)


def balance(counts: Tensor) -> Tensor:
    """Class weights that lean toward rare classes, so that a doubtful face does not fall to the commonest label."""
    weights = counts.clamp(min=1).float() ** -0.35
    return weights * counts.sum() / (weights * counts).sum()


def ciou(boxes: Tensor, truths: Tensor) -> tuple[Tensor, Tensor]:
    """Complete IoU and plain IoU of matching (N, 4) xyxy rows."""
    sides, true_sides = boxes[:, 2:] - boxes[:, :2], truths[:, 2:] - truths[:, :2]
    shared = (boxes[:, 2:].minimum(truths[:, 2:]) - boxes[:, :2].maximum(truths[:, :2])).clamp(min=0).prod(1)
    iou = shared / (sides.prod(1) + true_sides.prod(1) - shared + 1e-7)
    diagonal = (boxes[:, 2:].maximum(truths[:, 2:]) - boxes[:, :2].minimum(truths[:, :2])).square().sum(1)
    apart = (boxes[:, :2] + sides / 2 - truths[:, :2] - true_sides / 2).square().sum(1)
    aspect = 4 / math.pi**2 * (torch.atan2(*true_sides.T) - torch.atan2(*(sides + 1e-7).T)).square()
    alpha = (aspect / (1 - iou + aspect + 1e-7)).detach()
    return iou - apart / (diagonal + 1e-7) - alpha * aspect, iou


def decode_boxes(raw: Tensor, centres: Tensor, strides: Tensor) -> Tensor:
    """The differentiable form of the `free` coding."""
    middle = centres + raw[:, :2] * strides[:, None]
    half = raw[:, 2:4].clamp(max=MAX_EXPONENT).exp() * strides[:, None] * (FREE_PRIOR / 2)
    return torch.cat([middle - half, middle + half], 1)


def detection_loss(maps: Sequence[Tensor], targets: Tensor, head: Head, class_weights: Tensor) -> Tensor:
    """The weighted PARTS, for `targets` rows of (image, x1, y1, x2, y2, class)."""
    raw = torch.cat([level.permute(0, 2, 3, 1).flatten(1, 2) for level in maps], 1).float()
    shapes = [level.shape[2:] for level in maps]
    ignored, targets = targets[targets[:, 5] == IGNORED], targets[targets[:, 5] != IGNORED]
    faces, cells, centres, strides = assign(shapes, head.strides, targets[:, 0].long(), targets[:, 1:5])
    images, chosen = targets[faces, 0].long(), raw[targets[faces, 0].long(), cells]

    # A large face has many cells, and must not drown a small one.
    weights = torch.bincount(faces)[faces].float().rsqrt()
    total = weights.sum().clamp(min=1)
    complete, iou = ciou(decode_boxes(chosen, centres, strides), targets[faces, 1:5])
    box_loss = ((1 - complete) * weights).sum()
    classes = targets[faces, 5].long()
    smoothed = cross_entropy(chosen[:, 5:], classes, reduction="none", label_smoothing=0.03) * class_weights[classes]

    logits = raw[..., 4]
    quality = torch.zeros_like(logits).index_put_((images, cells), iou.detach().sqrt())
    counted = (~covered(shapes, head.strides, ignored[:, 0].long(), ignored[:, 1:5], len(raw))).float() * 0.75
    counted[images, cells] = weights
    focus = (logits.sigmoid() - quality).square()
    face_loss = (binary_cross_entropy_with_logits(logits, quality, reduction="none") * focus * counted).sum()
    return torch.stack([box_loss, face_loss, (smoothed * weights).sum()]) * raw.new_tensor(_GAINS) / total
