"""An evaluation as one HTML page that needs no other file."""

from collections.abc import Sequence
from html import escape
from typing import Any

import cv2
import numpy as np

from edge_sdk.data.sample import Sample
from edge_sdk.evaluation.mistakes import Outcome, confusion, worst
from edge_sdk.evaluation.page import THUMBNAIL, figure, image, page, table
from edge_sdk.evaluation.plots import curves_plot
from edge_sdk.evaluation.scoring import Evaluation
from edge_sdk.evaluation.tables import Table, footnote, tables
from edge_sdk.images import read_image

_MISTAKES_EACH = 10


def render_report(title: str, figures: dict[str, Any], evaluation: Evaluation, samples: Sequence[Sample]) -> bytes:
    names = [*evaluation.matches, "no face"]
    matrix: Table = [["true, down; found, across", *names]]
    matrix += ([name, *row] for name, row in zip(names, confusion(evaluation).tolist(), strict=True))
    parts = [
        f"<p>{escape(footnote(figures))}</p>",
        f"<section>{''.join(map(table, tables(figures)))}</section>",
        f"<h2>Curves</h2>{image(curves_plot(evaluation), 'png', 'Precision-recall and F1 curves')}",
        f"<h2>Confusion matrix</h2>{table(matrix)}",
        "<h2>Worst mistakes</h2><p>The mistake is in red, and the labelled faces are in white.</p>",
    ]
    for kind, cases in worst(evaluation, _MISTAKES_EACH).items():
        shown = "".join(
            _mistake(case, names, samples[case.image], evaluation.truths[case.image].xyxy) for case in cases
        )
        parts.append(f"<h3>{kind}</h3><section>{shown or 'None.'}</section>")
    return page(title, parts)


def _mistake(case: Outcome, names: list[str], sample: Sample, truths: np.ndarray) -> str:
    scale = THUMBNAIL / max(2.5 * max(case.box[2:] - case.box[:2]), 64)
    shift = THUMBNAIL / 2 - scale * (case.box[:2] + case.box[2:]) / 2
    picture = cv2.warpAffine(read_image(sample.path), np.column_stack([scale * np.eye(2), shift]), (THUMBNAIL,) * 2)
    for boxes, colour, line in ((truths, (255, 255, 255), 1), (case.box[None], (0, 0, 255), 2)):
        for corners in (boxes.reshape(-1, 2, 2) * scale + shift).round().astype(int).tolist():
            cv2.rectangle(picture, corners[0], corners[1], colour, line)
    verdict = (
        f"{names[case.truth]}, missed"
        if case.found < 0
        else f"{names[case.truth]}, called {names[case.found]} {case.score:.2f}"
    )
    return figure(picture, verdict, sample.path.name)
