"""A training run: epochs, validation, and the files that it leaves."""

import itertools
import json
import logging
import math
import os
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from functools import partial
from pathlib import Path
from time import monotonic
from typing import Any

import numpy as np
import torch
from torch import Tensor
from torch.utils.data import DataLoader

from edge_sdk.data.dataset import require_classes
from edge_sdk.data.sample import Sample
from edge_sdk.errors import EdgeSdkError
from edge_sdk.evaluation.scoring import evaluate
from edge_sdk.files import write_file
from edge_sdk.networks.checkpoint import Checkpoint
from edge_sdk.progress import progress_bar, track
from edge_sdk.training.loss import PARTS, balance, detection_loss
from edge_sdk.training.photos import Photo, Photos
from edge_sdk.training.scenes import Scenes
from edge_sdk.training.state import TrainState

log = logging.getLogger(__name__)

STATE, BEST, HISTORY = "state.safetensors", "best.safetensors", "history.json"
_VALIDATION_SHARE = 0.04  # of the run's time


def train(state: TrainState, training: Sequence[Sample], validation: Sequence[Sample], run: Path) -> Path:
    """Run to the end of the schedule, from wherever `state` stands. Returns the best checkpoint."""
    settings, position = state.settings, state.position
    require_classes(training, state.spec.classes)
    require_classes(validation, state.spec.classes)
    if settings.crop % max(state.spec.head.strides):
        raise EdgeSdkError(f"--crop is a multiple of {max(state.spec.head.strides)}, not {settings.crop}")
    for sample in track([*training, *validation], "Checking images"):
        sample.load(state.spec.classes)
    steps = math.ceil(len(training) / settings.batch)
    photos = Photos(training, state.spec.classes)
    batches = _batches(Scenes(photos, state.spec, settings.crop, settings.seed), state)
    criterion = partial(
        detection_loss, head=state.spec.head, class_weights=balance(torch.tensor(photos.counts, device=state.device))
    )
    began, next_validation = monotonic() - position.seconds, 0.0

    def progress() -> float:
        return (
            position.seconds / (60 * settings.minutes)
            if settings.minutes
            else position.step / (steps * settings.epochs)
        )

    with progress_bar() as bar:
        task = bar.add_task("Training", total=1)
        while progress() < 1:
            losses: list[Tensor] = []
            while len(losses) < steps and progress() < 1:
                pictures, targets = (part.to(state.device, non_blocking=True) for part in next(batches))
                losses.append(state.step(pictures, partial(criterion, targets=targets), progress()))
                position.seconds = monotonic() - began
                bar.update(task, completed=progress())
            record = {"epoch": len(position.history) + 1, "seconds": round(position.seconds, 1)}
            record |= dict(zip(PARTS, torch.stack(losses).mean(0).tolist(), strict=True))
            if not all(map(math.isfinite, record.values())):
                raise EdgeSdkError(f"the loss is not finite in epoch {record['epoch']}: train again with a lower --lr")
            if position.seconds >= next_validation or progress() >= 1:
                record["map50"] = _validate(state, validation, run, len(training))
                next_validation = position.seconds + (monotonic() - began - position.seconds) / _VALIDATION_SHARE
            position.history.append(record)
            state.save(run / STATE)
            write_file(run / HISTORY, json.dumps(position.history, indent=1).encode())
            log.info("  ".join(f"{name} {value:.4g}" for name, value in record.items()))
    return run / BEST


def _validate(state: TrainState, samples: Sequence[Sample], run: Path, trained_on: int) -> float:
    position = state.position
    summary = {
        **asdict(state.settings),
        "images": trained_on,
        "epoch": len(position.history) + 1,
        "step": position.step,
    }
    checkpoint = Checkpoint(state.spec, state.average, summary)
    score = evaluate(checkpoint, samples, str(state.device)).map50
    if score >= position.best:
        checkpoint.save(run / BEST)
        position.best = score
    return score


def _batches(scenes: Any, state: TrainState) -> Iterator[tuple[Tensor, Tensor]]:
    on_gpu = state.device.type == "cuda"
    yield from DataLoader(
        scenes,
        state.settings.batch,
        sampler=itertools.count(state.position.step * state.settings.batch),
        collate_fn=_collate,
        num_workers=min(12, os.cpu_count() or 1) if on_gpu else 0,
        pin_memory=on_gpu,
    )


def _collate(scenes: list[Photo]) -> tuple[Tensor, Tensor]:
    targets = [np.insert(rows, 0, index, axis=1) for index, (_, rows) in enumerate(scenes)]
    return torch.from_numpy(np.stack([picture for picture, _ in scenes])), torch.from_numpy(np.concatenate(targets))
