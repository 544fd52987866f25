"""The parts of an HTML page that needs no other file. Every name in it stays text."""

import base64
from collections.abc import Iterable
from html import escape

import cv2
import numpy as np

from edge_sdk.evaluation.tables import Table, cell

THUMBNAIL = 200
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


def page(title: str, parts: Iterable[str]) -> bytes:
    head = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{escape(title)}</title><style>{_STYLE}</style><h1>{escape(title)}</h1>",
    ]
    return "\n".join([*head, *parts]).encode(errors="backslashreplace")


def table(rows: Table) -> str:
    tags = ["th", *["td"] * (len(rows) - 1)]
    lines = (
        "".join(f"<{tag}>{escape(cell(value))}</{tag}>" for value in row) for tag, row in zip(tags, rows, strict=True)
    )
    return f"<table><tr>{'</tr><tr>'.join(lines)}</tr></table>"


def image(content: bytes, kind: str, description: str) -> str:
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{base64.b64encode(content).decode()}">'


def figure(picture: np.ndarray, *caption: str) -> str:
    shown = image(cv2.imencode(".jpg", picture)[1].tobytes(), "jpeg", caption[0])
    return f"<figure>{shown}<figcaption>{'<br>'.join(map(escape, caption))}</figcaption></figure>"
