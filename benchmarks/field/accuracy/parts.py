"""Each part of the accuracy check measures its figures, and lays them out as tables."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from benchmarks.field.accuracy.calibration import SCORE_BANDS, right_by_size_and_score
from benchmarks.field.accuracy.cameras import POOR_CAMERAS
from benchmarks.field.accuracy.close_ups import close_ups
from benchmarks.field.accuracy.coverings import covered_faces_passing
from benchmarks.field.accuracy.crowds import map50_by_protocol
from benchmarks.field.accuracy.portraits import DoorShares, door_shares, named_bare_by_group
from edge_kernels.geometry import Size
from edge_sdk import Detector, EdgeSdkError
from edge_sdk.data.class_names import MASK, NO_MASK
from edge_sdk.data.dataset import Dataset
from edge_sdk.data.sample import Sample
from edge_sdk.evaluation.breakdown import summary
from edge_sdk.evaluation.door import DEFAULT_RULES
from edge_sdk.evaluation.mistakes import confusion
from edge_sdk.evaluation.scoring import Evaluation, evaluate, pool
from edge_sdk.evaluation.shares import Share
from edge_sdk.evaluation.tables import Table
from edge_sdk.runtime.backend import Model

LABELLED_SETS = ("wmd2", "site", "wmd1-sample")
CROWD_SIZES = (Size(960, 576), Size(768, 768), Size(576, 960))
QUICK_STEP = 3  # a quick run shows the poor cameras one portrait in this many


@dataclass(frozen=True)
class Trial:
    """A model, on the CPU, and the folder that holds the data sets."""

    model: Model
    data: Path
    threads: int | None = None
    quick: bool = False
    crowd_sizes: Sequence[Size] = CROWD_SIZES

    def detector(self) -> Detector:
        return Detector(self.model, device="cpu", threads=self.threads)

    def folder(self, name: str, split: str = "val") -> Path:
        folder = self.data / name / split
        if not folder.is_dir():
            raise EdgeSdkError(f"{folder} is not a folder")
        return folder

    def samples(self, name: str) -> Sequence[Sample]:
        return Dataset.load(self.data / name).for_evaluation()

    @cached_property
    def evaluations(self) -> dict[str, Evaluation]:
        """Of each labelled set, and of all of them pooled."""
        results = {name: evaluate(self.model, self.samples(name), threads=self.threads) for name in LABELLED_SETS}
        return results | {"pooled": pool(list(results.values()))}


@dataclass(frozen=True)
class Findings:
    figures: dict[str, Any]  # as JSON
    tables: list[Table]


def portraits(trial: Trial) -> Findings:
    with trial.detector() as detector:
        return _door_findings({"as_taken": door_shares(detector, trial.folder("portraits"))})


def cameras(trial: Trial) -> Findings:
    folder = trial.folder("portraits")
    step = QUICK_STEP if trial.quick else 1
    with trial.detector() as detector:
        return _door_findings({camera.__name__: door_shares(detector, folder, camera, step) for camera in POOR_CAMERAS})


def groups(trial: Trial) -> Findings:
    with trial.detector() as detector:
        shares = named_bare_by_group(detector, trial.folder("fairface"))
    return Findings(_as_json(shares), [[["fairface", "bare named no_mask"], *map(list, shares.items())]])


def near_faces(trial: Trial) -> Findings:
    with trial.detector() as detector:
        lights = close_ups(detector, trial.samples("site"))
    rows = [[light, result.right_label] for light, result in lights.items()]
    return Findings(_as_json(lights), [[["close-ups", "right label"], *rows]])


def mean_ap(trial: Trial) -> Findings:
    spec = trial.model.spec
    results = trial.evaluations
    summaries = {name: summary(result) for name, result in results.items()}
    ap_table: Table = [["set", "mAP@0.5", "95% interval", *spec.classes]]
    for name, each in summaries.items():
        aps = {label: scores.ap50 for label, scores in each.classes.items()}
        ap_table.append([name, each.map50, each.map50_interval, *map(aps.get, spec.classes)])

    # This set has hands and scarves over bare faces.
    counts = confusion(results["wmd1-sample"])
    masked = spec.classes.index(MASK)
    bare = spec.classes.index(NO_MASK)
    shares = {
        "bare_called_mask": Share.of(counts[bare, masked], counts[bare].sum()),
        "masked_found": Share.of(counts[masked, masked], counts[masked].sum()),
    }
    share_table: Table = [["wmd1-sample", f"at a score of {spec.conf}"], *map(list, shares.items())]
    return Findings(_as_json(summaries | shares), [ap_table, share_table])


def calibration(trial: Trial) -> Findings:
    shares = right_by_size_and_score(trial.evaluations["pooled"])
    rows = [[size, *map(bands.get, SCORE_BANDS)] for size, bands in shares.items()]
    figures = {size: _as_json(bands) for size, bands in shares.items()}
    return Findings(figures, [[["right, by face size and score", *SCORE_BANDS], *rows]])


def coverings(trial: Trial) -> Findings:
    with trial.detector() as detector:
        share = covered_faces_passing(detector, trial.folder("hitl", "train") / "annotations.json")
    return Findings(asdict(share), [[["hitl", "pass"], ["scarves, bandanas and veils", share]]])


def crowds(trial: Trial) -> Findings:
    figures = map50_by_protocol(trial.model, trial.samples("wmd2"), trial.crowd_sizes, trial.threads)
    sizes = " ".join(map(str, trial.crowd_sizes))
    return Findings({"sizes": sizes, **figures}, [[[f"wmd2 at {sizes}", "mAP@0.5"], *map(list, figures.items())]])


PARTS: dict[str, Callable[[Trial], Findings]] = {
    "portraits": portraits,
    "groups": groups,
    "cameras": cameras,
    "close-ups": near_faces,
    "map": mean_ap,
    "calibration": calibration,
    "coverings": coverings,
    "crowds": crowds,
}


def _door_findings(by_camera: dict[str, DoorShares]) -> Findings:
    title = f"portraits at {DEFAULT_RULES.pass_score}"
    heading = [title, "masked pass", "bare pass", "wrongly worn pass", "bare named no_mask"]
    rows = [[name, *vars(shares).values()] for name, shares in by_camera.items()]
    return Findings(_as_json(by_camera), [[heading, *rows]])


def _as_json(results: dict[str, Any]) -> dict[str, Any]:
    return {name: asdict(result) for name, result in results.items()}
