"""Masks are cut out of photos whole, and with none of the face."""

import cv2
import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from edge_sdk.training.augment.cutouts import SIZE, cut_out_masks
from edge_sdk.training.boxes import Boxes
from edge_sdk.training.photos import Face, Photo

SKIN = (110, 140, 200)
LOWER_HALF = (230, 200, 120)
UPPER_HALF = (250, 250, 250)


def masked_face(height, corner=(60, 60), collar=(40, 40, 40)):
    """The mask has two colours."""
    image = np.full((400, 400, 3), (70, 90, 70), np.uint8)

    def fill(colour, *points):
        cv2.fillPoly(image, [(np.array(points) * height + corner).astype(np.int32)], colour)

    fill(collar, (-0.3, 0.9), (1.3, 0.9), (1.3, 1.1), (-0.3, 1.1))
    fill(SKIN, (0, -0.3), (1, -0.3), (1, 0.8), (0.5, 1), (0, 0.8))
    fill(LOWER_HALF, (0.05, 0.33), (0.95, 0.33), (0.9, 0.85), (0.5, 1.02), (0.1, 0.85))
    fill(UPPER_HALF, (0.05, 0.33), (0.95, 0.33), (0.92, 0.62), (0.08, 0.62))
    image = cv2.add(image, np.random.default_rng(0).integers(0, 5, image.shape, np.uint8))
    box = np.array([*corner, *np.add(corner, height)], np.float32)
    return Face(Photo(image, Boxes(box[None], np.array([0]))), box)


def is_like(pixels, colour):
    return np.abs(pixels - np.array(colour)).max(axis=-1) < 25


@given(height=st.integers(80, 250), corner=st.tuples(st.integers(0, 120), st.integers(0, 120)))
def test_a_mask_is_spread_flat_the_right_way_up_with_no_skin(height, corner):
    (mask,) = cut_out_masks([masked_face(height, corner)])
    assert mask.shape == (SIZE.height, SIZE.width, 3)
    assert is_like(mask[2], UPPER_HALF).mean() > 0.9
    assert is_like(mask[-3], LOWER_HALF).mean() > 0.8
    assert is_like(mask, SKIN).mean() < 0.005


def test_a_small_face_or_one_with_no_outline_gives_none():
    face = masked_face(120)
    flat = Face(Photo(np.zeros_like(face.photo.image), face.photo.boxes), face.box)
    assert cut_out_masks([masked_face(50), flat]) == []
