"""Draws masks and hands on bare faces, and noses over masks: the cases that photo collections have too few of."""

import cv2
import numpy as np
from numpy.random import Generator

from edge_kernels.reference import Floats, Pixels
from edge_sdk.training.photos import Face, Photo, Photos

MASK, NO_MASK, INCORRECT_MASK = range(3)

# Where a mask's top edge lies, as a fraction of the way from brow to chin.
OVER_THE_NOSE = (0.33, 0.47)
UNDER_THE_NOSE = (0.63, 0.72)
ON_THE_CHIN = (0.82, 0.9)


def repaint_faces(window: Photo, photos: Photos, rng: Generator) -> None:
    """Change what some of the faces wear, and their classes to match. The classes are the three mask labels."""
    canvas, rows = window
    sides = rows[:, 2:4] - rows[:, :2]
    uncut = ((rows[:, :2] > 0) & (rows[:, 2:4] < canvas.shape[1::-1])).all(axis=1)
    for index in np.flatnonzero(uncut & (sides[:, 0] > 18)):
        box, chance = rows[index, :4], rng.random()
        if rows[index, 4] == MASK and chance < 0.08 and sides[index, 0] > 0.75 * sides[index, 1]:  # not in profile
            donor = max((photos.face(rng, NO_MASK) for _ in range(4)), key=lambda face: face.box[2] - face.box[0])
            bare_nose(canvas, box, donor, rng)
            rows[index, 4] = INCORRECT_MASK
        elif rows[index, 4] == NO_MASK and chance < 0.1:
            paint_hand(canvas, box, rng)
        elif rows[index, 4] == NO_MASK and chance < 0.34:
            heights = OVER_THE_NOSE if chance < 0.17 else UNDER_THE_NOSE if chance < 0.28 else ON_THE_CHIN
            donors = (photos.face(rng, MASK) for _ in range(3))
            cloths = (_part(face.photo.image, face.box, (0.3, 0.55), (0.7, 0.85)) for face in donors)
            # The least red is the least likely to hold skin.
            paint_mask(canvas, box, heights, min(cloths, key=lambda c: c[..., 2].mean() - c[..., 0].mean()), rng)
            rows[index, 4] = MASK if heights == OVER_THE_NOSE else INCORRECT_MASK


def bare_nose(canvas: Pixels, box: Floats, donor: Face, rng: Generator) -> None:
    """Lay another face's cheeks and nose over the top of a real mask, which then seems to have slipped."""
    bottom = rng.uniform(0.64, 0.74)
    skin = _part(donor.photo.image, donor.box, (0.1, 0.22), (0.9, bottom)).astype(np.float32)
    own, theirs = (
        np.quantile(_part(image, face, (0.2, 0.02), (0.8, 0.3)).reshape(-1, 3), 0.7, axis=0) + 8
        for image, face in ((canvas, box), (donor.photo.image, donor.box))
    )
    spot = _part(canvas, box, (0.1, 0.22), (0.9, bottom))
    across, down = np.linspace(-1, 1, spot.shape[1]), np.linspace(0, 1, spot.shape[0])[:, None]
    edge = (1 - rng.uniform(0.05, 0.35) * across**2 - down) * len(spot) * 0.7  # the mask's own top, so sharp
    shape = np.minimum(np.minimum(edge, down * 5), (1 - np.abs(across)) * 6).clip(0, 1)
    blend(spot, (255 * shape).astype(np.uint8), (skin * (own / theirs)).clip(0, 255).astype(np.uint8))


