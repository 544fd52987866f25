import math

import numpy as np
import pytest
import torch
from drawings import LABELS
from hypothesis import given
from hypothesis import strategies as st

from edge_kernels.boxes import XYXY
from edge_kernels.head import TRAINED_CODINGS, Head
from edge_kernels.reference import decode
from edge_sdk.networks.ai_yolo import ANCHORS
from edge_sdk.training.anchors import fit_anchors
from edge_sdk.training.boxes import IGNORED
from edge_sdk.training.losses.assign import assign
from edge_sdk.training.losses.box import decode_boxes, squared_loss
from edge_sdk.training.losses.detection import PARTS, DetectionLoss
from edge_sdk.training.losses.grid import Grid
from edge_sdk.training.losses.targets import Targets

CPU = torch.device("cpu")
SHAPES = [(16, 32), (8, 16), (4, 8)]


def head_of(coding):
    return Head(coding, (8, 16, 32), () if coding == "free" else ANCHORS)


def targets_of(boxes, images, class_id=0):
    images = torch.tensor(images).long()
    return Targets(images, torch.tensor(boxes).float().reshape(-1, 4), torch.full_like(images, class_id))


def assigned(coding, *boxes, images=(0,)):
    grid = Grid.of(head_of(coding), SHAPES, CPU)
    faces, candidates = assign(head_of(coding), SHAPES, grid, targets_of(boxes, images))
    return faces, candidates, grid.at(candidates)


def test_yolov3_s_box_loss_by_hand():
    grid = Grid(torch.tensor([[2.0, 1]]), torch.tensor([[8.0]]), torch.tensor([[10.0, 10]]))
    truth = torch.tensor([[8.0, 7, 28, 17]])  # a quarter of the way across its cell, and twice its anchor's width
    expected = (2 - 200 / 1000) * (0.25**2 + math.log(2) ** 2)
    assert squared_loss(torch.zeros(1, 4), truth, grid, 1000).item() == pytest.approx(expected)


@pytest.mark.parametrize("coding", TRAINED_CODINGS)
def test_training_and_deployment_decode_the_same_boxes(coding):
    head = head_of(coding)
    rng = np.random.default_rng(0)
    maps = [rng.normal(size=shape).astype(np.float32) for shape in head.shapes(3, 256, 128)]
    raw = torch.cat([torch.tensor(level).permute(1, 2, 0).reshape(-1, 8) for level in maps])
    trained = decode_boxes(raw, coding, Grid.of(head, SHAPES, CPU)).numpy()
    deployed = decode(maps, head, 0)[:, XYXY]
    np.testing.assert_allclose(np.sort(trained, 0), np.sort(deployed, 0), atol=1e-2)


@given(coding=st.sampled_from(TRAINED_CODINGS), x=st.integers(0, 250), y=st.integers(0, 120), side=st.integers(2, 400))
def test_every_face_gets_a_candidate_and_no_candidate_gets_two(coding, x, y, side):
    box = np.array([x, y, min(x + side, 256), min(y + side, 128)])
    faces, candidates, grid = assigned(coding, box.tolist(), (box + 0.25).tolist(), box.tolist(), images=(0, 0, 1))
    in_first_image = candidates[faces < 2]
    assert len(in_first_image) > 0
    assert len(in_first_image) == len(in_first_image.unique())
    assert (faces == 2).any()
    offsets = (grid.cells + 0.5 - torch.tensor(box[:2] + box[2:]) / 2 / grid.strides).abs()
    assert (offsets <= (2.55 if coding == "free" else 1.55)).all()


def test_a_face_that_fills_the_frame_has_the_cells_of_its_whole_middle():
    _, _, grid = assigned("free", [-48, 0, 336, 128])
    columns, _ = grid.cells[grid.strides.squeeze(1) == 32].T
    assert columns.unique().tolist() == [2, 3, 4, 5, 6]


def test_yolov3_takes_the_one_nearest_anchor_in_the_face_s_cell():
    _, _, grid = assigned("yolov3", [70, 20, 130, 66])
    assert [part.tolist() for part in grid] == [[[6, 2]], [[16]], [[62, 45]]]


def test_yolov5_takes_three_cells_of_each_anchor_within_reach():
    _, _, grid = assigned("yolov5", [31, 35, 37, 41])  # 6x6 at cell (4.25, 4.75): only the 10x13 anchor is within 4x
    assert sorted(grid.cells.tolist()) == [[3, 4], [4, 4], [4, 5]]
    assert grid.priors.unique(dim=0).tolist() == [[10, 13]]


@pytest.mark.parametrize("coding", TRAINED_CODINGS)
def test_a_batch_with_nobody_has_a_finite_loss_and_ignored_regions_cost_nothing(coding):
    maps = [torch.zeros(2, *shape, requires_grad=True) for shape in head_of(coding).shapes(3, 64, 64)]
    loss = DetectionLoss(head_of(coding), "squared" if coding == "yolov3" else "ciou", LABELS, torch.ones(3))
    nobody = loss(maps, targets_of([], []))
    half_ignored = loss(maps, targets_of([[0, 0, 64, 64]], [1], IGNORED))
    nobody.sum().backward()
    assert nobody[PARTS.index("face")] > 0
    assert maps[0].grad.isfinite().all()
    torch.testing.assert_close(half_ignored, nobody / 2)


def class_loss_of(class_id, classes):
    maps = [torch.zeros(1, *shape) for shape in head_of("free").shapes(3, 64, 64)]
    loss = DetectionLoss(head_of("free"), "ciou", classes, torch.ones(3))
    return loss(maps, targets_of([[8, 8, 48, 48]], [0], class_id))[PARTS.index("class")]


def test_doubt_about_a_bare_face_costs_more_than_doubt_about_a_masked_one():
    assert class_loss_of(1, LABELS) > 1.5 * class_loss_of(0, LABELS)
    assert class_loss_of(1, ("cat", "dog", "hen")) == class_loss_of(0, ("cat", "dog", "hen"))


def test_anchors_find_the_sizes_in_the_data():
    sizes = np.geomspace([8, 10], [200, 250], 9)
    sides = np.repeat(sizes, 50, axis=0) * np.random.default_rng(0).uniform(0.97, 1.03, (450, 2))
    np.testing.assert_allclose(np.reshape(fit_anchors(head_of("yolov5"), sides).anchors, (9, 2)), sizes, rtol=0.02)
