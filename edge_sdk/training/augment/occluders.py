"""What can hide a mouth and yet must not pass for a mask: hands, paper, phones, cups and beards.

Lengths are in face heights, with the brow at (0, 0) and the chin at (0, 1).
"""

import math

import cv2
import numpy as np
from numpy.random import Generator

from edge_kernels.arrays import Floats, Pixels
from edge_sdk.training.augment.chance import happens
from edge_sdk.training.augment.fabric import random_print
from edge_sdk.training.augment.face_mesh import FaceMesh, Height
from edge_sdk.training.augment.overlay import FaceFrame, Overlay
from edge_sdk.training.augment.warp import rotation

_SKIN_PATCH = np.array([[-0.1, 0.05], [0.1, 0.2]])  # between the eyes, where no mask is
_GLOVE_CHANCE = 0.08
_GLOVE_COLOURS = ((215, 150, 80), (230, 230, 230), (190, 110, 120))  # BGR: blue, white and purple

_FINGER_WIDTH = (0.11, 0.16)
_FINGER_LENGTHS = np.array([0.52, 0.6, 0.55, 0.42])
_FINGER_SPREAD = (0, 0.14)  # radians between two
_PALM_LENGTH = 0.35
_ARM_LENGTH = 0.6

_PAPER_WIDTH = (1.05, 1.9)
_PAPER_TOP = (0.36, 0.64)
_PAPER_TILT = 0.25  # standard deviation, in radians
_PRINTED_CHANCE = 0.25
_TEXT_CHANCE = 0.5
_LINE_SPACING = (0.06, 0.14)
_HELD_CHANCE = 0.5

_PHONE_SIZE = np.array([0.52, 1.05])
_CUP_WIDTH = (0.5, 0.75)
_CUP_HEIGHT = (0.55, 0.95)

_BEARD_LENGTH = (Height.JAW + 0.1, Height.NECK)
_BEARD_DENSITY = (0.65, 1)
_HAIR_WIDTH = 0.012
_HAIR_LENGTH = 0.05


def add_hand(image: Pixels, frame: FaceFrame, rng: Generator) -> None:
    """Over the mouth, and often the nose, from below or from a side."""
    centre = rng.uniform([-0.1, 0.62], [0.1, 0.85])
    _draw_hand(image, frame, centre, rng.uniform(-0.55 * math.pi, 0.55 * math.pi), rng)


def add_hand_beside(image: Pixels, frame: FaceFrame, rng: Generator) -> None:
    """At the edge of the face, as when someone adjusts a mask. It does not change the label."""
    side = rng.choice([-1, 1])
    centre = rng.uniform([0.5, 0.7], [0.7, 1.15]) * np.array([side, 1])
    _draw_hand(image, frame, centre, -side * rng.uniform(0, 0.7), rng)


def add_paper(image: Pixels, frame: FaceFrame, rng: Generator) -> None:
    """A sheet, a card or a book. Unlike a mask, it has straight edges that reach past the face."""
    width = rng.uniform(*_PAPER_WIDTH)
    height = width * rng.uniform(0.55, 1)
    top_middle = np.array([rng.normal(0, 0.1), rng.uniform(*_PAPER_TOP)])
    corners = top_middle + _trapezium(width, width * rng.uniform(0.9, 1.1), height, rng.normal(0, _PAPER_TILT))
    overlay = Overlay(frame, corners)
    sheet = overlay.polygon(corners)
    if happens(_PRINTED_CHANCE, rng):
        colour = cv2.resize(random_print(rng), overlay.size)
    else:
        colour = rng.uniform(140, 250) + rng.normal(0, 12, 3)
    overlay.paint(sheet, colour, _uneven_light(overlay, rng))
    if happens(_TEXT_CHANCE, rng):
        overlay.paint(_text(overlay, corners, height, rng), np.full(3, rng.uniform(20, 120)))
    overlay.lay_on(image, rng)
    _perhaps_hold(image, frame, corners, rng)


