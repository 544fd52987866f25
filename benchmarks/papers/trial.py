"""Trains one run of a ladder, and scores it."""

import hashlib
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from functools import cached_property
from pathlib import Path
from statistics import fmean
from typing import Any

import numpy as np
import torch

from benchmarks.papers.ladders import GIS_NETWORK, LADDER_OF
from benchmarks.papers.records import Record
from benchmarks.papers.stored_scenes import SceneStore
from edge_sdk.data.corruptions import CORRUPTIONS
from edge_sdk.data.dataset import Dataset
from edge_sdk.data.sample import Sample
from edge_sdk.errors import EdgeSdkError
from edge_sdk.evaluation.breakdown import robustness
from edge_sdk.evaluation.matches import ClassMatches
from edge_sdk.evaluation.scoring import evaluate, pool
from edge_sdk.learnt import LearntImages
from edge_sdk.networks.checkpoint import Checkpoint
from edge_sdk.runtime.machine import describe_hardware
from edge_sdk.training import loop, setup
from edge_sdk.training.epochs import MakeScenes, new_scenes
from edge_sdk.training.photos import fingerprint
from edge_sdk.training.settings import RECIPES
from edge_sdk.training.state import TrainState

_DIGEST_LENGTH = 16


@dataclass(frozen=True)
class Budget:
    """What every run gets."""

    epochs: int
    width: float
    crop: int | None
    batch: int | None
    lr: float | None
    stored_scenes: int | None
    teacher: bool
    paper_recipes: bool


class Trials:
    def __init__(
        self, budget: Budget, data: Sequence[Path], scored_on: Sequence[Path], device: torch.device, folder: Path
    ) -> None:
        if len({path.resolve().name for path in scored_on}) < len(scored_on):
            raise EdgeSdkError("the tables know each --score-on set by its folder's name, and two have the same")
        self._budget = budget
        self._device = device
        self._folder = folder
        dataset = Dataset.load_many(data)
        self._classes = dataset.classes
        self._training, self._validation = dataset.for_training()
        self._learnt = LearntImages.of_files(sample.path for sample in self._training)
        self._validation = self._learnt.leave_out(self._validation).samples
        self._sets: Mapping[str, Sequence[Sample]] = {
            path.resolve().name: Dataset.load_for_evaluation([path], None, self._learnt).for_evaluation()
            for path in scored_on
        } or {"validation": self._validation}

    @cached_property
    def conditions(self) -> dict[str, Any]:
        sets = {name: _digest(samples) for name, samples in self._sets.items()}
        return {**asdict(self._budget), "trained_on": _digest(self._training), "scored_on": sets}

    def run(self, name: str, seed: int) -> Record:
        """Goes on from where an interrupted run stopped."""
        folder = self._folder / f"{name}-{seed}"
        state = self._state(name, seed, folder / loop.STATE)
        # The last weights, not the best: picking by validation would flatter the noisiest run.
        last = loop.train(
            state,
            self._training,
            self._validation,
            folder,
            keep_last=True,
            kept_cache=self._folder / loop.CACHE,
            make_scenes=self._make_scenes(),
        )
        model = Checkpoint.load(last)
        by_set = {name: evaluate(model, samples, str(self._device)) for name, samples in self._sets.items()}
        pooled = pool(list(by_set.values()))
        figures = {
            "parameters": model.facts["parameters"],
            "gflops": model.facts["gflops"],
            "map50": pooled.map50,
            "map50_by_set": {name: evaluation.map50 for name, evaluation in by_set.items()},
            "training_seconds": round(state.position.seconds),
            "hardware": describe_hardware(),
        }
        if state.spec.arch == GIS_NETWORK:
            by_corruption = robustness(model, self._validation, str(self._device))
            figures["robustness"] = by_corruption
            figures["map50_corrupted"] = fmean(map(fmean, by_corruption.values()))
        matches = {label: _compact(pooled.matches[label]) for label in pooled.average_precisions}
        return Record(name, seed, self.conditions, figures, matches)

    def _make_scenes(self) -> MakeScenes:
        count = self._budget.stored_scenes
        return SceneStore(self._folder / loop.CACHE, fingerprint(self._training), count).scenes if count else new_scenes

    def _state(self, name: str, seed: int, path: Path) -> TrainState:
        budget = self._budget
        arch, _, gis = name.partition("+")
        changes: dict[str, Any] = {"epochs": budget.epochs, "seed": seed, "teacher": budget.teacher}
        overrides = {"crop": budget.crop, "batch": budget.batch, "lr": budget.lr}
        changes |= {key: value for key, value in overrides.items() if value}
        if gis:
            changes["gis"] = ",".join(CORRUPTIONS)
        recipe = LADDER_OF[name].recipe if budget.paper_recipes else "edge"
        if path.exists():
            state = TrainState.load(path, self._device)
            changes["optimiser"] = RECIPES[recipe].optimiser
            if replace(state.settings, **changes) != state.settings or state.spec.width != budget.width:
                raise EdgeSdkError(f"{path.parent} holds a run with another budget: choose another -o")
            return state
        # No network starts from ImageNet weights, since only one family has any.
        start = setup.Start(arch, budget.width, scratch=True, recipe=recipe)
        state = setup.new_state(start, self._classes, self._training, self._device, **changes)
        state.learnt = self._learnt
        return state


def _digest(samples: Sequence[Sample]) -> str:
    """Of the images' names and labels, so that it is the same on another machine."""
    text = repr([(sample.path.name, sample.boxes) for sample in samples])
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:_DIGEST_LENGTH]


def _compact(matches: ClassMatches) -> ClassMatches:
    """AP depends only on the order of the detections up to the last hit."""
    end = np.flatnonzero(matches.hits).max(initial=-1) + 1
    return ClassMatches(matches.images[:end], matches.scores[:end].round(2), matches.hits[:end], matches.truths)
