"""What is drawn on a face agrees with the label that the face is given."""

import math

import cv2
import numpy as np
import pytest
from drawings import LABELS
from hypothesis import given
from hypothesis import strategies as st

from edge_kernels.geometry import Size
from edge_sdk.data.dataset import Dataset
from edge_sdk.training.augment import dressing, face_mesh, masks
from edge_sdk.training.augment.overlay import FaceFrame
from edge_sdk.training.augment.warp import random_transform, warp
from edge_sdk.training.boxes import Boxes
from edge_sdk.training.landmarks import BROW, CHIN, read_landmarks
from edge_sdk.training.photos import Photo

# In MediaPipe's face mesh.
NOSE_TIP = 1
LOWER_LIP = 14
EYE = 159

SKIN = (60, 60, 160)
CLOTH = np.full((48, 64, 3), (0, 255, 0), np.uint8)
SIZE = Size(240, 240)
FACE_HEIGHT = 110


def schematic_landmarks():
    """A frontal face, with the brow at (0, 0) and the chin at (0, 1). Points that nothing uses are at the brow."""
    heights = (-0.12, 0.12, 0.27, 0.44, 0.55, 0.69, 0.87, 1.0)
    side_heights = (0, 0.3, 0.42, 0.42, 0.55, 0.68, 0.78, 0.78)
    half_widths = (0.5, 0.5, 0.49, 0.49, 0.47, 0.43, 0.37, 0.37)
    across = np.array([-1, -0.7, -0.28, 0, 0.28, 0.7, 1])
    points = np.zeros((468, 2), np.float32)
    for line, middle, side, half_width in zip(face_mesh._LINES, heights, side_heights, half_widths, strict=True):
        points[list(line)] = np.column_stack([across * half_width, middle + (side - middle) * across**2])
    points[[195, 48, 64, NOSE_TIP, 94]] = [(0, 0.33), (-0.13, 0.47), (-0.13, 0.5), (0, 0.48), (0, 0.53)]
    points[[294, 278, 127, 356]] = [(0.13, 0.5), (0.13, 0.47), (-0.51, 0.15), (0.51, 0.15)]
    points[[37, 267, 314, 84]] = [(-0.05, 0.63), (0.05, 0.63), (0.05, 0.77), (-0.05, 0.77)]
    points[[LOWER_LIP, EYE]] = [(0, 0.72), (-0.22, 0.12)]
    return points


def bare_window(landmarks, rng):
    """A face of plain skin with these landmarks, at any rotation."""
    landmarks = landmarks - landmarks[BROW]
    landmarks = landmarks * FACE_HEIGHT / np.linalg.norm(landmarks[CHIN]) + 300
    box = np.concatenate([landmarks.min(axis=0), landmarks.max(axis=0)])
    boxes = Boxes(box[None], np.array([LABELS.index("no_mask")]))
    photo = Photo(np.full((600, 600, 3), SKIN, np.uint8), boxes, {0: landmarks})
    return warp(photo, random_transform(landmarks[NOSE_TIP], 1, rng.uniform(0, math.tau), SIZE, rng), SIZE)


def label_by_the_picture(window):
    """What an inspector would say, from where the green cloth is."""
    _, green, red = cv2.split(window.image.astype(np.int16))
    cloth = green > red
    if not cloth.any():
        return "no_mask"
    nose, mouth, eye = (cloth[y, x] for x, y in window.landmarks[0][[NOSE_TIP, LOWER_LIP, EYE]].astype(int))
    return "mask" if nose and mouth and not eye else "incorrect_mask"


@pytest.fixture(scope="module")
def dresser(sampler):
    """Draws only green masks."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(dressing, "random_fabric", lambda *_: CLOTH)
        for name in ("_BEARD_CHANCE", "_OCCLUDER_CHANCE", "_HAND_BESIDE_CHANCE"):
            patch.setattr(dressing, name, 0)
        yield dressing.Dresser(sampler)


def given_and_seen(dresser, meshes):
    pairs = []
    for seed, landmarks in enumerate(meshes):
        rng = np.random.default_rng(seed)
        window = bare_window(landmarks, rng)
        dresser.dress(window, 1, False, rng)
        pairs.append((LABELS[window.boxes.class_ids[0]], label_by_the_picture(window)))
    return pairs


def test_a_fitted_mask_gets_the_label_that_it_shows(dresser):
    pairs = given_and_seen(dresser, [schematic_landmarks()] * 200)
    assert set(pairs) == {(label, label) for label in LABELS}


def test_so_it_does_on_real_faces_in_every_pose(dresser, photos):
    landmarks = read_landmarks(Dataset.load(photos / "fairface" / "train").for_evaluation())
    pairs = given_and_seen(dresser, [points for faces in landmarks[::5] for points in faces.values()])
    assert np.mean([given_label == seen for given_label, seen in pairs]) > 0.98


@pytest.mark.parametrize("add", dressing._OCCLUDERS)
def test_an_occluder_mostly_hides_the_mouth_and_seldom_the_eyes(add):
    hidden = []
    for seed in range(30):
        rng = np.random.default_rng(seed)
        window = bare_window(schematic_landmarks(), rng)
        add(window.image, FaceFrame.of_landmarks(window.landmarks[0], 1), rng)
        changed = np.abs(window.image - np.array(SKIN)).max(axis=2) > 4
        hidden.append([changed[y, x] for x, y in window.landmarks[0][[LOWER_LIP, EYE]].astype(int)])
    mouth, eye = np.mean(hidden, axis=0)
    assert mouth > 0.8
    assert eye < 0.2


@given(seed=st.integers(0, 10**6), x=st.integers(-200, 440), y=st.integers(-200, 440))
def test_a_mask_at_or_past_the_edge_is_the_same_mask_cut_off(seed, x, y):
    def masked(side, margin):
        image = np.full((side + 2 * margin, side + 2 * margin, 3), SKIN, np.uint8)
        landmarks = schematic_landmarks() * FACE_HEIGHT + np.float32([x + margin, y + margin])
        frame = FaceFrame.of_landmarks(landmarks, 1)
        mesh = face_mesh.FaceMesh(landmarks, frame)
        masks.fit_mask(image, frame, mesh, masks.WORN_RIGHTLY, CLOTH, np.random.default_rng(seed))
        return image[margin : margin + side, margin : margin + side]

    assert cv2.absdiff(masked(240, 0), masked(240, 400)).mean() < 0.5
