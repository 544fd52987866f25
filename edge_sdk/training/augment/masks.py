"""Fits a mask to a bare face's landmarks, rightly or wrongly. Photo collections have too few that are worn wrongly.

Both ways are drawn alike, so that only where the mask sits can tell them apart.
"""

from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from edge_kernels.arrays import Floats, Pixels
from edge_sdk.training.augment.chance import Range, happens
from edge_sdk.training.augment.face_mesh import CENTRAL, MIDDLE, FaceMesh, Height
from edge_sdk.training.augment.overlay import FaceFrame, Overlay


class Fit(NamedTuple):
    """A way to wear a mask: the heights that its edges may have, and the label that the face then gets."""

    top: Range
    bottom: Range
    label: str


_UNDER_THE_CHIN = (Height.JAW + 0.05, Height.JAW + 0.5)
_OVER_THE_NOSE = (Height.EYES + 0.15, Height.NOSE_BRIDGE + 0.25)

WORN_RIGHTLY = Fit(_OVER_THE_NOSE, _UNDER_THE_CHIN, "mask")
JUST_OVER_THE_NOSE_TIP = Fit((Height.NOSE_BRIDGE + 0.2, Height.NOSE_BRIDGE + 0.6), _UNDER_THE_CHIN, "mask")
JUST_UNDER_THE_NOSE_TIP = Fit((Height.NOSE_TIP + 0.3, Height.UNDER_NOSE), _UNDER_THE_CHIN, "incorrect_mask")
UNDER_THE_NOSE = Fit((Height.UNDER_NOSE, Height.MOUTH - 0.3), (Height.JAW + 0.1, Height.NECK - 0.2), "incorrect_mask")
ON_THE_CHIN = Fit((Height.MOUTH + 0.3, Height.JAW - 0.2), (Height.JAW + 0.4, Height.NECK), "incorrect_mask")
OVER_THE_NOSE_ONLY = Fit(_OVER_THE_NOSE, (Height.UNDER_NOSE + 0.3, Height.MOUTH - 0.1), "incorrect_mask")
OVER_THE_EYES = Fit((Height.FOREHEAD, Height.FOREHEAD + 0.15), (Height.NOSE_TIP, Height.JAW), "incorrect_mask")

_CUP_CHANCE = 0.2  # a respirator, which is narrower and rounder than a surgical mask
_FLAT_WIDTH = (0.88, 1.03)  # of the face's
_CUP_WIDTH = (0.7, 0.88)
_FLAT_ROUNDING = (0.01, 0.035)  # lengths are in face heights
_CUP_ROUNDING = (0.04, 0.08)
_BULGE = (0, 0.1)  # how far the cloth stands before the face, which shows in profile
_SQUARENESS = (0, 0.7)  # how far the cloth keeps its width where the jaw narrows
_CHEEK_RISE = (-0.04, 0.08)  # of the top edge beside the nose, so that the edge's shape does not tell the label
_ON_THE_CHEEKS = np.array([0.7, 1, 0.5, 0, 0.5, 1, 0.7])  # the share of that rise, for each point of the line
_WOBBLE = 0.007  # of each point, so that no edge is quite regular
_EDGE_SMOOTHING = 0.035

_SIDE_SHADE = (0, 0.15)
_STRAP_CHANCE = 0.75
_STRAP_WIDTH = (0.005, 0.016)
_STRAP_OPACITY = (0.4, 1)

_LIGHT_BLUR = 0.15
_FACE_LIGHT_POWER = (0, 0.5)  # the cloth has its own light and shade, so it takes only some of the face's
_EXPOSURE_POWER = (0.1, 0.6)
_USUAL_SKIN_LEVEL = 135  # grey levels; the mask of a darker face is darkened, though less, since skin varies too


def fit_mask(image: Pixels, frame: FaceFrame, mesh: FaceMesh, fit: Fit, cloth: Pixels, rng: Generator) -> None:
    top = rng.uniform(*fit.top)
    bottom = rng.uniform(*fit.bottom)
    cup = happens(_CUP_CHANCE, rng)
    lines = _stretch_over(mesh, top, bottom, rng.uniform(*(_CUP_WIDTH if cup else _FLAT_WIDTH)), rng)
    overlay = Overlay(frame, np.concatenate([*lines, *mesh.ears]))

    top_edge = _edge(overlay, lines[0], np.minimum)
    bottom_edge = _edge(overlay, lines[-1], np.maximum)
    opacity = _outline(overlay, lines, top_edge, rng.uniform(*(_CUP_ROUNDING if cup else _FLAT_ROUNDING)))
    if bottom < Height.MOUTH:  # in a smile the lower edge arches, which a convex outline would fill in
        opacity *= np.clip((bottom_edge - overlay.ys) * overlay.resolution + 0.5, 0, 1)
    if top > Height.NOSE_TIP:  # the nose stands before the cloth
        opacity *= 1 - overlay.polygon(_hull(mesh.nose), rounding=_FLAT_ROUNDING[0])

    # Where each pixel lies on the cloth, from 0 to 1.
    left, right = lines[..., 0].min(), lines[..., 0].max()
    middle = np.clip(mesh.nose_tip[0], 0.9 * left + 0.1 * right, 0.1 * left + 0.9 * right)
    across = np.interp(overlay.xs, [left, middle, right], [0, 0.5, 1]).astype(np.float32)
    down = np.clip((overlay.ys - top_edge) / np.maximum(bottom_edge - top_edge, 0.05), 0, 1)

    light = _light(overlay, image, opacity, rng)
    if happens(_STRAP_CHANCE, rng):
        _add_straps(overlay, lines, mesh, cloth, light, rng)
    side_shade = 1 - rng.uniform(*_SIDE_SHADE) * (2 * across - 1) ** 2
    overlay.paint(opacity, _spread(cloth, across, down), light * side_shade)
    overlay.lay_on(image, rng)