def paint_mask(canvas: Pixels, box: Floats, heights: tuple[float, float], cloth: Pixels, rng: Generator) -> None:
    top = rng.uniform(*heights)
    ridge = rng.uniform(0.02, 0.1) if heights == OVER_THE_NOSE else rng.uniform(-0.05, 0.02)
    left, right, bottom = rng.uniform(0, 0.12), rng.uniform(0.88, 1), max(rng.uniform(0.97, 1.06), top + 0.25)
    across = np.linspace(0, 1, 9)
    xs, side = left + across * (right - left), np.abs(2 * across - 1)
    tilt = rng.uniform(-0.06, 0.06) * (2 * across - 1)
    upper = top + ridge * side + tilt
    lower = bottom - (bottom - top - ridge) * rng.uniform(0.45, 0.75) * side**2.5 + tilt
    outline = _points(box, [*zip(xs, upper, strict=True), *zip(xs[::-1], lower[::-1], strict=True)])
    if rng.random() < 0.4:
        colour = rng.uniform(15, 250, 1) + rng.normal(0, 35, 3)
        cloth = np.clip(cloth - cloth.mean(axis=(0, 1)) + colour, 0, 255).astype(np.uint8)

    shape = np.zeros(canvas.shape[:2], np.uint8)
    cv2.fillPoly(shape, [outline], (255,), cv2.LINE_AA)
    for corner, ear in ((outline[0], (-0.03, 0.35)), (outline[8], (1.03, 0.35))):
        strap = np.stack([corner, _points(box, [ear])[0]])
        cv2.polylines(shape, [strap], False, (180,), max(1, int(box[2] - box[0]) // 60), cv2.LINE_AA)
    blend(canvas, shape, cloth)


def paint_hand(canvas: Pixels, box: Floats, rng: Generator) -> None:
    """Cover the mouth with fingers in the face's own skin colour, which a door must not take for a mask."""
    skin = np.median(_part(canvas, box, (0.25, 0.35), (0.75, 0.6)), axis=(0, 1)) * rng.uniform(0.9, 1.2)
    angle = rng.uniform(-np.pi, 0)
    along, across = np.array([np.cos(angle), np.sin(angle)]), np.array([-np.sin(angle), np.cos(angle)])
    centre, finger = np.array([rng.uniform(0.4, 0.6), rng.uniform(0.72, 0.9)]), rng.uniform(0.1, 0.15)
    palm = (centre - 0.35 * along, centre - 0.6 * along, 4 * finger)
    bases = [centre + (index - 1.5) * finger * across for index in range(4)]
    fingers = [(base - 0.25 * along, base + rng.uniform(0.15, 0.35) * along, finger) for base in bases]
    for start, end, width in (palm, *fingers):
        for share, shade in ((1.1, 0.7), (0.85, 0.92), (0.45, 1.03)):
            thickness = max(1, int(width * share * (box[2] - box[0])))
            colour = np.minimum(skin * shade, 255).tolist()
            cv2.polylines(canvas, [_points(box, [start, end])], False, colour, thickness, cv2.LINE_AA)


def _points(box: Floats, fractions: list) -> np.ndarray:
    return (box[:2] + np.array(fractions) * (box[2:4] - box[:2])).astype(np.int32)


def _part(image: Pixels, box: Floats, first: tuple[float, float], last: tuple[float, float]) -> Pixels:
    """A view, never empty, between two corners given as fractions of `box`."""
    x1, y1, x2, y2 = np.minimum(_points(box, [first, last]), np.array(image.shape[1::-1]) - 1).ravel()
    return image[y1 : y2 + 1, x1 : x2 + 1]


def blend(canvas: Pixels, shape: Pixels, texture: Pixels, softness: float = 0) -> None:
    """Stretch `texture` over the non-zero part of `shape`, and lay it on `canvas`."""
    x, y, width, height = cv2.boundingRect(shape)
    if width and height:
        window, blur = (slice(y, y + height), slice(x, x + width)), 2 + int(softness * min(width, height))
        alpha = cv2.blur(shape[window], (blur, blur), borderType=cv2.BORDER_CONSTANT).astype(np.float32) / 255
        canvas[window] = cv2.blendLinear(cv2.resize(texture, (width, height)), canvas[window], alpha, 1 - alpha)
