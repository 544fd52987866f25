"""Generated scenes: their boxes, landmarks and teacher's features stay with their pixels."""

import math
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from edge_kernels.geometry import Size
from edge_sdk.training import loader
from edge_sdk.training.augment.scenes import TEACHER_STRIDE, Scenes
from edge_sdk.training.augment.tiles import TileMaker
from edge_sdk.training.augment.warp import Transform, random_transform, warp
from edge_sdk.training.boxes import IGNORED, Boxes
from edge_sdk.training.distributed import World
from edge_sdk.training.photos import Photo, PhotoSampler

CPU = torch.device("cpu")


@given(seed=st.integers(0, 10**6), scale=st.floats(0.3, 2))
def test_a_warp_moves_boxes_and_landmarks_with_their_pixels(seed, scale):
    rng = np.random.default_rng(seed)
    image = np.zeros((200, 300, 3), np.uint8)
    image[70:110, 160:200] = 255
    far_away = [-900, -900, -800, -800]
    boxes = Boxes(np.array([far_away, [160, 70, 200, 110]], np.float32), np.array([0, 1]))
    photo = Photo(image, boxes, landmarks={1: np.array([[180, 90]], np.float32)})
    size = Size(256, 256)

    window = warp(photo, random_transform(np.array([160, 100]), scale, rng.uniform(0, math.tau), size, rng), size)
    ys, xs = np.nonzero(window.image[..., 0] > 200)
    centre = [xs.mean() + 0.5, ys.mean() + 0.5]
    assert window.boxes.class_ids.tolist() == [1]
    np.testing.assert_allclose(window.boxes.centres[0], centre, atol=0.6)
    np.testing.assert_allclose(window.landmarks[0][0], centre, atol=0.6)


@pytest.mark.parametrize(
    ("shift", "class_ids"), [((0, -30), [0]), ((0, -44), [IGNORED]), ((0, -60), []), ((-60, 0), [IGNORED])]
)
def test_a_mask_with_no_face_above_it_is_background(shift, class_ids):
    photo = Photo(np.zeros((100, 100, 3), np.uint8), Boxes(np.array([[0, 0, 100, 100]], np.float32), np.array([0])))
    window = warp(photo, Transform(np.eye(2), np.array(shift)), Size(100, 100))
    assert window.boxes.class_ids.tolist() == class_ids


@pytest.mark.parametrize("side", [64, 384])
def test_scenes_are_repeatable_and_their_boxes_valid(sampler, shipped, side):
    scenes = Scenes(sampler, shipped.spec, side, seed=1)
    boxes = Boxes.joined([scenes[number].boxes for number in range(150)])
    assert set(boxes.class_ids) == {IGNORED, 0, 1, 2}
    assert (boxes.top_lefts >= 0).all()
    assert (boxes.sizes > 0).all()
    assert (boxes.bottom_rights <= side).all()
    np.testing.assert_array_equal(scenes[7].image, scenes[7].image)


def test_the_teacher_s_features_follow_their_pixels(sampler, shipped):
    """The teacher here says 1 of a face and -1 of anything else."""

    def marked(photo):
        features = np.full((*photo.image.shape[:2], 1), -1, np.float16)
        for left, top, right, bottom in photo.boxes.xyxy.astype(int):
            features[top:bottom, left:right] = 1
        return replace(photo, teacher_features=features)

    scenes = Scenes(PhotoSampler(list(map(marked, sampler.photos)), 3), shipped.spec, 256, seed=0)
    at_faces = []
    everywhere = []
    for scene in map(scenes.__getitem__, range(40)):
        large = scene.boxes[scene.boxes.sizes.min(axis=1) > 3 * TEACHER_STRIDE]
        columns, rows = (large.centres // TEACHER_STRIDE).astype(int).T
        at_faces += scene.teacher_features[rows, columns, 0].tolist()
        everywhere += scene.teacher_features.ravel().tolist()
    assert at_faces.count(1) > 20
    assert at_faces.count(-1) == 0
    assert everywhere.count(-1) > everywhere.count(1)


def test_workers_and_processes_share_out_the_same_scenes(sampler, shipped):
    scenes = Scenes(sampler, shipped.spec, 64, 0)
    alone = next(loader.batches(scenes, 10, 4, World(CPU), workers=0)).pictures
    for rank in (0, 1):
        share = next(loader.batches(scenes, 10, 4, World(CPU, rank, 2), workers=2)).pictures
        assert torch.equal(share, alone[rank::2])


def test_a_face_that_cannot_be_seen_is_not_taught(shipped):
    boxes = Boxes(np.array([[10, 10, 290, 290]], np.float32), np.array([0]))
    black = Photo(np.zeros((300, 300, 3), np.uint8), boxes)
    tiles = TileMaker(PhotoSampler([black], 3), replace(shipped.spec, classes=("a", "b", "c")))
    made = [tiles.tile(Size(64, 64), True, np.random.default_rng(seed)) for seed in range(200)]
    flat = [tile for tile in made if tile.image.std(axis=(0, 1)).max() < 1]
    assert any(len(tile.boxes) for tile in flat)
    assert all((tile.boxes.class_ids == IGNORED).all() for tile in flat)
