"""A head's candidates: one for each anchor in each cell of each level."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from edge_kernels.head import FIRST_CLASS, Head

Shapes = Sequence[Sequence[int]]  # each level's (rows, columns)


class Grid(NamedTuple):
    """Every candidate, in order of level, row, column and anchor."""

    cells: Tensor  # (N, 2): column and row
    strides: Tensor  # (N, 1)
    priors: Tensor  # (N, 2): width and height

    @classmethod
    def of(cls, head: Head, shapes: Shapes, device: torch.device) -> "Grid":
        levels = []
        for (rows, columns), stride, priors in zip(shapes, head.strides, head.priors, strict=True):
            cells = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)
            cells = cells.repeat_interleave(len(priors), 0)
            strides = torch.full((len(cells), 1), stride)
            levels.append(Grid(cells, strides, torch.tensor(priors).repeat(rows * columns, 1)))
        return cls(*(torch.cat(parts).to(device, torch.float32) for parts in zip(*levels, strict=True)))

    def at(self, candidates: Tensor) -> "Grid":
        return Grid(self.cells[candidates], self.strides[candidates], self.priors[candidates])


def by_candidate(maps: Sequence[Tensor], classes: int) -> Tensor:
    """A network's maps as (batch, candidates, channels) in FP32, in the grid's order."""
    channels = FIRST_CLASS + classes
    return torch.cat([level.permute(0, 2, 3, 1).reshape(len(level), -1, channels) for level in maps], 1).float()
