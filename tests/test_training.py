import json
from dataclasses import replace

import numpy as np
import pytest
import timm
import torch
import torchvision
from drawings import LABELS, write_dataset
from hypothesis import given
from hypothesis import strategies as st

from edge_sdk import EdgeSdkError
from edge_sdk.data.dataset import Dataset
from edge_sdk.networks.blocks import folded
from edge_sdk.networks.checkpoint import Checkpoint
from edge_sdk.networks.depthwise import DepthwiseConv2d
from edge_sdk.networks.mobilenet import PRETRAINED, MobileNet
from edge_sdk.shipped import SHIPPED_CHECKPOINT
from edge_sdk.training import loop
from edge_sdk.training.assign import assign
from edge_sdk.training.loss import ciou, detection_loss
from edge_sdk.training.photos import IGNORED, Photo, Photos
from edge_sdk.training.scenes import Scenes
from edge_sdk.training.setup import first_weights
from edge_sdk.training.state import Settings, TrainState
from edge_sdk.training.warp import warp

CPU, STRIDES = torch.device("cpu"), (4, 8, 16, 32)
QUICK = Settings(epochs=3, batch=4, crop=96)


@pytest.fixture(scope="module")
def shipped():
    return Checkpoint.load(SHIPPED_CHECKPOINT)


def fresh_state(settings=QUICK):
    return TrainState(*first_weights(LABELS, None, None, scratch=True, seed=0), settings, CPU)


def test_the_backbone_is_timm_s():
    source, ours = timm.create_model(PRETRAINED).eval(), MobileNet().eval()
    ours.load_timm(source)
    config, bgr = source.pretrained_cfg, torch.full((1, 3, 64, 64), 128.0)
    bgr[..., 8:-8, 8:-8] = torch.randint(0, 256, (3, 48, 48))
    rgb = torchvision.transforms.functional.normalize(bgr.flip(1) / 255, config["mean"], config["std"])
    stem = ours.stride4[0]((bgr - 128) / 128)
    torch.testing.assert_close(stem[..., 1:, 1:], source.bn1(source.conv_stem(rgb))[..., 1:, 1:], atol=1e-4, rtol=0)
    torch.testing.assert_close(ours((bgr - 128) / 128)[-1], source.blocks[:4](stem))


