"""The training photos, and random draws from the faces in them."""

from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from edge_kernels.reference import Floats, Pixels
from edge_sdk.data.sample import Sample
from edge_sdk.progress import track

IGNORED = -1  # the class of a box that counts as neither face nor background

_CACHE_BYTES = 1 << 30
_LONGEST_SIDE = 1280  # larger photos are reduced as they are read


class Photo(NamedTuple):
    image: Pixels
    rows: Floats  # of (x1, y1, x2, y2, class)


class Face(NamedTuple):
    photo: Photo
    box: Floats

    @property
    def centre(self) -> Floats:
        return (self.box[:2] + self.box[2:]) / 2

    @property
    def extent(self) -> float:
        return float(max(self.box[2:] - self.box[:2]))


class Photos:
    def __init__(self, samples: Sequence[Sample], classes: Sequence[str]) -> None:
        self._samples, self._classes = samples, classes
        self._cache: dict[int, Photo] = {}
        self._cached_bytes = 0
        self._faces = np.array(
            [
                (photo, index, classes.index(box.name))
                for photo, sample in enumerate(samples)
                for index, box in enumerate(sample.boxes)
                if not box.crowd
            ]
        )
        photos, _, class_ids = self._faces.T
        self.counts = np.bincount(class_ids, minlength=len(classes))
        self._by_class = [self._faces[class_ids == class_id] for class_id in range(len(classes))]
        # Rare classes are drawn more often than their share, and faces in a crowd less.
        weights = self.counts[class_ids] ** -0.65 * np.bincount(photos)[photos] ** -0.2
        self._chances = np.cumsum(weights) / weights.sum()

    def load_all(self) -> None:
        """Finds any bad file now, and fills the cache before worker processes are forked to share it."""
        for index in track(range(len(self._samples)), "Reading training images"):
            self._load(index)

    def photo(self, rng: Generator) -> Photo:
        return self._load(int(rng.integers(len(self._samples))))

    def face(self, rng: Generator, class_id: int | None = None) -> Face:
        if class_id is None:
            index, row, _ = self._faces[np.searchsorted(self._chances[:-1], rng.random())]
        else:
            index, row, _ = self._by_class[class_id][rng.integers(self.counts[class_id])]
        photo = self._load(int(index))
        return Face(photo, photo.rows[row, :4])

    def _load(self, index: int) -> Photo:
        if index in self._cache:
            return self._cache[index]
        image, truth = self._samples[index].load(self._classes)
        scale = min(1, _LONGEST_SIDE / max(image.shape))
        if scale < 1:
            size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
            image = np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
        rows = np.column_stack([truth.xyxy * scale, np.where(truth.crowd, IGNORED, truth.class_ids)])
        photo = Photo(image, rows.astype(np.float32))
        if self._cached_bytes < _CACHE_BYTES:
            self._cache[index] = photo
            self._cached_bytes += image.nbytes
        return photo
