"""Makes the tiles of a scene. Each is a window on one photo, with its faces dressed and its light changed."""

from dataclasses import dataclass, replace

import cv2
import numpy as np
from numpy.random import Generator

from edge_kernels.arrays import Pixels
from edge_kernels.geometry import Size, place
from edge_sdk.data.class_names import MASK_LABELS
from edge_sdk.spec import ModelSpec
from edge_sdk.training.augment.camera import add_detail, perhaps_blur
from edge_sdk.training.augment.chance import choose, happens, log_uniform
from edge_sdk.training.augment.dressing import Dresser
from edge_sdk.training.augment.lighting import relight
from edge_sdk.training.augment.warp import Transform, random_transform, warp
from edge_sdk.training.boxes import IGNORED, Boxes
from edge_sdk.training.photos import Photo, PhotoSampler

# What a tile shows, when it is the main one of its scene and when it is not.
_MAIN_KINDS = {"close_up": 0.76, "crowd": 0.08, "anywhere": 0.02, "nobody": 0.1, "blank": 0.04}
_SIDE_KINDS = {"close_up": 0.54, "crowd": 0.34, "anywhere": 0.04, "nobody": 0.08}

_MAIN_FACE = (0.5, 1.15)  # a close-up's face, as a share of the tile's shorter side
_SIDE_FACE = (0.3, 1.0)
_MOST_ENLARGED = 10.0  # beyond this a face is only blur
_PREFERRED_ENLARGEMENT = 3.5  # a face that would need more is passed over, if a larger one is drawn
_VISIBLE_FACE = 0.9  # a close-up's face may move until about this much of its size is inside the tile
_EYES_CUT_OFF_CHANCE = 0.05  # as when someone tall stands close
_CUT_OFF_SHARE = (0.15, 0.65)  # of the face's height
_DEPLOYED_ZOOM = (0.5, 1.6)  # beside the scale at which a detector would see the whole photo
_BACKGROUND_ZOOM = (0.6, 4.0)
_WINDOW_REACH = 0.45  # of a tile's size, from its middle

_ANGLE_DEVIATIONS = {0.08: 0.72, 0.25: 0.23, 0.7: 0.05}  # radians
_UPRIGHT_ANGLE = 0.3
_BACKDROP_CHANCE = 0.6  # that a room, and not grey, shows where a close-up reaches past its photo
_DETAIL_ABOVE_SCALE = 1.5
_DETAIL_CHANCE = 0.5
_BLANK_CELLS = (1, 5)  # across a tile that shows only smooth light
_BLANK_UNEVENNESS = (0, 40)  # grey levels
_LEAST_CONTRAST = 3  # the standard deviation, in grey levels, below which a face cannot be seen


@dataclass(frozen=True)
class Tile:
    image: Pixels
    boxes: Boxes
    photo: Photo  # what it was cut from
    transform: Transform
    painted: np.ndarray | None  # for a teacher, the pixels that no longer show what the photo does

    def teacher_features_at(self, pixels: np.ndarray) -> np.ndarray:
        """For (N, 2) pixels of the tile, (N, channels). They are zero where the photo is not what shows."""
        grid = self.photo.teacher_features
        assert grid is not None and self.painted is not None
        shares = self.transform.inverse().apply(pixels + 0.5) / self.photo.size
        known = ((shares >= 0) & (shares < 1)).all(axis=1) & ~self.painted[pixels[:, 1], pixels[:, 0]]
        columns, rows = (shares * known[:, None] * (grid.shape[1], grid.shape[0])).astype(int).T
        return grid[rows, columns] * known[:, None]


