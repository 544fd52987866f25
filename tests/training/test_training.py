import copy
import json
import os
import re
import sys
from dataclasses import replace

import numpy as np
import pytest
import torch
from drawings import LABELS, write_dataset
from plugin_graphs import assert_plugin_graph_equals_plain
from servers import free_port
from toolchain import STORED, TESTS, disk_full_at, execute

from edge_sdk import EdgeSdkError, workflow
from edge_sdk.bundle import Bundle
from edge_sdk.networks.blocks import folded
from edge_sdk.networks.checkpoint import Checkpoint
from edge_sdk.networks.registry import PRUNED_FROM
from edge_sdk.shipped import SHIPPED_CHECKPOINT
from edge_sdk.training import loader, loop, pruning
from edge_sdk.training.augment.scenes import Scenes
from edge_sdk.training.distributed import World
from edge_sdk.training.losses.detection import DetectionLoss
from edge_sdk.training.photos import PhotoSampler
from edge_sdk.training.qat import fake_quantisation
from edge_sdk.training.settings import RECIPES, Stage
from edge_sdk.training.setup import Start
from edge_sdk.training.state import TrainState
from edge_sdk.training.teacher import with_teacher_features

CPU = torch.device("cpu")


def first_batch(sampler, spec):
    return next(loader.batches(Scenes(sampler, spec, 96, 0), 0, 8, World(CPU), workers=0))


def test_the_teacher_looks_once_and_the_student_learns_what_it_saw(fresh, sampler, tmp_path, monkeypatch):
    photos = with_teacher_features(sampler.photos, "key", tmp_path, CPU)
    monkeypatch.delattr("edge_sdk.networks.pretrained.download")
    again = with_teacher_features(sampler.photos, "key", tmp_path, CPU)
    for first, second in zip(photos, again, strict=True):
        np.testing.assert_array_equal(first.teacher_features, second.teacher_features)
        np.testing.assert_allclose(np.linalg.norm(first.teacher_features, axis=2), 1, atol=0.01)

    state = fresh(teacher=True)
    batch = first_batch(PhotoSampler(photos, len(LABELS)), state.spec)
    loss = DetectionLoss(state.spec.head, "ciou", LABELS, torch.ones(3))
    distillation = [state.step(state.learner, batch, loss, 0.1)[-1] for _ in range(30)]
    assert distillation[-1] < distillation[0] / 2


@pytest.mark.parametrize(("arch", "parent"), PRUNED_FROM.items())
def test_a_pruned_network_starts_near_its_parent_and_exports(fresh, sampler, tmp_path, monkeypatch, arch, parent):
    def loss_after(steps):
        monkeypatch.setattr(pruning, "STEPS", steps)
        state = fresh(Start(arch, parent=copy.deepcopy(full)))
        loss = DetectionLoss(state.spec.head, "ciou", LABELS, torch.ones(3))
        return state, loss(state.average(batch.pictures), batch.targets).sum()

    monkeypatch.setattr(pruning, "CROP", 96)
    full = Checkpoint.load(STORED / f"{parent}-1.safetensors")
    batch = first_batch(sampler, full.spec)
    _, barely_repaired = loss_after(2)
    state, repaired = loss_after(60)
    assert repaired < 0.8 * barely_repaired

    model = Checkpoint(state.spec, state.average)
    assert model.facts["gflops"] < 0.8 * full.facts["gflops"]
    workflow.export(model, precision="fp16", size=(128, 128), output=tmp_path / "x.edge")
    plugins, _ = assert_plugin_graph_equals_plain(Bundle.load(tmp_path / "x.edge"), 0.02)
    assert plugins == ["EdgeSkSelect", "EdgeSkSelect", "EdgeDecodeNms"]


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"epochs": 1, "minutes": 1}, "epochs or minutes"),
        ({"batch": 1}, "batch is a whole number from 2"),
        ({"epochs": 2.5}, "epochs is a whole number"),
        ({"lr": float("nan")}, "lr is above 0"),
        ({"minutes": float("inf")}, "minutes is a number"),
        ({"gis": "fog"}, "gis is True, or a list"),
        ({"recipe": "yolo"}, "recipe is one of"),
        ({"parent": "shipped", "scratch": True}, "parent or scratch"),
        ({"arch": "edge2"}, "add --from"),
        ({"arch": "yolov3", "parent": "shipped"}, "cannot change"),
    ],
)
def test_a_mistake_in_a_call_is_named(dataset, tmp_path, options, cause):
    with pytest.raises(EdgeSdkError, match=cause):
        workflow.train(dataset, output=tmp_path, **options)


@pytest.mark.parametrize(
    ("start", "changes"),
    [
        (None, {}),
        (Start(parent="shipped"), {"qat": True, "teacher": True}),
        (Start(parent="shipped"), {}),
        (Start("yolo-msm", 0.125, recipe="yolo-msm"), {"gis": "noise,fog"}),
        (Start(recipe="ai-yolo", parent="shipped"), {}),
    ],
    ids=["muon", "qat, a teacher and a fixed stem", "restrained", "sgd with gis", "adam with a frozen half"],
)
def test_a_killed_run_resumes_to_the_same_weights(fresh, samples, tmp_path, monkeypatch, start, changes):
    def begin():
        return fresh(
            replace(start, parent=Checkpoint.load(SHIPPED_CHECKPOINT)) if start and start.parent else start, **changes
        )

    def die_while_saving(state, path, save=TrainState.save):
        if len(state.position.history) == 3:
            raise KeyboardInterrupt
        save(state, path)

    unbroken = begin()
    loop.train(unbroken, *samples, tmp_path / "unbroken")
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(TrainState, "save", die_while_saving)
        loop.train(begin(), *samples, tmp_path / "broken")
    resumed = TrainState.load(tmp_path / "broken" / loop.STATE, CPU)
    first_epoch = unbroken.position.history[0]
    assert resumed.position.step == 4
    assert resumed.position.best == (first_epoch["map50"] if "kept" in first_epoch else -1)
    loop.train(resumed, *samples, tmp_path / "broken")
    assert resumed.position.gis_round == (3 if "gis" in changes else 0)
    saved = [state.checkpoint(trained_on=1).network.state_dict() for state in (resumed, unbroken)]
    torch.testing.assert_close(*saved, atol=0, rtol=0)
    for part in ("network", "average"):
        torch.testing.assert_close(
            getattr(resumed, part).state_dict(), getattr(unbroken, part).state_dict(), atol=0, rtol=0
        )


