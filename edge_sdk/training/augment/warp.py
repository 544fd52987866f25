"""Cuts a randomly distorted window from a photo, with its boxes and landmarks."""

import math
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from edge_kernels.arrays import Pixels
from edge_kernels.geometry import PAD, Size
from edge_sdk.training.augment.chance import happens, log_uniform
from edge_sdk.training.boxes import IGNORED, Boxes
from edge_sdk.training.photos import Photo

_SHEAR = 0.05  # standard deviation, in radians
_STRETCH = (0.88, 1.13)  # of the width, while the height changes the other way
_MIRROR_CHANCE = 0.5
_ALIASING_SCALE = 0.4  # a window that is reduced further is drawn at twice the size, then halved

_KEPT_IF_VISIBLE = 0.15  # of a box's area
_COUNTED_IF_VISIBLE = 0.6  # between the two, a box is ignored
_NO_FACE_IF_ABOVE = 0.48  # of its height, over the window's top: a mask that shows with no nose or eyes must not pass
_SMALLEST_FACE = 5.0  # pixels


class Transform(NamedTuple):
    """Takes a photo's point p to the window's point `linear @ p + shift`."""

    linear: np.ndarray
    shift: np.ndarray

    def apply(self, points: np.ndarray) -> np.ndarray:
        return (points @ self.linear.T + self.shift).astype(np.float32)

    def inverse(self) -> "Transform":
        linear = np.linalg.inv(self.linear)
        return Transform(linear, -linear @ self.shift)

    @property
    def scale(self) -> float:
        return math.sqrt(abs(np.linalg.det(self.linear)))

    @property
    def opencv_matrix(self) -> np.ndarray:
        """OpenCV puts whole numbers at pixel centres, and boxes put them at pixel edges."""
        return np.column_stack([self.linear, self.shift + self.linear.sum(axis=1) / 2 - 0.5])


def rotation(angle: float) -> np.ndarray:
    return np.array([[math.cos(angle), -math.sin(angle)], [math.sin(angle), math.cos(angle)]])


def random_transform(focus: np.ndarray, scale: float, angle: float, size: Size, rng: Generator) -> Transform:
    """Puts `focus` in the middle of a window: scaled, rotated, a little sheared and stretched, and perhaps mirrored."""
    stretch = log_uniform(*_STRETCH, rng)
    distortion = np.array([[stretch, rng.normal(0, _SHEAR)], [0, 1 / stretch]])
    linear = scale * rotation(angle) @ distortion
    if happens(_MIRROR_CHANCE, rng):
        linear[0] *= -1
    return Transform(linear, np.array(size) / 2 - linear @ focus)


def warp(photo: Photo, transform: Transform, size: Size, backdrop: Pixels | None = None) -> Photo:
    """Where the window reaches past the photo, it shows `backdrop`, or else grey."""
    boxes, kept = _warp_boxes(photo.boxes, transform, size)
    landmarks = {
        new_index: transform.apply(photo.landmarks[index])
        for new_index, index in enumerate(kept.tolist())
        if index in photo.landmarks
    }
    if backdrop is None:
        backdrop = np.full((size.height, size.width, 3), PAD, np.uint8)
    return Photo(_warp_image(photo.image, transform, backdrop), boxes[kept], landmarks)


def _warp_image(image: Pixels, transform: Transform, backdrop: Pixels) -> Pixels:
    height, width = backdrop.shape[:2]
    times = 2 if transform.scale < _ALIASING_SCALE else 1
    size = (times * width, times * height)
    window = cv2.resize(backdrop, size, interpolation=cv2.INTER_NEAREST)
    matrix = Transform(times * transform.linear, times * transform.shift).opencv_matrix
    cv2.warpAffine(image, matrix, size, window, cv2.INTER_LINEAR, cv2.BORDER_TRANSPARENT)
    return np.asarray(cv2.resize(window, (width, height), interpolation=cv2.INTER_AREA), np.uint8)


def _warp_boxes(boxes: Boxes, transform: Transform, size: Size) -> tuple[Boxes, np.ndarray]:
    """Also gives the indices of those that the window keeps."""
    centres = transform.apply(boxes.centres)
    # A face is about oval, so rotating it grows its box less than it would a rectangle's.
    halves = np.sqrt(np.square(boxes.sizes / 2) @ np.square(transform.linear).T)
    xyxy = np.hstack([centres - halves, centres + halves]).clip(0, [*size, *size]).astype(np.float32)
    sizes = xyxy[:, 2:] - xyxy[:, :2]
    visible = sizes.prod(axis=1) / (2 * halves).prod(axis=1)
    too_little = (visible < _COUNTED_IF_VISIBLE) | (sizes.max(axis=1) < _SMALLEST_FACE)
    share_above = (halves - centres)[:, 1] / (2 * halves[:, 1])
    kept = (visible > _KEPT_IF_VISIBLE) & (share_above < _NO_FACE_IF_ABOVE)
    return Boxes(xyxy, np.where(too_little, IGNORED, boxes.class_ids)), np.flatnonzero(kept)
