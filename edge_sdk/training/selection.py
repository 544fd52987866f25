"""Chooses which of a run's weights become its best checkpoint. The parent stands until it is beaten."""

import logging
import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path

import numpy as np

from edge_sdk.data.sample import Sample
from edge_sdk.evaluation.comparison import compare
from edge_sdk.evaluation.door import DEFAULT_RULES, door_rates, visitors_of
from edge_sdk.evaluation.figures import HIGHER_IS_BETTER, MAP50, MASKED_PASS, Difference
from edge_sdk.evaluation.matches import resamples
from edge_sdk.evaluation.scoring import Evaluation, evaluate
from edge_sdk.training.state import TrainState

log = logging.getLogger(__name__)

Record = Mapping[str, float]  # of one epoch, in the history

MOST_DOOR_LOSS = 0.02  # of any door rate. A small set can prove no loss, so more is a reason even if it may be noise.
_NEARLY_AS_MANY = 0.95  # of the masked passes


class Selection:
    """With `keep_last`, the latest weights are saved whatever they score."""

    def __init__(self, state: TrainState, samples: Sequence[Sample], path: Path, keep_last: bool) -> None:
        self._state = state
        self._samples = samples
        self._path = path
        self._keep_last = keep_last
        self._parent_result: Evaluation | None = None
        if state.parent:
            self._parent_result = evaluate(state.parent, samples, str(state.device))
            log.info("starting model  %s", as_text(_figures(self._parent_result)))
            if state.position.kept_parent:
                state.parent.save(path)

    def validate(self, trained_on: int) -> None:
        """Scores the latest weights, adds that to their epoch's record, and saves them if they are to be kept."""
        position = self._state.position
        checkpoint = self._state.checkpoint(trained_on)
        result = evaluate(checkpoint, self._samples, str(self._state.device))
        *earlier, record = position.history
        record |= _figures(result)

        resampled_map50, _ = result.weighted_ap50(resamples(result.images))
        is_wanted = holds_its_own(record, earlier, position.best, float(np.nanstd(resampled_map50)))
        differences = compare(result, self._parent_result) if self._parent_result else {}
        if differences:
            is_wanted = is_wanted and is_improvement(differences)
        if is_wanted or self._keep_last:
            checkpoint.save(self._path)
            record["kept"] = 1
            position.best = max(position.best, result.map50)
            position.kept_parent = False
        if "kept" in record or position.kept_parent:
            position.against_parent = {name: asdict(difference) for name, difference in differences.items()}


def as_text(record: Record) -> str:
    return "  ".join(f"{name} {value:.4g}" for name, value in record.items())


def holds_its_own(record: Record, earlier: Sequence[Record], best_map50: float, map50_error: float) -> bool:
    """A small set's best figure is mostly luck, so later weights win unless they are a standard error behind.

    Weights that pass nobody have no false passes. So those are compared only with weights that are otherwise as good.
    """
    if record[MAP50] + map50_error < best_map50:
        return False
    for rival in earlier:
        if "kept" not in rival or "false_passes" not in rival:
            continue
        is_as_accurate = rival[MAP50] + map50_error >= record[MAP50]
        passes_as_many = rival["masked_passes"] >= _NEARLY_AS_MANY * record["masked_passes"]
        extra_false_passes = record["false_passes"] - rival["false_passes"]
        count_error = math.sqrt(record["false_passes"] + rival["false_passes"])
        if is_as_accurate and passes_as_many and extra_false_passes > count_error:
            return False
    return True


def is_improvement(differences: Mapping[str, Difference]) -> bool:
    gains = differences[MAP50].difference > 0 or any(difference.better for difference in differences.values())
    return gains and not setbacks(differences)


def setbacks(differences: Mapping[str, Difference]) -> list[str]:
    """The names of the figures that are worse beyond noise, and of the door rates that are too much worse."""
    names = []
    for name, difference in differences.items():
        door_loss = -difference.difference if name in HIGHER_IS_BETTER else difference.difference
        if difference.worse or (name != MAP50 and door_loss > MOST_DOOR_LOSS):
            names.append(name)
    return names


def _figures(result: Evaluation) -> dict[str, float]:
    """For the history. A model with no class that passes has only its mAP."""
    if DEFAULT_RULES.pass_label not in result.matches:
        return {MAP50: result.map50}
    passes = {name: share.count for name, share in door_rates(visitors_of(result)).shares.items()}
    masked_passes = passes.pop(MASKED_PASS, 0)
    return {MAP50: result.map50, "masked_passes": masked_passes, "false_passes": sum(passes.values())}
