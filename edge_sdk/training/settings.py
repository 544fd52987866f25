"""What a run is fixed to, the papers' recipes, and what those mean at each point of the run."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from edge_sdk.errors import EdgeSdkError

GIS_ROUNDS = 4  # the first is clean

# The least and the most of each setting that is a whole number.
LIMITS = {"epochs": (1, 10**9), "batch": (2, 1024), "crop": (64, 2048), "seed": (0, 2**32 - 1)}
MOST_LR = 1

# Points in a run, from 0 to 1.
_WARM_UP_END = 0.02
_HALFWAY = 0.5
_QAT_START = 0.75

# Shares of the peak learning rate.
_FIRST_RATE = 0.05
_FINAL_RATE = 0.01
_SECOND_HALF_DIVISOR = 10

# What a run changes: all the network; or, in a restrained run, what follows the backbone, or only where boxes lie.
Learns = Literal["all", "neck", "boxes"]


class Stage(NamedTuple):
    """What can change only between epochs."""

    batch: int
    frozen: bool  # the backbone
    gis_round: int


@dataclass(frozen=True)
class Settings:
    """A run lasts `minutes` if they are set, and otherwise `epochs`."""

    epochs: int
    batch: int  # over all processes
    crop: int
    lr: float
    optimiser: Literal["muon", "adamw", "adam", "sgd"]
    weight_decay: float
    backbone_rate: float  # of `lr`
    minutes: float | None = None
    seed: int = 0
    # "halves": the second half of the run has a tenth of the rate and half of the batch.
    schedule: Literal["cosine", "halves"] = "cosine"
    freeze: bool = False  # the backbone, for the first half
    fixed_stem: bool = False  # whether the first convolution, the slowest to train, keeps its pretrained weights
    teacher: bool = False  # whether the backbone also learns from DINOv2
    qat: bool = False  # whether the last quarter of the run has fake quantisation
    gis: str = ""  # the corruptions to train against, with commas between
    learns: Learns = "all"

    def rate_at(self, progress: float) -> float:
        if self.schedule == "halves":
            return self.lr if progress < _HALFWAY else self.lr / _SECOND_HALF_DIVISOR
        warm_up = min(1, _FIRST_RATE + progress / _WARM_UP_END)
        decay = _FINAL_RATE + (1 - _FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2
        return self.lr * warm_up * decay

    def stage_at(self, progress: float) -> Stage:
        second_half = progress >= _HALFWAY
        return Stage(
            batch=self.batch // 2 if self.schedule == "halves" and second_half else self.batch,
            frozen=self.freeze and not second_half,
            gis_round=int(progress * GIS_ROUNDS) if self.gis else 0,
        )

    def quantises_at(self, progress: float) -> bool:
        return self.qat and progress >= _QAT_START


RECIPES = {
    "edge": Settings(
        epochs=100,
        batch=16,
        crop=448,
        lr=2e-3,
        optimiser="muon",
        weight_decay=0.05,
        backbone_rate=0.4,  # a pretrained backbone has more to lose than to learn
        fixed_stem=True,
    ),
    "ai-yolo": Settings(
        epochs=200,
        batch=8,
        crop=416,
        lr=1e-3,
        optimiser="adam",
        weight_decay=0,
        backbone_rate=1,
        schedule="halves",
        freeze=True,
    ),
    "yolo-msm": Settings(
        epochs=300,
        batch=16,
        crop=640,
        lr=0.01,
        optimiser="sgd",
        weight_decay=5e-4,
        backbone_rate=1,
    ),
}
RETRAINING = replace(RECIPES["edge"], lr=1e-3)  # all of a parent's network
# Weight decay would move what is to stay as the parent has it.
FINE_TUNING = replace(RETRAINING, batch=8, crop=256, optimiser="adamw", weight_decay=0, learns="neck")


def check_changes(changes: Mapping[str, object]) -> None:
    """Refuses a user's changes to a recipe that no run could have."""
    if "epochs" in changes and "minutes" in changes:
        raise EdgeSdkError("give epochs or minutes, not both")
    for name, (least, most) in LIMITS.items():
        value = changes.get(name, least)
        if not isinstance(value, int) or not least <= value <= most:
            raise EdgeSdkError(f"{name} is a whole number from {least} to {most}, not {value!r}")
    lr = changes.get("lr", MOST_LR)
    if not isinstance(lr, int | float) or not 0 < lr <= MOST_LR:
        raise EdgeSdkError(f"lr is above 0 and at most {MOST_LR}, not {lr!r}")
    minutes = changes.get("minutes", 1)
    if not isinstance(minutes, int | float) or not 0 < minutes < math.inf:
        raise EdgeSdkError(f"minutes is a number above 0, not {minutes!r}")