class TileMaker:
    def __init__(self, sampler: PhotoSampler, spec: ModelSpec) -> None:
        self._sampler = sampler
        self._input_sizes = spec.sizes
        about_masks = spec.classes[: len(MASK_LABELS)] == MASK_LABELS
        self._dresser = Dresser(sampler) if about_masks else None

    def tile(self, size: Size, main: bool, rng: Generator) -> Tile:
        kind = choose(_MAIN_KINDS if main else _SIDE_KINDS, rng)
        if kind == "close_up":
            share = rng.uniform(*_MAIN_FACE) if main else log_uniform(*_SIDE_FACE, rng)
            return self._close_up(share * min(size), size, rng)
        if kind == "crowd":
            face = self._sampler.small_face(rng)
            scale = self._deployed_scale(face.photo) * log_uniform(*_DEPLOYED_ZOOM, rng)
            scale = min(scale, min(size) / face.extent)
            focus = _near(face.centre, _WINDOW_REACH * np.array(size), face.photo, scale, size, rng)
            return self._cut(face.photo, focus, scale, size, rng)
        photo = self._sampler.empty_photo(rng) if kind == "nobody" else None
        photo = photo or self._sampler.photo(rng)
        tile = self._cut(photo, *self._anywhere(photo, size, rng), size, rng)
        return _blanked(tile, rng) if kind == "blank" else tile

    def head(self, extent: float, size: Size, rng: Generator) -> Tile:
        """One face of `extent` pixels, in the middle."""
        face = self._sampler.face(rng, extent / _PREFERRED_ENLARGEMENT)
        return self._cut(face.photo, face.centre, extent / face.extent, size, rng)

    def _close_up(self, extent: float, size: Size, rng: Generator) -> Tile:
        face = self._sampler.face(rng, extent / _PREFERRED_ENLARGEMENT)
        scale = min(extent / face.extent, _MOST_ENLARGED)
        slack = np.maximum(np.array(size) - _VISIBLE_FACE * scale * face.extent, 0) / 2
        focus = _near(face.centre, slack, face.photo, scale, size, rng)
        if happens(_EYES_CUT_OFF_CHANCE, rng):
            top, bottom = face.box[1::2]
            focus[1] = top + rng.uniform(*_CUT_OFF_SHARE) * (bottom - top) + size.height / 2 / scale
        backdrop = None
        fills_the_tile = (scale * np.array(face.photo.size) > size).all()
        if not fills_the_tile and happens(_BACKDROP_CHANCE, rng) and (room := self._sampler.empty_photo(rng)):
            transform = random_transform(*self._anywhere(room, size, rng), 0, size, rng)
            backdrop = warp(room, transform, size).image
        return self._cut(face.photo, focus, scale, size, rng, backdrop)

    def _anywhere(self, photo: Photo, size: Size, rng: Generator) -> tuple[np.ndarray, float]:
        """A random focus and scale."""
        scale = self._deployed_scale(photo) * log_uniform(*_BACKGROUND_ZOOM, rng)
        half = np.array(photo.size) / 2
        return _near(half, half * scale, photo, scale, size, rng), scale

    def _deployed_scale(self, photo: Photo) -> float:
        return place(photo.size, self._input_sizes).inner.width / photo.size.width

    def _cut(
        self, photo: Photo, focus: np.ndarray, scale: float, size: Size, rng: Generator, backdrop: Pixels | None = None
    ) -> Tile:
        angle = rng.normal(0, choose(_ANGLE_DEVIATIONS, rng))
        transform = random_transform(focus, scale, angle, size, rng)
        window = warp(photo, transform, size, backdrop)
        undressed = None if photo.teacher_features is None else window.image.copy()
        if self._dresser:
            self._dresser.dress(window, scale, abs(angle) < _UPRIGHT_ANGLE, rng)
        painted = None if undressed is None else _differs(window.image, undressed)

        image = window.image
        if scale > _DETAIL_ABOVE_SCALE and happens(_DETAIL_CHANCE, rng):
            image = add_detail(image, scale, rng)
        faces = window.boxes[window.boxes.class_ids != IGNORED]
        smallest_face = float(faces.sizes[:, 1].min(initial=min(size)))
        image = relight(perhaps_blur(image, smallest_face, rng), window.boxes, rng)
        _ignore_unseen_faces(image, window.boxes)
        return Tile(image, window.boxes, photo, transform, painted)


def _differs(image: Pixels, other: Pixels) -> np.ndarray:
    """For each pixel. NumPy's `any` is many times slower along so short an axis."""
    return cv2.transform(cv2.absdiff(image, other), np.ones((1, 3))) > 0


def _blanked(tile: Tile, rng: Generator) -> Tile:
    """A bare wall, a dark room or a covered lens. Without these, a plain frame is taken for a face that fills it."""
    height, width = tile.image.shape[:2]
    cells = rng.integers(*_BLANK_CELLS, 2)
    levels = rng.uniform(-20, 275) + rng.uniform(*_BLANK_UNEVENNESS) * rng.normal(0, 1, (*cells, 1))
    colours = (levels * rng.normal(1, 0.08, 3)).clip(0, 255).astype(np.uint8)
    image = np.asarray(cv2.resize(colours, (width, height), interpolation=cv2.INTER_CUBIC), np.uint8)
    painted = None if tile.painted is None else np.ones_like(tile.painted)
    return replace(tile, image=image, boxes=tile.boxes[:0], painted=painted)


def _ignore_unseen_faces(image: Pixels, boxes: Boxes) -> None:
    """Light that burns a face out, or leaves it black, must not teach that flat patches are faces."""
    for index, (left, top, right, bottom) in enumerate(boxes.xyxy.astype(int).tolist()):
        _, deviations = cv2.meanStdDev(image[top : bottom + 1, left : right + 1])
        if deviations.max() < _LEAST_CONTRAST:
            boxes.class_ids[index] = IGNORED


def _near(point: np.ndarray, slack: np.ndarray, photo: Photo, scale: float, size: Size, rng: Generator) -> np.ndarray:
    """A focus within `slack` tile pixels of `point`, which keeps the window inside the photo as far as it can."""
    margin = _WINDOW_REACH * np.array(size) / scale
    lowest, highest = np.sort([margin, photo.size - margin], axis=0)
    return np.clip(point + rng.uniform(-slack, slack) / scale, lowest, highest)