def add_phone(image: Pixels, frame: FaceFrame, rng: Generator) -> None:
    width, height = _PHONE_SIZE * rng.uniform(0.85, 1.25)
    corners = _trapezium(width, width, height, rng.uniform(-math.pi / 2, math.pi / 2))
    corners += (rng.normal(0, 0.1), rng.uniform(0.42, 0.62)) - np.array([corners[:, 0].mean(), corners[:, 1].min()])
    overlay = Overlay(frame, corners)
    level = rng.uniform(10, 70) if happens(0.6, rng) else rng.uniform(70, 230)
    overlay.paint(overlay.polygon(corners, 0.03), level + rng.normal(0, level / 6, 3), _uneven_light(overlay, rng))
    lens = 0.75 * corners[0] + 0.25 * corners.mean(axis=0)
    overlay.paint(overlay.line(np.array([lens, lens + rng.normal(0, 0.04, 2)]), 0.09), np.full(3, 20.0))
    overlay.lay_on(image, rng)
    _perhaps_hold(image, frame, corners, rng)


def add_cup(image: Pixels, frame: FaceFrame, rng: Generator) -> None:
    width = rng.uniform(*_CUP_WIDTH)
    rim_middle = np.array([rng.normal(0, 0.06), rng.uniform(0.5, 0.72)])
    shape = _trapezium(width, width * rng.uniform(0.65, 1), rng.uniform(*_CUP_HEIGHT), rng.normal(0, 0.3))
    corners = rim_middle + shape
    overlay = Overlay(frame, corners)
    colour = rng.uniform(60, 250) + rng.normal(0, 25, 3)
    roundness = 1 - rng.uniform(0.2, 0.5) * np.clip(2 * (overlay.xs - corners[:, 0].mean()) / width, -1, 1) ** 2
    overlay.paint(overlay.polygon(corners, 0.035), colour, roundness * _uneven_light(overlay, rng))
    overlay.paint(overlay.line(corners[:2], rng.uniform(0.03, 0.1)), colour * rng.uniform(0.4, 1.3), roundness)
    overlay.lay_on(image, rng)
    _perhaps_hold(image, frame, corners, rng)


def add_beard(image: Pixels, frame: FaceFrame, mesh: FaceMesh, rng: Generator) -> None:
    lines = mesh.between(Height.UNDER_NOSE + 0.15, rng.uniform(*_BEARD_LENGTH))
    cheeks = mesh.line(Height.UNDER_NOSE - rng.uniform(0, 1))
    top = np.concatenate([cheeks[:1], lines[0, 1:-1], cheeks[-1:]])
    outline = np.concatenate([top, lines[1:, -1], lines[-1, ::-1], lines[:0:-1, 0]])
    overlay = Overlay(frame, outline)

    hair_count = np.array(overlay.size) / overlay.resolution / (_HAIR_WIDTH, _HAIR_LENGTH)
    hairs = cv2.resize(rng.random(hair_count[::-1].astype(int) + 1, np.float32), overlay.size)
    area = overlay.blurred(overlay.polygon(outline) * (1 - overlay.polygon(mesh.lips)), 0.025)
    opacity = np.clip(2 * area - hairs * (1.2 - area), 0, 1) * area * np.float32(rng.uniform(*_BEARD_DENSITY))
    level = rng.uniform(12, 70) if happens(0.75, rng) else rng.uniform(90, 210)
    brownness = rng.uniform(0, 0.35)
    overlay.paint(opacity, level * np.array([1 - brownness, 1, 1 + brownness]), 0.55 + 0.9 * hairs)
    overlay.lay_on(image, rng)


def _trapezium(top_width: float, bottom_width: float, height: float, angle: float) -> np.ndarray:
    """Its corners, clockwise from the top left, rotated about the middle of its top edge."""
    corners = [[-top_width / 2, 0], [top_width / 2, 0], [bottom_width / 2, height], [-bottom_width / 2, height]]
    return corners @ rotation(angle).T


def _uneven_light(overlay: Overlay, rng: Generator) -> np.ndarray:
    shades = rng.uniform(rng.uniform(0.6, 0.95), 1.05, rng.integers(2, 5, 2).tolist()).astype(np.float32)
    return cv2.resize(shades, overlay.size)


