"""Charts. They use no pyplot, so they need no display and change no global state."""

import io
from collections.abc import Mapping, Sequence
from itertools import cycle

from matplotlib.axes import Axes
from matplotlib.figure import Figure
from numpy.typing import ArrayLike

from edge_sdk.drawing import css_colour
from edge_sdk.evaluation import page

History = Sequence[Mapping[str, float]]  # one record for each epoch
Line = tuple[ArrayLike, ArrayLike]  # x and y

# Okabe and Ito's colours, in BGR. The first three are those of the three mask classes' boxes.
_COLOURS = [(115, 158, 0), (0, 94, 213), (0, 159, 230), (178, 114, 0), (167, 121, 204), (233, 180, 86), (0, 0, 0)]
_LINE_STYLES = ["solid", "dashed", "dotted"]  # for a printer without colour; Matplotlib and CSS both have these names
_CHART_INCHES = (4.2, 2.9)  # its text is still legible at a phone's width
_GRID_ALPHA = 0.3


def line_chart(
    title: str,
    lines: Mapping[str, Line],
    x_label: str,
    y_label: str,
    marker: str = "",
    *,
    x_range: tuple[float, float] | None = None,
    y_range: tuple[float, float | None] = (0, None),
    marked_x: float | None = None,
) -> str:
    """A chart for a page. Its title and key are HTML, so that names in any script need no font on this machine."""
    colours = dict(zip(lines, cycle(_COLOURS)))
    line_styles = dict(zip(lines, cycle(_LINE_STYLES)))
    figure = Figure(_CHART_INCHES, layout="constrained")
    axes = figure.subplots()
    for name, (x, y) in lines.items():
        axes.plot(x, y, marker=marker, color=css_colour(colours[name]), linestyle=line_styles[name], linewidth=2)
    if marked_x is not None:
        axes.axvline(marked_x, color="grey", linewidth=1)
    axes.set(xlabel=x_label, ylabel=y_label, xlim=x_range, ylim=y_range)
    axes.grid(alpha=_GRID_ALPHA)

    svg = io.BytesIO()
    figure.savefig(svg, format="svg")
    return page.chart(title, page.image(svg.getvalue(), "svg+xml", title), page.key(colours, line_styles))


def history_plot(history: History, losses: Sequence[str]) -> bytes:
    figure = Figure((9, 3.5), layout="constrained")
    left, right = figure.subplots(1, 2)
    _draw_history(left, history, losses, "training loss")
    _draw_history(right, history, ["map50"], "validation mAP@0.5")
    return to_png(figure)


def to_png(figure: Figure, dpi: int = 100) -> bytes:
    content = io.BytesIO()
    figure.savefig(content, format="png", dpi=dpi)
    return content.getvalue()


def _draw_history(axes: Axes, history: History, names: Sequence[str], y_label: str) -> None:
    for name in names:
        records = [record for record in history if name in record]
        epochs = [record["epoch"] for record in records]
        axes.plot(epochs, [record[name] for record in records], marker=".", label=name)
    axes.set(xlabel="epoch", ylabel=y_label, ylim=(0, None))
    axes.legend()
    axes.grid(alpha=_GRID_ALPHA)
