"""The figures of an evaluation. Field names are the keys of `edge-sdk eval --json`."""

import math
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Generic, TypeVar

from edge_sdk.evaluation.shares import Interval, Share

# The fewest and the most faces in an image of each level.
CROWD_LEVELS = {"I": (0, 5), "II": (6, 20), "III": (21, 50), "IV": (51, math.inf)}

# The figures that two models are compared by.
MAP50 = "map50"
MASKED_PASS = "masked_pass"
BARE_FALSE_PASS = "bare_false_pass"
WRONGLY_WORN_FALSE_PASS = "wrongly_worn_false_pass"
HIGHER_IS_BETTER = (MAP50, MASKED_PASS)


@dataclass(frozen=True)
class ClassScores:
    """AP is at IoU 0.4, 0.5, and 0.5 to 0.95. Precision, recall and F1 are at IoU 0.5 and the deployed threshold."""

    ap40: float
    ap50: float
    ap50_95: float
    precision: float | None  # None if nothing was detected
    recall: float
    f1: float
    boxes: int


@dataclass(frozen=True)
class ClassSummary(ClassScores):
    ap50_interval: Interval


PerClass = TypeVar("PerClass", bound=ClassScores)


@dataclass(frozen=True)
class Scores(Generic[PerClass]):
    """As ClassScores, over the classes that have true boxes."""

    map40: float
    map50: float
    map50_95: float
    precision: float | None
    recall: float
    f1: float
    boxes: int
    conf: float  # the deployed threshold
    images: int
    backend: str
    classes: dict[str, PerClass]


@dataclass(frozen=True)
class CrowdLevel:
    images: int
    boxes: int
    map50: float | None  # None if there is no true box


@dataclass(frozen=True)
class FaceSize:
    boxes: int
    map50: float | None


@dataclass(frozen=True)
class Summary(Scores[ClassSummary]):
    """The scores, with their uncertainty and how they vary with crowds and face size."""

    map50_interval: Interval
    crowd_levels: dict[str, CrowdLevel]
    face_sizes: dict[str, FaceSize]


@dataclass(frozen=True)
class DoorRates:
    """The share of each kind of visitor who would pass at `pass_score`, or None if the data has no such visitor."""

    pass_score: float
    masked_pass: Share | None
    bare_false_pass: Share | None
    wrongly_worn_false_pass: Share | None
    other_false_passes: dict[str, Share]  # for a model's own classes, as NAME_false_pass

    @property
    def shares(self) -> dict[str, Share]:
        """Those that were measured, by name."""
        usual = {name: value for name, value in vars(self).items() if isinstance(value, Share)}
        return usual | self.other_false_passes


@dataclass(frozen=True)
class Suggestion(DoorRates):
    """The pass_score for a limit on false passes, and the rates at that score."""

    max_false_pass: float
    proven: bool  # whether the interval of every false pass rate is within the limit
    too_few: list[str]  # the rates that have too few faces to show that, even if none passes
    faces_needed: int | None  # for each rate; None if the limit is 0, which no number can show


@dataclass(frozen=True)
class Door(DoorRates):
    unmeasured: list[str]  # the rates of the model's classes for which the data has no visitor
    suggestion: Suggestion | None


@dataclass(frozen=True)
class Difference:
    """One figure of two models. It is `worse` or `better` only if noise cannot explain it."""

    model: float
    against: float
    difference: float
    interval: Interval
    worse: bool
    better: bool


@dataclass(frozen=True)
class Comparison:
    name: str  # of the other model
    worse: bool  # whether any of the differences is
    confidence: float  # of their intervals
    differences: dict[str, Difference]  # by figure
    by_data: dict[str, dict[str, Difference]]  # the same for each data set, if there are several


@dataclass(frozen=True)
class DataFigures:
    """One of the data sets."""

    path: str
    split: str | None
    images: int  # that were scored
    has_boxes: bool
    map50: float | None
    door: DoorRates | None


@dataclass(frozen=True, kw_only=True)
class EvaluationResult:
    """What `edge_sdk.workflow.evaluate` returns. It starts with a Summary's fields, which portraits leave empty."""

    map40: float | None = None
    map50: float | None = None
    map50_95: float | None = None
    precision: float | None = None
    recall: float | None = None
    f1: float | None = None
    boxes: int = 0
    conf: float | None = None
    images: int
    backend: str
    classes: dict[str, ClassSummary] = field(default_factory=dict)
    map50_interval: Interval | None = None
    crowd_levels: dict[str, CrowdLevel] = field(default_factory=dict)
    face_sizes: dict[str, FaceSize] = field(default_factory=dict)

    map50_every_class: float | None  # by the published protocol
    parameters: int
    gflops: float
    bytes: int
    fps: float
    data: list[DataFigures]
    door: Door | None
    against: Comparison | None
    robustness: dict[str, list[float]] | None  # by corruption: mAP@0.5 at each severity
    warnings: list[str] = field(default_factory=list)
    report: Path | None  # the HTML page, if one was written

    def to_json(self) -> dict[str, Any]:
        fields = asdict(self)
        for optional in ("door", "against", "robustness"):
            if fields[optional] is None:
                del fields[optional]
        if self.report is not None:
            fields["report"] = str(self.report)
        return fields
