"""Cuts whole masks out of the photos, with their hems, pleats, valves and shading, to be fitted to bare faces."""

import cv2
import numpy as np

from edge_kernels.arrays import Pixels
from edge_kernels.geometry import Size
from edge_sdk.training.augment.warp import Transform
from edge_sdk.training.photos import Face

SIZE = Size(96, 72)  # of a mask that is spread flat

_MOST_FACES = 900
_SMALLEST_FACE = 80  # pixels high
_FRONTAL = (0.8, 1.12)  # a box's width over its height

# Areas are (left, top, right, bottom), in fractions of a face's box.
_VIEW = (-0.15, -0.05, 1.15, 1.25)
_PERHAPS_MASK = (-0.08, 0.22, 1.08, 1.15)
_PROBABLY_MASK = (0.08, 0.43, 0.92, 0.97)  # the oval inside it
_SURELY_MASK = (0.33, 0.58, 0.67, 0.84)

_VIEW_SIDE = 192  # pixels
_COARSE_SIDE = 64  # of the view that is segmented
_GRAB_CUT_ROUNDS = 2
_STRAPS = cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (7, 7))  # what is thinner than this is cut off
_EDGE_BLUR = 2  # pixels of the view
_INSIDE_THE_EDGE = 0.8  # of the blurred outline; 0.5 would take in some skin

# An outline that is not a whole mask's has run into the collar, or has stopped at a shadow.
_LEAST_SOLIDITY = 0.94  # its area over its convex hull's
_WIDTHS = (0.62, 1.1)  # of the face's
_HEIGHTS = (0.53, 0.88)


def cut_out_masks(masked_faces: list[Face]) -> list[Pixels]:
    """Each is spread flat to SIZE, so that its top edge is the first row and its bottom edge the last."""
    usable = [face for face in masked_faces if _is_large_and_frontal(face)]
    masks = []
    for face in usable[:: 1 + len(usable) // _MOST_FACES]:
        view = _view(face)
        outline = _outline(view)
        if _is_a_whole_mask(outline):
            masks.append(_spread_flat(view, outline))
    return masks


def _is_large_and_frontal(face: Face) -> bool:
    width, height = face.box[2:] - face.box[:2]
    narrowest, widest = _FRONTAL
    return bool(height >= _SMALLEST_FACE and narrowest < width / height < widest)


def _view(face: Face) -> Pixels:
    first, last = face.box[:2] + np.reshape(_VIEW, (2, 2)) * (face.box[2:] - face.box[:2])
    scale = _VIEW_SIDE / (last - first)
    matrix = Transform(np.diag(scale), -scale * first).opencv_matrix
    view = cv2.warpAffine(face.photo.image, matrix, (_VIEW_SIDE, _VIEW_SIDE), borderMode=cv2.BORDER_REPLICATE)
    return np.asarray(view, np.uint8)


def _coarse_pixels(area: tuple[float, float, float, float]) -> list[int]:
    first, last = np.reshape(_VIEW, (2, 2))
    corners = (np.reshape(area, (2, 2)) - first) / (last - first) * _COARSE_SIDE
    return [round(each) for each in corners.ravel()]


def _outline(view: Pixels) -> np.ndarray:
    """The contour that GrabCut finds round the middle of the lower face, in the coarse view's pixels."""
    labels = np.full((_COARSE_SIDE, _COARSE_SIDE), cv2.GC_BGD, np.uint8)
    left, top, right, bottom = _coarse_pixels(_PERHAPS_MASK)
    labels[top:bottom, left:right] = cv2.GC_PR_BGD
    left, top, right, bottom = _coarse_pixels(_PROBABLY_MASK)
    oval = (((left + right) / 2, (top + bottom) / 2), (right - left, bottom - top), 0)
    cv2.ellipse(labels, oval, (cv2.GC_PR_FGD,), cv2.FILLED)
    left, top, right, bottom = _coarse_pixels(_SURELY_MASK)
    labels[top:bottom, left:right] = cv2.GC_FGD

    coarse = cv2.resize(view, labels.shape, interpolation=cv2.INTER_AREA)
    cv2.setRNGSeed(0)  # GrabCut starts from random clusters
    cv2.grabCut(coarse, labels, None, None, None, _GRAB_CUT_ROUNDS, cv2.GC_INIT_WITH_MASK)  # type: ignore[call-overload]
    cloth = np.isin(labels, (cv2.GC_FGD, cv2.GC_PR_FGD)).astype(np.uint8)
    contours, _ = cv2.findContours(
        cv2.morphologyEx(cloth, cv2.MORPH_OPEN, _STRAPS), cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE
    )
    return max(contours, key=cv2.contourArea)


def _is_a_whole_mask(outline: np.ndarray) -> bool:
    left, top, right, bottom = _coarse_pixels((0, 0, 1, 1))
    *_, width, height = cv2.boundingRect(outline)
    is_solid = cv2.contourArea(outline) > _LEAST_SOLIDITY * cv2.contourArea(cv2.convexHull(outline))
    is_wide = _WIDTHS[0] < width / (right - left) < _WIDTHS[1]
    is_high = _HEIGHTS[0] < height / (bottom - top) < _HEIGHTS[1]
    return is_solid and is_wide and is_high


def _spread_flat(view: Pixels, outline: np.ndarray) -> Pixels:
    """Stretches each column of the mask to the same height."""
    coarse = np.zeros((_COARSE_SIDE, _COARSE_SIDE), np.float32)
    cv2.fillPoly(coarse, [outline], (1,))
    inside = cv2.GaussianBlur(cv2.resize(coarse, view.shape[:2]), (0, 0), _EDGE_BLUR) > _INSIDE_THE_EDGE
    first, *_, last = np.flatnonzero(inside.any(axis=0))
    columns = np.linspace(first, last, SIZE.width).round().astype(int)
    tops = inside[:, columns].argmax(axis=0)
    bottoms = _VIEW_SIDE - 1 - inside[::-1, columns].argmax(axis=0)
    ys = cv2.GaussianBlur(np.linspace(tops, bottoms, SIZE.height, dtype=np.float32), (0, 0), 1.5, sigmaY=0.1)
    xs = np.tile(columns.astype(np.float32), (SIZE.height, 1))
    return np.asarray(cv2.remap(view, xs, ys, cv2.INTER_LINEAR), np.uint8)
