"""The suite's results as tables, and as a plot of accuracy against latency."""

from collections.abc import Iterator
from operator import itemgetter
from typing import Any

from matplotlib.axes import Axes
from matplotlib.figure import Figure

from benchmarks.field.accuracy.parts import LABELLED_SETS
from edge_sdk.evaluation.plots import to_png
from edge_sdk.evaluation.tables import Table

PUBLISHED = {"yolo11n": 0.82}  # mAP@0.5 on another split of wmd2
_LOWEST_MAP = 0.5  # on the plot


def tables(results: dict[str, Any]) -> Iterator[Table]:
    if peers := results.get("peers"):
        rows = ([name, *_timing(row)] for name, row in peers.items())
        yield [["720p frame to boxes", "p50 ms", "p99 ms", "times ours", "quartiles"], *rows]
    if interfaces := results.get("interfaces"):
        yield [["interface", "", ""], *([name, f"{row['value']:.2f}", row["unit"]] for name, row in interfaces.items())]
    if accuracy := results.get("accuracy"):
        sets = [*LABELLED_SETS, "pooled"]
        rows = ([name, *(figures[key]["map50"] for key in sets)] for name, figures in accuracy.items())
        yield [["mAP@0.5", *sets], *rows]


def _timing(row: dict[str, Any]) -> list[object]:
    if "error" in row:
        return [None, None, None, row["error"]]
    return [*(f"{row[key]:.2f}" for key in ("p50_ms", "p99_ms", "ratio")), row["ratio_quartiles"]]


def plot(results: dict[str, Any]) -> bytes:
    """The peers are timed untrained, so only a published figure can place one on the accuracy axis."""
    figure = Figure((8, 4.5), layout="constrained")
    axes = figure.subplots()
    measured = {name: figures["wmd2"] for name, figures in results.get("accuracy", {}).items()}
    latencies = {name: row["p50_ms"] for name, row in results["peers"].items() if "error" not in row}
    plotted = set()
    for name, latency in sorted(latencies.items(), key=itemgetter(1)):
        model, *_ = name.split()
        if model in plotted and name not in measured:  # only a peer's fastest format
            continue
        plotted.add(model)
        if name in measured:
            _point(axes, name, latency, measured[name]["map50"], fill="full")
            axes.vlines(latency, *measured[name]["map50_interval"])
        elif model in PUBLISHED:
            _point(axes, name, latency, PUBLISHED[model], fill="none")
        else:
            axes.axvline(latency, color="grey", linewidth=0.6, linestyle=":")
            axes.text(latency, _LOWEST_MAP + 0.01, name, rotation=90, fontsize=7, color="grey", ha="right")
    axes.set(xlim=(0, None), ylim=(_LOWEST_MAP, 1), xlabel="720p frame to boxes, median ms", ylabel="mAP@0.5 on wmd2")
    axes.set_title("Filled: measured, with its 95% interval. Hollow: published, on another split", fontsize=10)
    return to_png(figure, dpi=130)


def _point(axes: Axes, name: str, latency: float, map50: float, fill: str) -> None:
    axes.plot(latency, map50, "o", color="C0", fillstyle=fill)
    axes.annotate(name, (latency, map50), (3, 5), textcoords="offset points", rotation=90, fontsize=8)
