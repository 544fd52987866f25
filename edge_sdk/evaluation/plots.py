"""Charts, as PNG. They use no pyplot, so they need no display and change no global state."""

import io
from collections.abc import Mapping, Sequence

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from edge_sdk.evaluation.scoring import Evaluation


def history_plot(history: Sequence[Mapping[str, float]], losses: Sequence[str]) -> bytes:
    figure = Figure((9, 3.5), layout="constrained")
    for axes, title, names in zip(
        figure.subplots(1, 2), ("training loss", "validation mAP@0.5"), (losses, ["map50"]), strict=True
    ):
        lines = {name: np.array([(row["epoch"], row[name]) for row in history if name in row]).T for name in names}
        _lines(axes, lines, "epoch", title, marker=".")
        axes.set_ylim(bottom=0)
    return _png(figure)


def curves_plot(evaluation: Evaluation) -> bytes:
    """Precision against recall, and F1 against the threshold, at IoU 0.5."""
    figure, thresholds, f1 = Figure((10, 4), layout="constrained"), np.linspace(0, 1, 101), {}
    for name in evaluation.precision:
        matches = evaluation.matches[name]
        passed = np.searchsorted(-matches.scores, -thresholds)
        f1[name] = np.array(
            [thresholds, 2 * np.append(0, matches.hits.cumsum())[passed] / (passed + matches.truths.sum())]
        )
    left, right = figure.subplots(1, 2, subplot_kw={"xlim": (0, 1), "ylim": (0, 1.02)})
    _lines(
        left,
        {name: np.array([thresholds, table[0]]) for name, table in evaluation.precision.items()},
        "recall",
        "precision",
    )
    _lines(right, f1, "score threshold (dashed: deployed)", "F1")
    right.axvline(evaluation.conf, color="grey", linestyle="--")
    return _png(figure)


def _lines(axes: Axes, lines: Mapping[str, np.ndarray], across: str, up: str, marker: str = "") -> None:
    drawn = [axes.plot(*points, marker=marker)[0] for points in lines.values()]
    for label in axes.legend(drawn, list(lines)).get_texts():
        label.set_parse_math(False)  # a class's name is only text
    axes.set(xlabel=across, ylabel=up)
    axes.grid(alpha=0.3)


def _png(figure: Figure) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=100)
    return content.getvalue()
