"""What each paper claims, as steps from one run to another."""

from itertools import pairwise
from typing import NamedTuple

from edge_sdk.networks import ai_yolo, yolo_msm

GIS_NETWORK = "yolo-msm"
GIS_RUN = f"{GIS_NETWORK}+gis"


class Step(NamedTuple):
    adds: str
    before: str
    after: str
    claimed_gain: float | None  # of mAP@0.5, where the paper's text gives it


class Ladder(NamedTuple):
    recipe: str
    rungs: tuple[str, ...]
    additions: tuple[tuple[str, float | None], ...]  # what each rung after the first adds, and its claimed gain
    claimed_gain: float  # from end to end
    more_steps: tuple[Step, ...] = ()

    @property
    def ends(self) -> tuple[str, str]:
        return self.rungs[0], self.rungs[-1]

    @property
    def runs(self) -> list[str]:
        return [*self.rungs, *(step.after for step in self.more_steps)]

    @property
    def steps(self) -> list[Step]:
        pairs = zip(self.additions, pairwise(self.rungs), strict=True)
        steps = [Step(adds, before, after, gain) for (adds, gain), (before, after) in pairs]
        return [*steps, Step("All four", *self.ends, self.claimed_gain), *self.more_steps]


LADDERS = (
    Ladder(
        recipe="ai-yolo",
        rungs=tuple(ai_yolo.VARIANTS),
        additions=(("SK", None), ("SPP", None), ("FF", None), ("CIoU", None)),
        claimed_gain=0.08,
    ),
    Ladder(  # the paper's tables 7 and 8
        recipe="yolo-msm",
        rungs=tuple(yolo_msm.VARIANTS),
        additions=(("MSR", 0.0062), ("MSR-CCSA", 0.0212), ("ER-CCSA", 0.0066), ("ER-PCSA", 0.0099)),
        claimed_gain=0.0439,
        more_steps=(Step("GIS", GIS_NETWORK, GIS_RUN, 0.006),),
    ),
)
LADDER_OF = {name: ladder for ladder in LADDERS for name in ladder.runs}
