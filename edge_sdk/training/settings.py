"""What a run is fixed to, the papers' recipes, and what those mean at each point of the run."""

import math
from dataclasses import dataclass
from typing import Literal

_WARM_UP, _FINAL_RATE = 0.02, 0.01
GIS_ROUNDS = 4  # the first is clean


@dataclass(frozen=True)
class Settings:
    """A run lasts `minutes` if they are set, and otherwise `epochs`."""

    epochs: int = 100
    minutes: float | None = None
    batch: int = 16  # over all processes
    crop: int = 384
    lr: float = 2e-3
    seed: int = 0
    optimiser: Literal["adamw", "adam", "sgd"] = "adamw"
    weight_decay: float = 0.05
    # "halves": the second half of the run has a tenth of the rate and half of the batch.
    schedule: Literal["cosine", "halves"] = "cosine"
    backbone_rate: float = 0.4  # of `lr`: a pretrained backbone has more to lose than to learn
    freeze: bool = False  # the backbone, for the first half
    fixed_stem: bool = False  # whether the first convolution, the slowest to train, keeps its pretrained weights
    teacher: bool = False  # whether the backbone also learns from DINOv2
    qat: bool = False  # whether the last quarter of the run sees INT8's rounding
    gis: str = ""  # the corruptions to train against, with commas between

    def rate(self, progress: float) -> float:
        if self.schedule == "halves":
            return self.lr if progress < 0.5 else self.lr / 10
        decay = _FINAL_RATE + (1 - _FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2
        return self.lr * min(1, 0.05 + progress / _WARM_UP) * decay

    def batch_at(self, progress: float) -> int:
        return self.batch // 2 if self.schedule == "halves" and progress >= 0.5 else self.batch

    def frozen_at(self, progress: float) -> bool:
        return self.freeze and progress < 0.5

    def rounds_at(self, progress: float) -> bool:
        return self.qat and progress >= 0.75

    def gis_round(self, progress: float) -> int:
        return int(progress * GIS_ROUNDS) if self.gis else 0


RECIPES = {
    "edge": Settings(crop=448, fixed_stem=True),
    "ai-yolo": Settings(
        epochs=200,
        batch=8,
        crop=416,
        lr=1e-3,
        optimiser="adam",
        weight_decay=0,
        schedule="halves",
        backbone_rate=1,
        freeze=True,
    ),
    "yolo-msm": Settings(epochs=300, batch=16, crop=640, lr=0.01, optimiser="sgd", weight_decay=5e-4, backbone_rate=1),
}