def _text(overlay: Overlay, corners: np.ndarray, height: float, rng: Generator) -> Floats:
    """Broken lines across a sheet, as print looks from a distance."""
    margins = 0.85 * corners + 0.15 * corners.mean(axis=0)
    shares = np.arange(0, 1, rng.uniform(*_LINE_SPACING) / height)[:, None, None]
    rows = margins[[0, 1]] * (1 - shares) + margins[[3, 2]] * shares
    ink = np.max([overlay.line(row, 0.02) for row in rows], axis=0)
    return ink * rng.random(ink.shape, np.float32)


def _perhaps_hold(image: Pixels, frame: FaceFrame, corners: np.ndarray, rng: Generator) -> None:
    if happens(_HELD_CHANCE, rng):
        lower_corner = corners[corners[:, 1].argsort()[rng.integers(2, 4)]]
        grip = 0.75 * lower_corner + 0.25 * corners.mean(axis=0)
        _draw_hand(image, frame, grip, -np.sign(grip[0]) * rng.uniform(0.3, 1.5), rng)


def _draw_hand(image: Pixels, frame: FaceFrame, centre: np.ndarray, angle: float, rng: Generator) -> None:
    """`centre` is the middle of the fingers, which point up when `angle` is 0."""
    width = rng.uniform(*_FINGER_WIDTH)
    thumb_side = rng.choice([-1, 1])
    lengths = _FINGER_LENGTHS[::thumb_side] * rng.uniform(0.75, 1.15)
    spread = rng.uniform(*_FINGER_SPREAD)
    knuckles = lengths.mean() / 2

    # Each part is a line with round ends: its points, and its width.
    wrist = knuckles + _PALM_LENGTH
    thumb = [[-thumb_side * 1.5 * width, wrist], [-thumb_side * rng.uniform(2.7, 4) * width, knuckles - 0.05]]
    parts = [(np.array([[0, wrist], [rng.normal(0, 0.15), wrist + _ARM_LENGTH]]), 3 * width)]
    parts.append((np.array(thumb), 1.2 * width))
    for place, length in zip(np.arange(4) - 1.5, lengths, strict=True):
        base = np.array([place * width * 0.95, knuckles + 0.1])
        tip = base + rotation(place * spread + rng.normal(0, 0.04)) @ (0, -length - 0.05)
        parts.append((np.array([base, (base + tip) / 2 + rng.normal(0, 0.012, 2), tip]), width))
    parts.append((np.array([[0, knuckles + 1.8 * width], [0, wrist]]), 4.1 * width))
    parts = [(centre + points @ rotation(angle).T, part_width) for points, part_width in parts]

    reach = np.concatenate([points + side * part_width / 2 for points, part_width in parts for side in (-1, 1)])
    overlay = Overlay(frame, reach)
    hand = np.zeros_like(overlay.opacity)
    creases = np.zeros_like(hand)
    for points, part_width in parts:
        shape = overlay.line(points, part_width)
        hand = np.maximum(hand, shape)
        if part_width == width:
            creases += shape * (1 - overlay.line(points, 0.72 * width))
    edges = 1 - overlay.blurred(hand, 0.04)
    shade = (1 - rng.uniform(0.15, 0.6) * overlay.blurred(creases, 0.014)) * (1 - rng.uniform(0.2, 0.7) * edges)
    overlay.paint(hand, _hand_colour(image, frame, rng), shade * _uneven_light(overlay, rng))
    overlay.lay_on(image, rng)


def _hand_colour(image: Pixels, frame: FaceFrame, rng: Generator) -> np.ndarray:
    if happens(_GLOVE_CHANCE, rng):
        return rng.choice(_GLOVE_COLOURS) * rng.uniform(0.7, 1.05)
    patch = Overlay(frame, _SKIN_PATCH).view_of(image).reshape(-1, 3)
    by_redness = patch[(patch[:, 2].astype(int) - patch[:, 0]).argsort()]
    skin = by_redness[len(patch) // 2 :].mean(axis=0)  # eyes and hair are less red
    return skin * rng.uniform(1, 1.35) + rng.normal(0, 4, 3)
