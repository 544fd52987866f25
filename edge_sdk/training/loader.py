"""The data loader: batches of scenes, made ahead of the GPU by worker processes."""

from collections.abc import Iterator, Sequence
from itertools import count
from typing import NamedTuple

import cv2
import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from edge_sdk.cores import usable_cores
from edge_sdk.training.augment.scenes import Scene, SceneSource
from edge_sdk.training.distributed import World
from edge_sdk.training.losses.targets import Targets

_MOST_WORKERS = 12


class Batch(NamedTuple):
    pictures: Tensor
    targets: Targets
    teacher_features: Tensor | None = None

    def to(self, device: torch.device) -> "Batch":
        pictures = self.pictures.to(device, non_blocking=True)
        features = None if self.teacher_features is None else self.teacher_features.to(device, non_blocking=True)
        return Batch(pictures, self.targets.to(device), features)


def workers_for(world: World) -> int:
    """On a CPU, workers would only take cores from the network."""
    if world.device.type != "cuda":
        return 0
    spare_cores = usable_cores() // world.size - 1
    return max(1, min(_MOST_WORKERS, spare_cores))


def batches(scenes: SceneSource, first: int, batch: int, world: World, workers: int) -> Iterator[Batch]:
    """This process's share of every `batch` scenes from number `first` on, on its device."""
    loader: DataLoader[Scene] = DataLoader(
        scenes,  # type: ignore[arg-type]
        batch // world.size,
        sampler=count(first + world.rank, world.size),
        collate_fn=collate,
        num_workers=workers,
        multiprocessing_context="fork" if workers else None,  # any other would send each worker a copy of the photos
        worker_init_fn=_use_one_thread,
        pin_memory=world.device.type == "cuda",
    )
    for each in loader:
        yield each.to(world.device)


def collate(scenes: Sequence[Scene]) -> Batch:
    pictures = torch.from_numpy(np.stack([scene.image for scene in scenes]))
    targets = Targets.of([scene.boxes for scene in scenes])
    features = [scene.teacher_features for scene in scenes if scene.teacher_features is not None]
    return Batch(pictures, targets, torch.from_numpy(np.stack(features)) if features else None)


def _use_one_thread(_worker: int) -> None:
    cv2.setNumThreads(0)
