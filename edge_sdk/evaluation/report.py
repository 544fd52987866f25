"""An evaluation as one HTML page that needs no other file."""

import base64
from collections.abc import Sequence
from html import escape
from typing import Any

import cv2
import numpy as np

from edge_sdk.data.sample import Sample
from edge_sdk.evaluation.mistakes import Outcome, confusion, worst
from edge_sdk.evaluation.plots import curves_plot
from edge_sdk.evaluation.scoring import Evaluation
from edge_sdk.evaluation.tables import Table, cell, footnote, tables
from edge_sdk.images import read_image

_MISTAKES_EACH, _THUMBNAIL = 10, 200
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_STYLE = """
body { font: 15px/1.4 system-ui, sans-serif; max-width: 1080px; margin: 2em auto; padding: 0 1em; color: #222 }
section { display: flex; flex-wrap: wrap; gap: 12px 40px; align-items: start }
section:has(figure) { gap: 16px }
table { border-collapse: collapse; font-variant-numeric: tabular-nums }
th, td { padding: 3px 10px; text-align: right; border-bottom: 1px solid #ddd }
th:first-child, td:first-child { text-align: left }
img { max-width: 100% }
figure { margin: 0; width: 200px; font-size: 13px; overflow-wrap: anywhere }
"""


def render_report(title: str, figures: dict[str, Any], evaluation: Evaluation, samples: Sequence[Sample]) -> bytes:
    names = [*evaluation.matches, "no face"]
    matrix: Table = [["true, down; found, across", *names]]
    matrix += ([name, *row] for name, row in zip(names, confusion(evaluation).tolist(), strict=True))
    parts = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style>",
        f"<h1>{escape(title)}</h1><p>{escape(footnote(figures))}</p>",
        f"<section>{''.join(map(_table, tables(figures)))}</section>",
        f"<h2>Curves</h2>{_image(curves_plot(evaluation), 'png', 'Precision-recall and F1 curves')}",
        f"<h2>Confusion matrix</h2>{_table(matrix)}",
        "<h2>Worst mistakes</h2><p>The mistake is in red, and the labelled faces are in white.</p>",
    ]
    for kind, cases in worst(evaluation, _MISTAKES_EACH).items():
        shown = "".join(
            _mistake(case, names, samples[case.image], evaluation.truths[case.image].xyxy) for case in cases
        )
        parts.append(f"<h3>{kind}</h3><section>{shown or 'None.'}</section>")
    return "\n".join(parts).encode(errors="backslashreplace")


def _table(rows: Table) -> str:
    tags = ["th", *["td"] * (len(rows) - 1)]
    lines = (
        "".join(f"<{tag}>{escape(cell(value))}</{tag}>" for value in row) for tag, row in zip(tags, rows, strict=True)
    )
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def _image(content: bytes, kind: str, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'


def _mistake(case: Outcome, names: list[str], sample: Sample, truths: np.ndarray) -> str:
    scale = _THUMBNAIL / max(2.5 * max(case.box[2:] - case.box[:2]), 64)
    shift = _THUMBNAIL / 2 - scale * (case.box[:2] + case.box[2:]) / 2
    picture = cv2.warpAffine(read_image(sample.path), np.column_stack([scale * np.eye(2), shift]), (_THUMBNAIL,) * 2)
    for boxes, colour, line in ((truths, (255, 255, 255), 1), (case.box[None], (0, 0, 255), 2)):
        for corners in (boxes.reshape(-1, 2, 2) * scale + shift).round().astype(int).tolist():
            cv2.rectangle(picture, corners[0], corners[1], colour, line)
    verdict = (
        f"{names[case.truth]}, missed"
        if case.found < 0
        else f"{names[case.truth]}, called {names[case.found]} {case.score:.2f}"
    )
    image = _image(cv2.imencode(".jpg", picture)[1].tobytes(), "jpeg", verdict)
    return f"<figure>{image}<figcaption>{escape(verdict)}<br>{escape(sample.path.name)}</figcaption></figure>"