@pytest.mark.parametrize(("kernel", "stride", "side"), [(5, 1, 7), (5, 2, 8), (3, 2, 8), (3, 2, 7)])
def test_the_quick_depthwise_gradients_are_pytorch_s(kernel, stride, side):
    layer = DepthwiseConv2d(6, 6, kernel, stride, kernel // 2, groups=6, bias=False)
    x = torch.randn(3, 6, side, side + 2, requires_grad=True)
    ours, theirs = (
        torch.autograd.grad(layer.train(mode)(x).square().sum(), (x, layer.weight)) for mode in (True, False)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)


def test_folding_keeps_the_outputs_and_leaves_the_original(shipped):
    frames, before = torch.randint(0, 256, (1, 64, 96, 3), dtype=torch.uint8), len(shipped.network.state_dict())
    torch.testing.assert_close(folded(shipped.network)(frames), shipped.network(frames), atol=2e-3, rtol=0)
    assert len(shipped.network.state_dict()) == before


def test_ciou_is_torchvision_s():
    corners = torch.rand(2, 50, 2) * 20
    first, second = torch.cat([corners, corners + 1 + torch.rand(2, 50, 2) * 20], 2)
    torch.testing.assert_close(1 - ciou(first, second)[0], torchvision.ops.complete_box_iou_loss(first, second))


@given(x=st.integers(0, 250), y=st.integers(0, 120), side=st.integers(2, 400))
def test_every_face_gets_a_cell_and_no_cell_gets_two(x, y, side):
    box = torch.tensor([[x, y, min(x + side, 256), min(y + side, 128)]], dtype=torch.float32)
    shapes = [(128 // stride, 256 // stride) for stride in STRIDES]
    pairs = assign(shapes, STRIDES, torch.tensor([0, 0, 1]), torch.cat([box, box + 0.25, box]))
    first_image = pairs.cells[pairs.faces < 2]
    assert 0 < len(first_image) == len(first_image.unique())
    assert (pairs.faces == 2).any()
    assert ((pairs.centres - (box[:, :2] + box[:, 2:]) / 2).abs() <= 1.5 * pairs.strides[:, None] + 0.25).all()


def test_a_batch_with_nobody_has_a_finite_loss_and_ignored_regions_cost_nothing(shipped):
    maps = [torch.zeros(2, 8, 64 // stride, 64 // stride, requires_grad=True) for stride in STRIDES]
    nobody = detection_loss(maps, torch.zeros(0, 6), shipped.spec.head, torch.ones(3))
    half_ignored = detection_loss(maps, torch.tensor([[1.0, 0, 0, 64, 64, IGNORED]]), shipped.spec.head, torch.ones(3))
    nobody.sum().backward()
    assert nobody[1] > 0
    assert maps[0].grad.isfinite().all()
    torch.testing.assert_close(half_ignored, nobody / 2)


@given(seed=st.integers(0, 10**6), scale=st.floats(0.5, 2))
def test_a_warp_moves_boxes_with_their_pixels(seed, scale):
    image = np.zeros((200, 300, 3), np.uint8)
    image[80:100, 170:190] = 255
    photo = Photo(image, np.array([[170, 80, 190, 100, 1]], np.float32))
    window, (row,) = warp(photo, np.array([160, 100]), scale, (256, 192), np.random.default_rng(seed))
    ys, xs = np.nonzero(window[..., 0] > 200)
    np.testing.assert_allclose((row[:2] + row[2:4]) / 2, [xs.mean() + 0.5, ys.mean() + 0.5], atol=0.6)


@pytest.mark.parametrize("side", [64, 384])
def test_scenes_are_repeatable_and_their_boxes_valid(dataset, shipped, side):
    scenes = Scenes(Photos(Dataset.load(dataset).for_training()[0], LABELS), shipped.spec, side, seed=1)
    rows = np.concatenate([scenes[number].rows for number in range(200)])
    assert set(rows[:, 4]) == {IGNORED, 0, 1, 2}
    assert ((rows[:, :2] >= 0) & (rows[:, :2] < rows[:, 2:4]) & (rows[:, 2:4] <= side)).all()
    np.testing.assert_array_equal(scenes[7].image, scenes[7].image)


def test_a_killed_run_resumes_to_the_same_weights(dataset, tmp_path, monkeypatch):
    samples, unbroken = Dataset.load(dataset).for_training(), fresh_state()
    loop.train(unbroken, *samples, tmp_path / "unbroken")

    def die_while_saving(state, path, save=TrainState.save):
        if len(state.position.history) == 2:
            raise KeyboardInterrupt
        save(state, path)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainState, "save", die_while_saving)
        loop.train(fresh_state(), *samples, tmp_path / "broken")
    resumed = TrainState.load(tmp_path / "broken" / loop.STATE, CPU)
    assert (resumed.position.step, resumed.position.best) == (2, unbroken.position.history[0]["map50"])
    loop.train(resumed, *samples, tmp_path / "broken")
    for part in ("network", "average"):
        torch.testing.assert_close(
            getattr(resumed, part).state_dict(), getattr(unbroken, part).state_dict(), atol=0, rtol=0
        )


def test_training_learns(dataset, tmp_path):
    state = fresh_state(replace(QUICK, epochs=1, batch=8))
    scenes = Scenes(Photos(Dataset.load(dataset).for_training()[0], LABELS), state.spec, 96, 0)
    pictures, targets = loop._collate([scenes[number] for number in range(8)])
    losses = [
        state.step(pictures, lambda maps: detection_loss(maps, targets, state.spec.head, torch.ones(3)), 0.1)
        for _ in range(40)
    ]
    assert (losses[-1] < losses[0] / 2).all()


def test_minutes_end_a_run(dataset, tmp_path):
    state = fresh_state(replace(QUICK, minutes=0.005, epochs=10**6))
    assert loop.train(state, *Dataset.load(dataset).for_training(), tmp_path).is_file()
    assert "map50" in json.loads((tmp_path / loop.HISTORY).read_text())[-1]


def test_new_classes_keep_what_the_parent_knew(shipped):
    spec, network = first_weights(("no_mask", "helmet"), None, shipped, scratch=False, seed=0)
    frames = torch.randint(0, 256, (1, 64, 64, 3), dtype=torch.uint8)
    assert spec.classes == ("no_mask", "helmet")
    for ours, theirs in zip(network.eval()(frames), shipped.network(frames), strict=True):
        torch.testing.assert_close(ours[:, :6], theirs[:, [0, 1, 2, 3, 4, 6]], atol=1e-4, rtol=0)
    assert first_weights(("mask",), None, shipped, scratch=False, seed=0)[0].classes == LABELS


@pytest.mark.parametrize(
    "damage", [lambda data: data[:-9], lambda data: data[:-9] + bytes(range(9)), lambda _: b"\x80\x04pickle"]
)
def test_a_damaged_checkpoint_is_refused(tmp_path, damage):
    (tmp_path / "x.safetensors").write_bytes(damage(SHIPPED_CHECKPOINT.read_bytes()))
    with pytest.raises(EdgeSdkError, match="damaged"):
        Checkpoint.load(tmp_path / "x.safetensors")


def test_train_export_detect_on_classes_of_one_s_own(run, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("edge_export.calibrate.PROBES", 1)
    write_dataset(tmp_path / "data", "yolo", ("helmet", "hairnet", "bare"))
    options = ["--data", "data", "--epochs", 2, "--batch", 4, "--crop", 96]
    (trained,) = run("train", *options, "--from", "shipped", "--json")
    assert "already holds a run" in run("train", *options, "-o", "runs/train1", status=1).stderr
    assert "began with --epochs 2" in run("train", "--data", "data", "--resume", "--epochs", 3, status=1).stderr

    (exported,) = run("export", trained["checkpoint"], "--int8", "--json")
    assert (exported["accuracy_source"], exported["accuracy"]) == ("stored", trained["accuracy"])
    (line,) = run("detect", "data/val/images/0.png", "--model", exported["bundle"], "--conf", 0.1, "--json")
    assert set() < {face["label"] for face in line["detections"]} <= {"helmet", "hairnet", "bare"}
