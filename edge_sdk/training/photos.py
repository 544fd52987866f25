"""The training photos, and random draws from the faces in them."""

from collections.abc import Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from itertools import chain
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator

from edge_kernels.arrays import Floats, Pixels
from edge_kernels.geometry import Size
from edge_sdk.cores import usable_cores
from edge_sdk.data.sample import Sample
from edge_sdk.progress import track
from edge_sdk.training.array_file import mapped_arrays
from edge_sdk.training.boxes import IGNORED, Boxes
from edge_sdk.training.landmarks import read_landmarks, turn_of

_LONGEST_SIDE = 1024  # larger photos are reduced as they are read
_MOST_THREADS = 8  # each holds a photo at its full size
_DECODED_TOGETHER = 64

# How often a face is drawn. A rare class is drawn more than its share, but not so often as to be learnt by heart.
_CLASS_BALANCE = 0.85  # 0 keeps the classes' shares, and 1 makes them equal
_RAREST_CLASS = 0.15  # a class is drawn as if it had at least this share of the commonest's faces
_CROWD_BALANCE = 0.3  # 0 draws each face equally, and 1 each photo
_TIGHT_SHARE = 0.35  # a face that covers this much of its photo shows no neck or shoulders
_TIGHT_WEIGHT = 0.3
# A portrait with landmarks can be given a mask, and so serves every class. In profile, a bare nose is hardest to see.
_DRESSABLE_WEIGHT = (1.5, 3.5)  # from the front, and in profile
_TRIES_FOR_A_LARGE_FACE = 8


@dataclass(frozen=True)
class Photo:
    image: Pixels
    boxes: Boxes
    landmarks: Mapping[int, Floats] = field(default_factory=dict)  # by the index of the box
    teacher_features: np.ndarray | None = None  # (rows, columns, channels), in a grid that covers the image

    @property
    def size(self) -> Size:
        return Size(self.image.shape[1], self.image.shape[0])


class Face(NamedTuple):
    photo: Photo
    box: Floats

    @property
    def centre(self) -> Floats:
        return (self.box[:2] + self.box[2:]) / 2

    @property
    def extent(self) -> float:
        """The longer side of its box."""
        return float(max(self.box[2:] - self.box[:2]))


def read_photos(samples: Sequence[Sample], classes: Sequence[str], cache_folder: Path) -> list[Photo]:
    """Decodes each image once, into a file that the system keeps in memory as far as there is room."""

    def decode_one(sample: Sample) -> list[np.ndarray]:
        image, truth = sample.load(classes)
        scale = min(1, _LONGEST_SIDE / max(image.shape))
        size = [max(1, round(side * scale)) for side in image.shape[1::-1]]
        return [cv2.resize(image, size, interpolation=cv2.INTER_AREA), truth.xyxy, np.array([scale], np.float32)]

    def decode() -> Iterator[np.ndarray]:
        with ThreadPoolExecutor(min(usable_cores(), _MOST_THREADS)) as pool:
            for start in track(range(0, len(samples), _DECODED_TOGETHER), "Reading training images"):
                yield from chain.from_iterable(pool.map(decode_one, samples[start : start + _DECODED_TOGETHER]))

    arrays = mapped_arrays(cache_folder, fingerprint(samples), decode)
    decoded = zip(arrays[0::3], arrays[1::3], arrays[2::3], strict=True)
    photos = []
    for sample, (image, xyxy, scale), landmarks in zip(samples, decoded, read_landmarks(samples), strict=True):
        class_ids = np.array([IGNORED if box.crowd else classes.index(box.name) for box in sample.boxes], np.int64)
        scaled = {index: points * scale for index, points in landmarks.items()}
        photos.append(Photo(image, Boxes(xyxy * scale, class_ids), scaled))
    return photos


def fingerprint(samples: Sequence[Sample]) -> str:
    """Text that changes whenever an image or a label does."""
    files = (sample.path.stat() for sample in samples)
    return repr([samples, [(file.st_size, file.st_mtime_ns) for file in files]])


class PhotoSampler:
    def __init__(self, photos: Sequence[Photo], class_count: int) -> None:
        self.photos = photos
        self._empty_photos = [photo for photo in photos if not len(photo.boxes)]
        labelled = [photo.boxes[photo.boxes.class_ids != IGNORED] for photo in photos]
        self.faces = [Face(photo, box) for photo, boxes in zip(photos, labelled, strict=True) for box in boxes.xyxy]
        boxes = Boxes.joined(labelled)
        self.class_ids = boxes.class_ids
        self.class_counts = np.bincount(self.class_ids, minlength=class_count)
        self._extents = boxes.sizes.max(axis=1)

        faces_in_photo = np.array([len(face.photo.boxes) for face in self.faces])
        photo_areas = np.array([np.prod(face.photo.size) for face in self.faces])
        tight = boxes.sizes.prod(axis=1) > _TIGHT_SHARE * photo_areas
        weights = faces_in_photo**-_CROWD_BALANCE * np.where(tight, _TIGHT_WEIGHT, 1)
        totals = np.bincount(self.class_ids, weights)
        weights *= totals.clip(min=_RAREST_CLASS * totals.max())[self.class_ids] ** -_CLASS_BALANCE
        self._face_chances = _cumulative(weights * [_dressable_weight(face.photo) for face in self.faces])
        self._crowd_chances = _cumulative(weights * faces_in_photo**_CROWD_BALANCE / self._extents)

    def photo(self, rng: Generator) -> Photo:
        return self.photos[int(rng.integers(len(self.photos)))]

    def empty_photo(self, rng: Generator) -> Photo | None:
        """One that shows nobody, if there is any."""
        return self._empty_photos[rng.integers(len(self._empty_photos))] if self._empty_photos else None

    def face(self, rng: Generator, least_extent: float = 0) -> Face:
        """The first of a few draws that is `least_extent` pixels across, or else the largest."""
        draws = np.searchsorted(self._face_chances, rng.random(_TRIES_FOR_A_LARGE_FACE))
        return self.faces[draws[self._extents[draws].clip(max=least_extent).argmax()]]

    def small_face(self, rng: Generator) -> Face:
        """The smaller a face is, the likelier. So these mostly come from crowds."""
        return self.faces[np.searchsorted(self._crowd_chances, rng.random())]


def _dressable_weight(photo: Photo) -> float:
    if len(photo.boxes) > 1 or not photo.landmarks:
        return 1
    return float(np.interp(turn_of(photo.landmarks[0]), (0, 1), _DRESSABLE_WEIGHT))


def _cumulative(weights: np.ndarray) -> np.ndarray:
    """The borders between the items' shares of 0 to 1."""
    return np.cumsum(weights)[:-1] / weights.sum()
