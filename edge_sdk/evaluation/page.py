"""The parts of an HTML page that needs no other file, for a screen, a phone and paper.

Every name stays text, which the browser draws, so it can be in any script. A parameter called `parts` or `figures`
takes the HTML that these functions return.
"""

import base64
from collections.abc import Iterable, Mapping
from html import escape
from importlib.resources import files

import cv2
import numpy as np

from edge_sdk.drawing import Colour, css_colour
from edge_sdk.evaluation.tables import Table, cell

THUMBNAIL = 200  # pixels
_POLICY = "default-src 'none'; img-src data:; style-src 'unsafe-inline'"
_BAR_COLOUR = (178, 114, 0)
_JPEG_QUALITY = 88


def page(title: str, parts: Iterable[str]) -> bytes:
    style = files("edge_sdk.evaluation").joinpath("page.css").read_text()
    head = [
        '<!doctype html><html lang="en"><meta charset="utf-8">',
        '<meta name="viewport" content="width=device-width, initial-scale=1">',
        f'<meta http-equiv="Content-Security-Policy" content="{_POLICY}">',
        f"<title>{escape(title)}</title><style>{style}</style><h1>{escape(title)}</h1>",
    ]
    return "\n".join([*head, *parts]).encode(errors="backslashreplace")


def section(title: str, *parts: str, level: int = 2) -> str:
    return f"<section><h{level}>{escape(title)}</h{level}>{''.join(parts)}</section>"


def row(*parts: str) -> str:
    """Side by side, as far as they fit."""
    return f'<div class="row">{"".join(parts)}</div>'


def column(*parts: str) -> str:
    """One under another, as one part of a row."""
    return f'<div class="column">{"".join(parts)}</div>'


def paragraph(text: str) -> str:
    return f"<p>{escape(text)}</p>"


def alert(text: str) -> str:
    return f'<p class="alert">{escape(text)}</p>'


def bullets(lines: Iterable[str]) -> str:
    items = "".join(f"<li>{escape(line)}</li>" for line in lines)
    return f"<ul>{items}</ul>" if items else ""


def warnings(lines: Iterable[str]) -> str:
    """Nothing, if there are none."""
    items = bullets(lines)
    return f'<div class="warnings"><strong>Warnings</strong>{items}</div>' if items else ""


def table(rows: Table) -> str:
    heading, *body = rows
    lines = "".join(_table_row(values, "td") for values in body)
    return f'<div class="scroll"><table><thead>{_table_row(heading, "th")}</thead>{lines}</table></div>'


def image(content: bytes, kind: str, description: str) -> str:
    encoded = base64.b64encode(content).decode()
    return f'<img alt="{escape(description)}" src="data:image/{kind};base64,{encoded}">'


def figure(picture: np.ndarray, title: str, *more_lines: str) -> str:
    """A BGR picture with its caption, for a gallery."""
    _, jpeg = cv2.imencode(".jpg", picture, [cv2.IMWRITE_JPEG_QUALITY, _JPEG_QUALITY])
    details = "".join(f"<br><small>{escape(line)}</small>" for line in more_lines)
    return f"<figure>{image(jpeg.tobytes(), 'jpeg', title)}<figcaption>{escape(title)}{details}</figcaption></figure>"


def gallery(figures: Iterable[str]) -> str:
    return f'<div class="gallery">{"".join(figures)}</div>'


def key(colours: Mapping[str, Colour], line_styles: Mapping[str, str] | None = None) -> str:
    """What each colour means. A line style is one of CSS's border styles."""
    items = []
    for name, colour in colours.items():
        line_style = (line_styles or {}).get(name, "solid")
        swatch = f'<i style="border-top-style: {line_style}; color: {css_colour(colour)}"></i>'
        items.append(f"<li>{swatch}{escape(name)}</li>")
    return f'<ul class="key">{"".join(items)}</ul>'


def chart(title: str, *parts: str) -> str:
    return f'<figure class="chart"><figcaption>{escape(title)}</figcaption>{"".join(parts)}</figure>'


def bars(title: str, values: Mapping[str, float], colours: Mapping[str, Colour] | None = None) -> str:
    longest = max(values.values(), default=0) or 1
    rows = []
    for name, value in values.items():
        colour = css_colour((colours or {}).get(name, _BAR_COLOUR))
        bar = f'<i style="width: {value / longest:.1%}; background: {colour}"></i>'
        rows.append(f"<span>{escape(name)}</span>{bar}<span>{escape(cell(value))}</span>")
    return chart(title, f'<div class="bars">{"".join(rows)}</div>')


def _table_row(values: Iterable[object], tag: str) -> str:
    cells = "".join(f"<{tag}>{escape(cell(value))}</{tag}>" for value in values)
    return f"<tr>{cells}</tr>"
