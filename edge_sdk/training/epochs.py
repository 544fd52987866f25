"""Runs the epochs of a training run, one at a time."""

import logging
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from time import monotonic

import numpy as np
import torch
from torch import Tensor

from edge_kernels.arrays import Pixels
from edge_sdk.errors import EdgeSdkError
from edge_sdk.networks.blocks import ConvBlock
from edge_sdk.training import loader
from edge_sdk.training.augment import gis
from edge_sdk.training.augment.scenes import Scene, Scenes, SceneSource
from edge_sdk.training.distributed import World
from edge_sdk.training.losses.detection import DetectionLoss
from edge_sdk.training.photos import PhotoSampler
from edge_sdk.training.settings import Stage
from edge_sdk.training.state import TrainState

log = logging.getLogger(__name__)

_PROBE_BATCH = 8

MakeScenes = Callable[[PhotoSampler, TrainState, Mapping[str, float]], SceneSource]  # the last are GIS's attacks


def new_scenes(sampler: PhotoSampler, state: TrainState, attacks: Mapping[str, float]) -> SceneSource:
    return Scenes(sampler, state.spec, state.settings.crop, state.settings.seed, attacks)


class Epochs:
    """An epoch is as many scenes as there are photos."""

    def __init__(self, state: TrainState, sampler: PhotoSampler, world: World, make_scenes: MakeScenes) -> None:
        self._make_scenes = make_scenes
        self._state = state
        self._sampler = sampler
        self._world = world
        class_counts = torch.tensor(sampler.class_counts, device=world.device)
        self._loss = DetectionLoss(state.spec.head, state.network.box_loss, state.spec.classes, class_counts)
        self._began = monotonic() - state.position.seconds
        self._stage: Stage | None = None
        self._batches: Iterator[loader.Batch]

    def run_one(self, report_progress: Callable[[float], None]) -> dict[str, float]:
        """Returns the epoch's record for the history."""
        position = self._state.position
        batch_size = self._enter_stage().batch
        steps = math.ceil(len(self._sampler.photos) / batch_size)
        started = monotonic()
        waited = 0.0
        losses: list[Tensor] = []
        for step in range(steps):
            progress = self._state.progress(share=step / steps)
            if progress >= 1:
                break
            report_progress(progress)
            asked = monotonic()
            batch = next(self._batches)
            waited += monotonic() - asked
            losses.append(self._state.step(self._learner, batch, self._loss, progress))
            position.scenes += batch_size
            position.seconds = self._world.broadcast(monotonic() - self._began)

        epoch = len(position.history) + 1
        mean_losses = torch.stack(losses).mean(0).tolist()
        if not all(map(math.isfinite, mean_losses)):
            raise EdgeSdkError(f"the loss is not finite in epoch {epoch}: train again with a lower --lr")
        return {
            "epoch": epoch,
            "seconds": round(position.seconds, 1),
            **dict(zip(self._state.loss_names, mean_losses, strict=True)),
            "data_wait": round(waited / (monotonic() - started), 2),
        }

    def _enter_stage(self) -> Stage:
        state = self._state
        position = state.position
        stage = state.settings.stage_at(state.progress())
        if stage.gis_round != position.gis_round:
            position.gis_round = stage.gis_round
            position.attacks = self._find_weaknesses()
            if self._world.is_main:
                shares = ", ".join(f"{name} {share:.0%}" for name, share in position.attacks.items())
                log.info("GIS round %d: %s", stage.gis_round, shares)
        if stage != self._stage:
            self._stage = stage
            if state.settings.learns == "all":  # a restrained run is frozen from its start
                self._freeze(stage.frozen)
            self._learner = self._world.data_parallel(state.learner)
            scenes = self._make_scenes(self._sampler, state, position.attacks)
            workers = loader.workers_for(self._world)
            self._batches = loader.batches(scenes, position.scenes, stage.batch, self._world, workers)
        return stage

    def _freeze(self, whole_backbone: bool) -> None:
        network = self._state.network
        network.backbone.requires_grad_(not whole_backbone).train(not whole_backbone)
        if self._state.settings.fixed_stem:
            stem = next(part for part in network.modules() if isinstance(part, ConvBlock))
            stem.requires_grad_(False).eval()

    @torch.no_grad()
    def _find_weaknesses(self) -> dict[str, float]:
        state = self._state
        settings = state.settings
        first = state.position.scenes
        scenes = self._make_scenes(self._sampler, state, {})
        probes = [scenes[first + number] for number in range(gis.PROBES)]

        def total_loss(images: Sequence[Pixels]) -> float:
            changed = [Scene(image, probe.boxes) for image, probe in zip(images, probes, strict=True)]
            total = 0.0
            for start in range(0, len(changed), _PROBE_BATCH):
                batch = loader.collate(changed[start : start + _PROBE_BATCH]).to(state.device)
                total += self._loss(state.average(batch.pictures), batch.targets).sum().item()
            return total

        rng = np.random.default_rng([settings.seed, first, 1])  # not the stream of scene `first`
        return gis.find_weaknesses(settings.gis.split(","), [probe.image for probe in probes], total_loss, rng)