def _stretch_over(mesh: FaceMesh, top: float, bottom: float, width: float, rng: Generator) -> np.ndarray:
    """(lines, points, 2) of the cloth, from its top edge to its bottom one."""
    lines = mesh.between(top, bottom)
    centres = lines[:, [MIDDLE]]
    lines = centres + (lines - centres) * (width, 1)
    lines[..., 0] += (lines[0, :, 0] - lines[..., 0]) * rng.uniform(*_SQUARENESS)
    if top > Height.NOSE_TIP:
        lines[0, :, 1] -= _ON_THE_CHEEKS * rng.uniform(*_CHEEK_RISE)
    facing = np.clip(mesh.nose_tip[0] - mesh.ears[..., 0].mean(), -0.5, 0.5)  # 0 from the front
    lines[1:-1, CENTRAL, 0] += 2 * facing * rng.uniform(*_BULGE)
    return (lines + rng.normal(0, _WOBBLE, lines.shape)).astype(np.float32)


def _edge(overlay: Overlay, line: np.ndarray, outermost: np.ufunc) -> Floats:
    """The height of `line` in each column. In profile the line folds back, so each half is traced on its own."""
    whole = _traced(line, overlay.xs, beyond=None)
    halves = [_traced(half, overlay.xs, beyond=np.nan) for half in (line[: MIDDLE + 1], line[MIDDLE:])]
    first, second = (np.where(np.isnan(half), whole, half) for half in halves)
    return overlay.blurred(outermost(first, second)[None].astype(np.float32), _EDGE_SMOOTHING)


def _traced(points: np.ndarray, columns: Floats, beyond: float | None) -> np.ndarray:
    """The height in each column of a line through `points`. Past its ends it is `beyond`, or else that end's."""
    xs, ys = points[points[:, 0].argsort()].T
    return np.interp(columns, xs, ys, left=beyond, right=beyond)


def _outline(overlay: Overlay, lines: np.ndarray, top_edge: Floats, rounding: float) -> Floats:
    """Cloth is taut, so its outline is convex, except along the top, where it follows the face."""
    below_the_top = np.clip((overlay.ys - top_edge) * overlay.resolution + 0.5, 0, 1)
    return overlay.polygon(_hull(lines), rounding) * below_the_top


def _hull(points: np.ndarray) -> np.ndarray:
    return cv2.convexHull(points.reshape(-1, 2))[:, 0]


def _spread(cloth: Pixels, across: Floats, down: Floats) -> np.ndarray:
    height, width = cloth.shape[:2]
    xs = np.tile(across * (width - 1), (len(down), 1))
    return cv2.remap(cloth, xs, down * (height - 1), cv2.INTER_LINEAR)


def _light(overlay: Overlay, image: Pixels, opacity: Floats, rng: Generator) -> np.ndarray:
    """How brightly each part of the cloth is lit, judged by the face under it."""
    grey = cv2.cvtColor(overlay.view_of(image), cv2.COLOR_BGR2GRAY)
    reach = 1 + round(2 * _LIGHT_BLUR * overlay.resolution)
    local = cv2.blur(cv2.blur(grey * opacity, (reach, reach)), (reach, reach))
    weight = cv2.blur(cv2.blur(opacity, (reach, reach)), (reach, reach))
    level = float(local.sum() / (weight.sum() + 1)) + 1
    relative = ((local + 0.01 * level) / (weight + 0.01) / level).clip(0.4, 1.6)
    exposure = min(level / _USUAL_SKIN_LEVEL, 1.2) ** rng.uniform(*_EXPOSURE_POWER)
    return relative ** rng.uniform(*_FACE_LIGHT_POWER) * exposure


def _add_straps(
    overlay: Overlay, lines: np.ndarray, mesh: FaceMesh, cloth: Pixels, light: np.ndarray, rng: Generator
) -> None:
    colour = cloth.mean(axis=(0, 1)) if happens(0.5, rng) else np.full(3, rng.uniform(180, 245))
    width = rng.uniform(*_STRAP_WIDTH)
    straps = np.zeros_like(overlay.opacity)
    for side, (upper_end, lower_end) in zip((0, -1), mesh.ears, strict=True):
        outward = np.sign(mesh.ears[side, 0, 0] - mesh.ears[..., 0].mean())
        behind_the_face = (upper_end[0] - mesh.nose_tip[0]) * outward < 0.1
        if not behind_the_face:
            reach = (outward * rng.uniform(0, 0.06), 0)
            straps += overlay.line(np.array([lines[0, side], upper_end + reach]), width)
            straps += overlay.line(np.array([lines[-1, side], lower_end + reach]), width)
    overlay.paint(straps.clip(max=1) * rng.uniform(*_STRAP_OPACITY), colour, light)
