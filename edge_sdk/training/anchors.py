"""Fits a head's anchors to the boxes that it will be trained on."""

from dataclasses import replace

import numpy as np

from edge_kernels.head import Head

_PASSES = 30


def fit_anchors(head: Head, sides: np.ndarray) -> Head:
    """k-means of (N, 2) widths and heights, with 1 - IoU as the distance. The smallest go to the finest stride."""
    levels, each = len(head.anchors), len(head.anchors[0])
    # Starting evenly over the logarithm of size gives the few close-ups anchors of their own.
    smallest, largest = np.quantile(sides, [0.02, 0.998], axis=0)
    anchors = np.geomspace(smallest, largest, levels * each)
    for _ in range(_PASSES):
        shared = np.minimum(sides[:, None], anchors).prod(axis=2)
        nearest = (shared / (sides.prod(axis=1)[:, None] + anchors.prod(axis=1) - shared)).argmax(axis=1)
        for index in np.unique(nearest):
            anchors[index] = sides[nearest == index].mean(axis=0)
    ordered = anchors[anchors.prod(axis=1).argsort()].round(1).reshape(levels, each, 2).tolist()
    return replace(head, anchors=tuple(tuple((width, height) for width, height in level) for level in ordered))