def test_ai_yolo_s_recipe_freezes_only_a_backbone_that_knows_something(fresh, samples, shipped, tmp_path, monkeypatch):
    recipe = RECIPES["ai-yolo"]
    assert (recipe.rate_at(99 / 200), recipe.rate_at(100 / 200)) == (1e-3, 1e-4)
    assert recipe.stage_at(99 / 200) == Stage(batch=8, frozen=True, gis_round=0)
    assert recipe.stage_at(100 / 200) == Stage(batch=4, frozen=False, gis_round=0)
    assert not fresh(Start(recipe="ai-yolo", width=0.125)).settings.freeze

    def record(state, _path):
        pairs = zip(
            state.network.backbone.state_dict().values(), shipped.network.backbone.state_dict().values(), strict=True
        )
        untouched.append(all(torch.equal(*pair) for pair in pairs))

    untouched = []
    monkeypatch.setattr(TrainState, "save", record)
    loop.train(fresh(Start(recipe="ai-yolo", parent=Checkpoint.load(SHIPPED_CHECKPOINT))), *samples, tmp_path)
    assert untouched == [True, True, False, False]


@pytest.mark.parametrize("recipe", RECIPES)
def test_training_learns(fresh, sampler, recipe):
    state = fresh(Start("edge", scratch=True, recipe=recipe))
    batch = first_batch(sampler, state.spec)
    loss = DetectionLoss(state.spec.head, "ciou", LABELS, torch.ones(3))
    losses = [state.step(state.network, batch, loss, 0.1) for _ in range(60)]
    assert (losses[-1] < losses[0] / 2).all()


def test_qat_rounds_as_export_does_and_leaves_the_weights_whole(shipped):
    network = copy.deepcopy(shipped.network)
    frames = torch.randint(0, 256, (1, 64, 64, 3), dtype=torch.uint8)
    block = network.backbone.stride8[0]
    with fake_quantisation(network):
        weight = folded(block).conv.weight
        steps = weight / weight.abs().amax((1, 2, 3), keepdim=True) * 64
        torch.testing.assert_close(steps, steps.round(), atol=1e-3, rtol=0)
        assert len(block(torch.randn(1, 32, 64, 64)).detach().mul(1e3).round().unique()) <= 2 * 128
        network(frames)[0].sum().backward()
    assert block.conv.weight.grad.abs().sum() > 0
    torch.testing.assert_close(network(frames), shipped.network(frames), atol=0, rtol=0)


def test_a_full_disk_stops_a_run_and_leaves_it_resumable(fresh, samples, tmp_path):
    loop.train(fresh(epochs=1), *samples, tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    with disk_full_at(10**6), pytest.raises(EdgeSdkError, match="cannot write"):
        loop.train(fresh(epochs=1, seed=1), *samples, tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir() if path.is_file()} == before


def test_minutes_end_a_run_which_leaves_its_history_and_a_plot(fresh, samples, tmp_path):
    (tmp_path / "cache").mkdir()  # the user's own
    assert loop.train(fresh(minutes=0.005, epochs=10**6), *samples, tmp_path).is_file()
    assert (tmp_path / "cache").is_dir()
    assert "map50" in json.loads((tmp_path / loop.HISTORY).read_text())[-1]
    assert not (tmp_path / loop.CACHE).exists()
    assert (tmp_path / loop.PLOT).read_bytes().startswith(b"\x89PNG")


def test_two_processes_under_torchrun_end_with_the_same_weights(dataset, tmp_path):
    launcher = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    launcher.append(f"--master-port={free_port()}")
    options = ["--data", dataset, "--from=shipped", "--recipe=ai-yolo", "--epochs=2", "--crop=64", "--device=cpu"]
    options.append("--keep-last")
    command = [sys.executable, *launcher, TESTS / "train_and_report.py", "train", *options, "-o", tmp_path]
    output = execute(*command, env={**os.environ, "GLOO_SOCKET_IFNAME": "lo"}, timeout=300)
    first, second = re.findall(r"weights: (\w+)", output)
    assert first == second
    assert output.count("epoch 2") == output.count("Next: edge-sdk export") == 1
    assert Checkpoint.load(tmp_path / loop.BEST).int8


def test_new_classes_keep_what_the_parent_knew(fresh, shipped):
    state = fresh(Start(parent=shipped), ("helmet", *LABELS))
    frames = torch.randint(0, 256, (1, 64, 64, 3), dtype=torch.uint8)
    for ours, theirs in zip(state.average(frames), shipped.network(frames), strict=True):
        torch.testing.assert_close(ours[:, [0, 1, 2, 3, 4, 6, 7, 8]], theirs, atol=1e-3, rtol=0)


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
