"""Decides which cells of an anchor-free head answer for which face."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

_SIZES = (2.5, 10.0)  # a level takes faces this many strides across; the first and last also take all beyond
_REACH = 0.3  # of the face's width and height, from its centre
_LEAST_REACH = 0.75  # in strides, so that the smallest face still has a cell


class Pairs(NamedTuple):
    """Parallel arrays: a face, a cell of the flattened maps, and that cell's centre and stride."""

    faces: Tensor
    cells: Tensor
    centres: Tensor
    strides: Tensor


def assign(shapes: Sequence[Sequence[int]], strides: Sequence[int], images: Tensor, boxes: Tensor) -> Pairs:
    """For `boxes` in the pictures `images`, on maps of (rows, columns). A shared cell goes to the nearer face."""
    sides, middles = boxes[:, None, 2:] - boxes[:, None, :2], (boxes[:, None, :2] + boxes[:, None, 2:]) / 2
    steps = torch.arange(-1, 2, device=boxes.device)
    around, levels, first = torch.cartesian_prod(steps, steps), [], 0
    for (rows, columns), stride in zip(shapes, strides, strict=True):
        across = sides.prod(2).sqrt() / stride
        fits = ((across >= _SIZES[0]) | (stride == strides[0])) & ((across < _SIZES[1]) | (stride == strides[-1]))
        xy = (middles / stride).long() + around
        centres = (xy + 0.5) * stride
        distance = ((centres - middles).abs() / (_REACH * sides).clamp(min=_LEAST_REACH * stride)).amax(2)
        taken = fits & (distance < 1) & (xy.amin(2) >= 0) & (xy[..., 0] < columns) & (xy[..., 1] < rows)
        cells, near = (first + xy[..., 1] * columns + xy[..., 0])[taken], distance[taken]
        levels.append((taken.nonzero()[:, 0], cells, centres[taken], torch.full_like(near, stride), near))
        first += rows * columns
    *columns_of_pairs, distances = map(torch.cat, zip(*levels, strict=True))
    pairs, nearest_first = Pairs(*columns_of_pairs), distances.argsort(stable=True)
    slots, order = (images[pairs.faces] * first + pairs.cells)[nearest_first].sort(stable=True)
    winners = nearest_first[order][slots.diff(prepend=slots.new_full((1,), -1)) > 0]
    return Pairs(*(column[winners] for column in pairs))


def covered(
    shapes: Sequence[Sequence[int]], strides: Sequence[int], images: Tensor, boxes: Tensor, batch: int
) -> Tensor:
    """(batch, cells): whether each cell's centre lies in one of `boxes`."""
    levels = []
    for shape, stride in zip(shapes, strides, strict=True):
        ys, xs = ((torch.arange(side, device=boxes.device) + 0.5) * stride for side in shape)
        down, across = (ys >= boxes[:, 1:2]) & (ys <= boxes[:, 3:4]), (xs >= boxes[:, 0:1]) & (xs <= boxes[:, 2:3])
        levels.append((down[:, :, None] & across[:, None]).flatten(1))
    inside = torch.cat(levels, 1).to(boxes.dtype)
    return boxes.new_zeros(batch, inside.shape[1]).index_add_(0, images, inside) > 0
