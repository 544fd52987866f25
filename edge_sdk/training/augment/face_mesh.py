"""Lines across a face at any height, from the points of MediaPipe's face mesh."""

from enum import IntEnum

import numpy as np

from edge_kernels.arrays import Floats
from edge_sdk.training.augment.overlay import FaceFrame
from edge_sdk.training.landmarks import NOSE_TIP


class Height(IntEnum):
    """A height between two of these is a fraction, such as `Height.NOSE_TIP + 0.5`."""

    FOREHEAD = 0
    EYES = 1
    NOSE_BRIDGE = 2
    NOSE_TIP = 3
    UNDER_NOSE = 4
    MOUTH = 5
    UNDER_LIP = 6
    JAW = 7
    NECK = 8


# For each height but the neck, seven mesh points from one side of the face to the other.
_LINES = (
    (162, 71, 108, 151, 337, 301, 389),
    (234, 117, 128, 168, 357, 346, 454),
    (93, 50, 47, 197, 277, 280, 323),
    (93, 187, 49, 4, 279, 411, 323),
    (132, 207, 98, 2, 327, 427, 361),
    (58, 214, 61, 13, 291, 434, 288),
    (172, 169, 194, 200, 418, 394, 397),
    (172, 150, 176, 152, 400, 379, 397),
)
MIDDLE = 3  # of a line's points, the one on the face's centre line
CENTRAL = slice(MIDDLE - 1, MIDDLE + 2)
_NECK_DROP = (0.06, 0.2, 0.28, 0.3, 0.28, 0.2, 0.06)  # below the jaw's points, in face heights
_NOSE = (195, 48, 64, 1, 94, 4, 294, 278)
_LIPS = (61, 37, 267, 291, 314, 84)
_EARS = ((127, 93), (356, 323))  # on each side, where a mask's upper and lower straps end


class FaceMesh:
    """All points are in face coordinates."""

    def __init__(self, landmarks: Floats, frame: FaceFrame) -> None:
        points = frame.to_image.inverse().apply(landmarks)
        lines = points[np.array(_LINES)]
        neck = lines[Height.JAW] + np.outer(_NECK_DROP, (0, 1))
        self._lines = np.concatenate([lines, neck[None]])
        self.nose = points[list(_NOSE)]
        self.nose_tip = points[NOSE_TIP]
        self.lips = points[list(_LIPS)]
        self.ears = points[np.array(_EARS)]

    def line(self, height: float) -> np.ndarray:
        """(7, 2) points from ear to ear."""
        above = min(int(height), Height.NECK - 1)
        share = height - above
        return self._lines[above] * (1 - share) + self._lines[above + 1] * share

    def between(self, top: float, bottom: float) -> np.ndarray:
        """(lines, 7, 2): those at both heights, and each named one in between."""
        named = [height for height in Height if top < height < bottom]
        return np.stack([self.line(height) for height in (top, *named, bottom)])
