"""Random changes of light and colour."""

import cv2
import numpy as np
from numpy.random import Generator

from edge_kernels.arrays import Pixels
from edge_sdk.training.augment.camera import add_grain
from edge_sdk.training.augment.chance import happens
from edge_sdk.training.boxes import Boxes

_DARKER_SKIN_CHANCE = 0.12
_DARK_SKIN = np.array([0.38, 0.43, 0.52])  # the share of blue, green and red that it reflects, beside light skin
_REDNESS_GAIN = 8  # a pixel is all skin where its red exceeds its blue by 255 / 8

_SHADOW_CHANCE = 0.22
_SHADOW_GAINS = (0.5, 1.4)
_SHADOW_CELLS = (2, 9)  # across the picture

_BACKLIGHT_CHANCE = 0.11
_PERSON_GAIN = (0.14, 0.55)
_WINDOW_GAIN = (1.2, 2.6)
_WINDOW_GLOW = (0, 130)  # grey levels
_GLARE = (0, 0.12)  # the share of the window's light that the lens spreads over the person
_SILHOUETTE_REDUCTION = 4  # its edge is soft, so it is drawn small
# Ovals, as (centre's drop, half width, half height), in sizes of the face's box.
_HEAD_AND_BODY = ((-0.12, 0.68, 0.85), (2.2, 1.6, 1.75))

_INFRARED_CHANCE = 0.17
_INFRARED_WEIGHTS = np.array([0.1, 0.2, 0.7])  # of blue, green and red: skin is bright, whatever its tone
_INFRARED_GAMMA = (0.4, 1.0)
_INFRARED_FALLOFF = (0, 0.7)  # of its lamp, in the corners
_INFRARED_NOISE = (0, 0.13)  # its range, as a share of the range of the pixels
_INFRARED_GRAIN = (1, 2.5)  # pixels

_GREY_CHANCE = 0.05
_SATURATION = (0.55, 1.4)
_COLOUR_CAST = 0.025  # standard deviation of the colour matrix
_STRONG_CAST_CHANCE = 0.15
_STRONG_CAST = 0.07
_DIM_CHANCE = 0.14
_DIM_GAIN = (0.18, 0.6)
_USUAL_GAIN = (0.7, 1.3)
_LOG_GAMMA = 0.4
_BLACK_LEVEL = (-18, 25)  # grey levels, before the gain; below zero, shadows are crushed


def relight(image: Pixels, boxes: Boxes, rng: Generator) -> Pixels:
    """Change skin tone, shadows, the kind of light, white balance and exposure."""
    if happens(_DARKER_SKIN_CHANCE, rng):
        image = _darken_skin(image, rng)
    if happens(_SHADOW_CHANCE, rng):
        gains = rng.uniform(*_SHADOW_GAINS, rng.integers(*_SHADOW_CELLS, 2).tolist())
        image = _times(image, gains)
    backlit = len(boxes) > 0 and happens(_BACKLIGHT_CHANCE, rng)
    if backlit:
        image = _backlight(image, boxes, rng)
    image = _infrared(image, rng) if happens(_INFRARED_CHANCE, rng) else _recolour(image, rng)
    dim = not backlit and happens(_DIM_CHANCE, rng)
    gain = rng.uniform(*(_DIM_GAIN if dim else _USUAL_GAIN))
    gamma = np.exp(rng.uniform(-_LOG_GAMMA, _LOG_GAMMA))
    return image if backlit else _tone_curve(image, gain, gamma, rng.uniform(*_BLACK_LEVEL))


def _darken_skin(image: Pixels, rng: Generator) -> Pixels:
    """Skin of every tone is redder than it is blue, and most masks are not."""
    red_less_blue = np.array([[-_REDNESS_GAIN, 0, _REDNESS_GAIN]] * 3, np.float32)
    redness = cv2.blur(cv2.transform(image, red_less_blue), (3, 3))
    absorbed = cv2.transform(image, np.diag(1 - _DARK_SKIN ** rng.uniform(0.4, 1.1)))
    return np.asarray(cv2.subtract(image, cv2.multiply(absorbed, redness, scale=1 / 255)), np.uint8)


def _backlight(image: Pixels, boxes: Boxes, rng: Generator) -> Pixels:
    """People become near silhouettes before a bright window."""
    people = np.zeros(np.array(image.shape[:2]) // _SILHOUETTE_REDUCTION + 1, np.float32)
    for (x, y), size in zip(boxes.centres / _SILHOUETTE_REDUCTION, boxes.sizes / _SILHOUETTE_REDUCTION, strict=True):
        for drop, *halves in _HEAD_AND_BODY:
            centre = (int(x), int(y + drop * size[1]))
            cv2.ellipse(people, centre, np.ceil(size * halves).astype(int).tolist(), 0, 0, 360, (1,), cv2.FILLED)
    reach = 2 + int(boxes.sizes.max() / _SILHOUETTE_REDUCTION * rng.uniform(0.03, 0.2))
    window = 1 - cv2.blur(people, (reach, reach))
    gains = rng.uniform(*_PERSON_GAIN) * (1 - window) + rng.uniform(*_WINDOW_GAIN) * window
    glow = rng.uniform(*_WINDOW_GLOW) * window + 255 * rng.uniform(*_GLARE) + _BLACK_LEVEL[0] / 2
    return np.asarray(cv2.add(_times(image, gains), _stretched(glow, image)), np.uint8)


def _infrared(image: Pixels, rng: Generator) -> Pixels:
    """Grey, flat and noisy, under a lamp at the camera. Dyes look like any grey, so the channels mix at random."""
    weights = _INFRARED_WEIGHTS + rng.normal(0, 0.25, 3)
    weights += (1 - weights.sum()) / 3
    grey = cv2.transform(image, np.tile(weights, (3, 1)))
    flat = _tone_curve(np.asarray(grey, np.uint8), 1, rng.uniform(*_INFRARED_GAMMA), 0)
    axis = np.linspace(-1, 1, 7) ** 2
    lit = _times(flat, 1.05 - rng.uniform(*_INFRARED_FALLOFF) * (axis + axis[:, None]) / 2)
    return add_grain(lit, _INFRARED_GRAIN, _INFRARED_NOISE, rng)


def _recolour(image: Pixels, rng: Generator) -> Pixels:
    saturation = 0 if happens(_GREY_CHANCE, rng) else rng.uniform(*_SATURATION)
    cast = _STRONG_CAST if happens(_STRONG_CAST_CHANCE, rng) else _COLOUR_CAST
    mixing = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, cast, (3, 3))
    return np.asarray(cv2.transform(image, mixing), np.uint8)


def _tone_curve(image: Pixels, gain: float, gamma: float, black_level: float) -> Pixels:
    curve = gain * (255 * np.linspace(0, 1, 256) ** gamma + black_level)
    return np.asarray(cv2.LUT(image, curve.clip(0, 255).astype(np.uint8)), np.uint8)


def _times(image: Pixels, gains: np.ndarray) -> Pixels:
    """Multiply by a coarse map of gains, which are under 4."""
    unity = 64
    return np.asarray(cv2.multiply(image, _stretched(gains * unity, image), scale=1 / unity), np.uint8)


def _stretched(levels: np.ndarray, image: Pixels) -> np.ndarray:
    """A coarse map of grey levels, as a picture like `image`."""
    grey = cv2.resize(levels.clip(0, 255).astype(np.uint8), (image.shape[1], image.shape[0]))
    return cv2.cvtColor(grey, cv2.COLOR_GRAY2BGR)
