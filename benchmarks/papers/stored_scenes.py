"""Scenes that are made once for all runs."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cache
from itertools import islice
from pathlib import Path

import numpy as np
import torch

from edge_sdk.cores import usable_cores
from edge_sdk.progress import track
from edge_sdk.training import loader
from edge_sdk.training.array_file import mapped_arrays
from edge_sdk.training.augment.gis import attack
from edge_sdk.training.augment.scenes import Scene, Scenes
from edge_sdk.training.boxes import Boxes
from edge_sdk.training.distributed import World
from edge_sdk.training.photos import PhotoSampler
from edge_sdk.training.state import TrainState

CHUNK = 50  # scenes that are stored as one array
_ARRAYS_IN_A_CHUNK = 5  # pictures; each box's picture, corners and class; the teacher's features
_SEED = 0


@dataclass(frozen=True)
class SceneStore:
    folder: Path
    key: str  # identifies the photos
    count: int  # a multiple of CHUNK

    def scenes(self, sampler: PhotoSampler, state: TrainState, attacks: Mapping[str, float]) -> "StoredScenes":
        settings = state.settings
        key = repr([self.key, self.count, settings.crop, settings.teacher, state.spec.sizes])
        arrays = mapped_arrays(self.folder, key, lambda: self._make(Scenes(sampler, state.spec, settings.crop, _SEED)))
        return StoredScenes(arrays, settings.seed, attacks)

    def _make(self, scenes: Scenes) -> Iterator[np.ndarray]:
        batches = loader.batches(scenes, 0, CHUNK, World(torch.device("cpu")), workers=usable_cores())
        chunks = range(self.count // CHUNK)
        for _, batch in zip(track(chunks, "Making scenes"), islice(batches, len(chunks)), strict=True):
            yield batch.pictures.numpy()
            yield from (part.numpy() for part in batch.targets)
            yield np.empty(0) if batch.teacher_features is None else batch.teacher_features.numpy()


class StoredScenes:
    """Goes through all of the scenes again and again, each time in a new order that depends on the seed."""

    def __init__(self, arrays: list[np.ndarray], seed: int, attacks: Mapping[str, float]) -> None:
        starts = range(0, len(arrays), _ARRAYS_IN_A_CHUNK)
        self._chunks = [arrays[start : start + _ARRAYS_IN_A_CHUNK] for start in starts]
        self._count = CHUNK * len(self._chunks)
        self._seed = seed
        self._attacks = attacks

    def __getitem__(self, number: int) -> Scene:
        lap, place = divmod(number, self._count)
        scene = self._stored(_order(self._count, self._seed, lap)[place])
        return replace(scene, image=attack(scene.image, self._attacks, np.random.default_rng([self._seed, number])))

    def _stored(self, number: int) -> Scene:
        chunk, index = divmod(number, CHUNK)
        pictures, images, xyxy, class_ids, features = self._chunks[chunk]
        boxes = Boxes(xyxy, class_ids)[images == index]
        return Scene(pictures[index], boxes, features[index] if len(features) else None)


@cache
def _order(count: int, seed: int, lap: int) -> np.ndarray:
    return np.random.default_rng([seed, lap]).permutation(count)
