"""Makes training scenes: mosaics of tiles at every scale, from a crowd to a face that fills the frame."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from itertools import pairwise, product
from typing import Protocol

import numpy as np
from numpy.random import Generator

from edge_kernels.arrays import Pixels
from edge_kernels.boxes import intersection_and_union
from edge_kernels.geometry import Size
from edge_sdk.spec import ModelSpec
from edge_sdk.training.augment.camera import degrade
from edge_sdk.training.augment.chance import choose, happens, log_uniform
from edge_sdk.training.augment.clutter import add_clutter, blend_oval
from edge_sdk.training.augment.gis import attack
from edge_sdk.training.augment.tiles import Tile, TileMaker
from edge_sdk.training.boxes import IGNORED, Boxes
from edge_sdk.training.photos import PhotoSampler

TEACHER_STRIDE = 16
_CELL_PIXEL = 4  # a cell's field of view is centred this far from its corner
_CELLS = np.s_[_CELL_PIXEL::TEACHER_STRIDE, _CELL_PIXEL::TEACHER_STRIDE]

_TILES_ACROSS = {1: 0.18, 2: 0.54, 3: 0.2, 4: 0.08}
_SMALLEST_TILE = 128  # pixels; a small scene has fewer tiles
_CUT_JITTER = 0.2  # of a tile
_MAIN_TILE = (0.5, 0.78)  # of a 2x2 mosaic's side: room for a near face, and for small ones beside it
_EVEN_CHANCE = 0.3  # that a 2x2 mosaic has four main tiles in place of one

_MOST_HEADS = 4
_HEAD_SIZES = (10, 70)  # pixels
_HEAD_SURROUND = 2.0  # a pasted head's patch, in face sizes
_HEAD_SOFTNESS = 0.14
_MOST_OFF_CENTRE = 0.2  # of the patch; a neighbour further out has faded

_CROWD_CHANCE = 0.06
_CROWD_FACE_SIZES = (9, 26)
_CROWD_SURROUND = 1.5
_CROWD_COLUMNS = (3, 8)
_CROWD_ROWS = (2, 5)
_CROWD_SPACING = ((0.95, 1.2), (1.4, 1.7))  # least and most, across and down, in face sizes


@dataclass(frozen=True)
class Scene:
    image: Pixels
    boxes: Boxes
    teacher_features: np.ndarray | None = None  # (rows, columns, channels) at TEACHER_STRIDE; zero where there are none


class SceneSource(Protocol):
    def __getitem__(self, number: int) -> Scene: ...


class Scenes:
    """Scene `n` depends only on the seed and `n`, so a resumed run sees what an unbroken one would."""

    def __init__(
        self, sampler: PhotoSampler, spec: ModelSpec, side: int, seed: int, attacks: Mapping[str, float] | None = None
    ) -> None:
        self._sampler = sampler
        self._tiles = TileMaker(sampler, spec)
        self._side = side
        self._seed = seed
        self._attacks = attacks or {}

    def __getitem__(self, number: int) -> Scene:
        rng = np.random.default_rng([self._seed, number])
        scene = self._mosaic(rng)
        before = scene.image[_CELLS].copy()
        add_clutter(scene.image, scene.boxes, self._sampler, rng)
        if happens(_CROWD_CHANCE, rng):
            scene = self._add_crowd(scene, rng)
        for _ in range(rng.integers(0, _MOST_HEADS + 1)):
            extent = min(log_uniform(*_HEAD_SIZES, rng), self._side / 4)
            scene = self._add_head(scene, rng.integers(0, self._side, 2), extent, _HEAD_SURROUND, scene.boxes, rng)
        if scene.teacher_features is not None:
            covered = (scene.image[_CELLS] != before).any(axis=2)
            scene.teacher_features[covered] = 0
        return replace(scene, image=attack(degrade(scene.image, rng), self._attacks, rng))

    def _mosaic(self, rng: Generator) -> Scene:
        side = self._side
        across = min(choose(_TILES_ACROSS, rng), max(2, side // _SMALLEST_TILE))
        xs, ys = ([0, *each, side] for each in (_cuts(across, rng) * side).astype(int).tolist())

        image = np.empty((side, side, 3), np.uint8)
        features = self._no_features()
        boxes = []
        for (left, right), (top, bottom) in product(pairwise(xs), pairwise(ys)):
            size = Size(right - left, bottom - top)
            tile = self._tiles.tile(size, min(size) >= side // 2, rng)
            corner = np.array([left, top])
            image[top:bottom, left:right] = tile.image
            boxes.append(tile.boxes.moved(corner))
            if features is not None:
                _copy_features(tile, corner, features)
        return Scene(image, Boxes.joined(boxes), features)

    def _no_features(self) -> np.ndarray | None:
        example = self._sampler.photos[0].teacher_features
        if example is None:
            return None
        cells = self._side // TEACHER_STRIDE
        return np.zeros((cells, cells, example.shape[2]), example.dtype)

    def _add_crowd(self, scene: Scene, rng: Generator) -> Scene:
        """Small heads packed cheek to cheek, in staggered rows."""
        extent = log_uniform(*_CROWD_FACE_SIZES, rng)
        spacing = extent * rng.uniform(*_CROWD_SPACING)
        origin = rng.uniform(0, 0.7 * self._side, 2)
        occupied = scene.boxes
        for column, row in product(range(rng.integers(*_CROWD_COLUMNS)), range(rng.integers(*_CROWD_ROWS))):
            place = np.array([column + row % 2 / 2, row]) + rng.uniform(-0.12, 0.12, 2)
            corner = (origin + place * spacing).astype(int)
            scene = self._add_head(scene, corner, extent * rng.uniform(0.85, 1.1), _CROWD_SURROUND, occupied, rng)
        return scene

    def _add_head(
        self, scene: Scene, corner: np.ndarray, extent: float, surround: float, occupied: Boxes, rng: Generator
    ) -> Scene:
        """Blend a head into a free spot, so that a face's class cannot be read from its surroundings."""
        side = int(surround * extent)
        left, top = corner.tolist()
        inside = corner.min() >= 0 and corner.max() + side <= self._side
        overlaps, _ = intersection_and_union(np.array([[left, top, left + side, top + side]]), occupied.xyxy)
        if overlaps.any() or not inside:
            return scene
        head = self._tiles.head(extent, Size(side, side), rng)
        faded = np.abs(head.boxes.centres / side - 0.5).max(axis=1) > _MOST_OFF_CENTRE
        head.boxes.class_ids[faded] = IGNORED
        blend_oval(scene.image[top : top + side, left : left + side], head.image, _HEAD_SOFTNESS)
        return replace(scene, boxes=Boxes.joined([scene.boxes, head.boxes.moved(corner)]))


def _cuts(across: int, rng: Generator) -> np.ndarray:
    """(2, across - 1): where the columns part, and where the rows do, as shares of the side."""
    if across == 2:
        main = 0.5 if happens(_EVEN_CHANCE, rng) else rng.uniform(*_MAIN_TILE)
        return rng.choice([main, 1 - main], (2, 1))
    return (np.arange(1, across) + rng.uniform(-_CUT_JITTER, _CUT_JITTER, (2, across - 1))) / across


def _copy_features(tile: Tile, corner: np.ndarray, features: np.ndarray) -> None:
    """Give each of the scene's cells in `tile` what the teacher saw at that place in the photo."""
    rows, columns = np.indices(features.shape[:2])
    pixels = np.stack([columns, rows], axis=2) * TEACHER_STRIDE + _CELL_PIXEL - corner
    in_tile = ((pixels >= 0) & (pixels < (tile.image.shape[1], tile.image.shape[0]))).all(axis=2)
    features[in_tile] = tile.teacher_features_at(pixels[in_tile])
