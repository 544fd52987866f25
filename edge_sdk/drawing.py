"""Draws labelled boxes on a picture."""

from collections.abc import Sequence

import cv2

from edge_kernels.arrays import Floats, Pixels

Colour = tuple[int, int, int]  # BGR

_COLOURS = {"mask": (115, 158, 0), "no_mask": (0, 60, 213), "incorrect_mask": (0, 159, 230)}
_OTHER_COLOUR = (178, 114, 0)
_TEXT_COLOUR = (255, 255, 255)
_FONT = cv2.FONT_HERSHEY_SIMPLEX
_FONT_SCALE = 0.4  # for each pixel of a line's thickness
_PIXELS_PER_THICKNESS = 640


def colour_of(label: str) -> Colour:
    return _COLOURS.get(label, _OTHER_COLOUR)


def css_colour(colour: Colour) -> str:
    blue, green, red = colour
    return f"#{red:02x}{green:02x}{blue:02x}"


def draw_boxes(frame: Pixels, xyxy: Floats, scores: Floats, labels: Sequence[str]) -> Pixels:
    """A copy of a BGR frame with each box, its label and its score. The first box is drawn on top."""
    canvas = frame.copy()
    frame_height, frame_width = frame.shape[:2]
    thickness = max(1, round(max(frame_width, frame_height) / _PIXELS_PER_THICKNESS))
    font_scale = _FONT_SCALE * thickness
    rows = zip(xyxy.round().astype(int).tolist(), scores.tolist(), labels, strict=True)
    for (x1, y1, x2, y2), score, label in reversed(list(rows)):
        colour = colour_of(label)
        text = f"{label} {score:.2f}"
        (width, height), descent = cv2.getTextSize(text, _FONT, font_scale, thickness)
        left = max(0, min(x1, frame_width - width))
        top = max(0, y1 - height - descent)
        cv2.rectangle(canvas, (x1, y1), (x2, y2), colour, thickness)
        cv2.rectangle(canvas, (left, top), (left + width, top + height + descent), colour, cv2.FILLED)
        cv2.putText(canvas, text, (left, top + height), _FONT, font_scale, _TEXT_COLOUR, thickness, cv2.LINE_AA)
    return canvas
