import json
import os
from dataclasses import replace

import pytest
import torch
from drawings import LABELS, write_split
from hypothesis import given
from hypothesis import strategies as st
from toolchain import STORED

from edge_kernels.head import OBJECTNESS
from edge_sdk import EdgeSdkError, workflow
from edge_sdk.bundle import Bundle
from edge_sdk.evaluation.figures import Difference
from edge_sdk.learnt import LearntImages
from edge_sdk.networks.checkpoint import Checkpoint
from edge_sdk.training import loader, loop, restraint, selection
from edge_sdk.training.augment.scenes import Scenes
from edge_sdk.training.distributed import World
from edge_sdk.training.losses.detection import DetectionLoss
from edge_sdk.training.setup import Start, new_state
from edge_sdk.training.state import TrainState
from edge_sdk.workflow.training import _default_run

CPU = torch.device("cpu")
SMALL_PARENT = STORED / "checkpoint-1.safetensors"


def only(label, samples):
    return [replace(sample, boxes=tuple(box for box in sample.boxes if box.name == label)) for sample in samples]


def batch_for(state, sampler):
    return next(loader.batches(Scenes(sampler, state.spec, 96, 0), 0, 4, World(CPU), workers=0))


def learn(state, batch, steps):
    loss = DetectionLoss(state.spec.head, "ciou", LABELS, torch.ones(3))
    for _ in range(steps):
        state.step(state.learner, batch, loss, 0.1)
    return state.checkpoint(trained_on=1).network


def test_photos_of_one_class_move_boxes_and_leave_every_score_as_it_was(shipped, samples, sampler, caplog):
    state = new_state(Start(parent=shipped), ("mask",), only("mask", samples[0]), CPU)
    assert "no_mask is in 0, incorrect_mask is in 0" in caplog.text
    batch = batch_for(state, sampler)
    before = state.checkpoint(trained_on=1).network(batch.pictures)
    pairs = list(zip(learn(state, batch, 3)(batch.pictures), before, strict=True))
    assert all(torch.equal(new[:, OBJECTNESS:], old[:, OBJECTNESS:]) for new, old in pairs)
    assert not all(torch.equal(new[:, :OBJECTNESS], old[:, :OBJECTNESS]) for new, old in pairs)


@pytest.mark.parametrize(("recipe", "changes"), [("edge", {}), (None, {"teacher": True})])
def test_photos_of_one_class_may_not_train_the_whole_network(shipped, samples, recipe, changes):
    with pytest.raises(EdgeSdkError, match=r"no_mask is in 0.*would make it forget"):
        new_state(Start(parent=shipped, recipe=recipe), ("mask",), only("mask", samples[0]), CPU, **changes)


def test_a_run_may_not_go_on_with_photos_of_one_class(fresh, shipped, samples, tmp_path):
    training, validation = samples
    with pytest.raises(EdgeSdkError, match="too few photos of no_mask and incorrect_mask"):
        loop.train(fresh(Start(parent=shipped)), only("mask", training), validation, tmp_path)


def test_fine_tuning_keeps_the_backbone_the_statistics_and_a_share_of_the_parent(fresh, shipped, sampler):
    state = fresh(Start(parent=shipped))
    saved = learn(state, batch_for(state, sampler), 2).state_dict()
    averaged = state.average.state_dict()
    for name, old in shipped.network.state_dict().items():
        if name.startswith("backbone") or "running" in name:
            assert torch.equal(saved[name], old), name
        elif name.endswith("weight"):
            torch.testing.assert_close(saved[name], old.lerp(averaged[name], restraint.NEW_SHARE))
    assert not torch.equal(saved["levels.1.mix.conv.weight"], shipped.network.levels[1].mix.conv.weight)


def test_the_parent_s_outputs_hold_the_scores(fresh, shipped, sampler, monkeypatch):
    def drift():
        state = fresh(Start(parent=shipped))
        batch = batch_for(state, sampler)
        pairs = zip(learn(state, batch, 8)(batch.pictures), shipped.network(batch.pictures), strict=True)
        return sum(
            ((new - old)[:, OBJECTNESS:].abs().sum(1) * old[:, OBJECTNESS].sigmoid()).sum() for new, old in pairs
        )

    monkeypatch.setattr(restraint, "_LOSS_WEIGHT", 1)
    held = drift()
    monkeypatch.setattr(restraint, "_LOSS_WEIGHT", 0)
    assert held < drift()


def test_scores_that_have_sunk_are_lifted_back_to_the_parent_s(fresh, shipped, sampler, monkeypatch):
    monkeypatch.setattr(restraint, "_SHORTFALL_STEPS", 1)
    state = fresh(Start(parent=shipped), lr=1e-9)
    for head in state.network.heads:
        head.bias.data.unflatten(0, head.layout)[:, OBJECTNESS] -= 2
    batch = batch_for(state, sampler)
    for new, old in zip(learn(state, batch, 1)(batch.pictures), shipped.network(batch.pictures), strict=True):
        torch.testing.assert_close(new, old, atol=0.1, rtol=0)


def record(map50, masked_passes, false_passes):
    return {"map50": map50, "masked_passes": masked_passes, "false_passes": false_passes, "kept": 1}


@pytest.mark.parametrize(
    ("later", "earlier", "is_kept"),
    [
        (record(0.73, 160, 10), record(0.74, 160, 9), True),
        (record(0.70, 160, 9), record(0.74, 160, 9), False),
        (record(0.74, 160, 20), record(0.74, 160, 9), False),
        (record(0.74, 160, 9), record(0.30, 160, 0), True),
        (record(0.74, 160, 9), record(0.74, 20, 0), True),
    ],
    ids=["noise", "lower mAP", "same mAP, more false passes", "the earlier found little", "the earlier passed few"],
)
def test_later_weights_win_unless_they_are_behind_in_map_or_false_passes(later, earlier, is_kept):
    assert selection.holds_its_own(later, [earlier], earlier["map50"], map50_error=0.02) == is_kept


def unproven(change):
    return Difference(0.5 + change, 0.5, change, (-1, 1), worse=False, better=False)


@given(st.floats(-0.5, 0.5), st.floats(-0.5, 0.5), st.floats(-0.5, 0.5))
def test_no_gain_in_map_pays_for_a_worse_door(map50, masked, bare):
    differences = {"map50": unproven(map50), "masked_pass": unproven(masked), "bare_false_pass": unproven(bare)}
    assert selection.is_improvement(differences) == (map50 > 0 and masked >= -0.02 and bare <= 0.02)


def test_the_parent_is_the_best_checkpoint_before_any_epoch_ends(fresh, shipped, samples, tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    monkeypatch.setattr(TrainState, "step", interrupt)
    with pytest.raises(KeyboardInterrupt):
        loop.train(fresh(Start(parent=shipped)), *samples, tmp_path)
    assert Checkpoint.load(tmp_path / loop.BEST).int8 == shipped.int8


def test_a_run_that_does_harm_keeps_the_parent_unless_told_otherwise(run, tmp_path, monkeypatch):
    """It also trains in the data's own folder, which has no split."""
    monkeypatch.chdir(write_split(tmp_path, 10, "yolo"))
    monkeypatch.setattr("edge_export.gate.ALLOWED_DROP", 1)
    monkeypatch.setattr("edge_export.engine.installed_module", lambda: None)
    monkeypatch.setattr("edge_export.exporter.quick_speed", lambda *_: {"p50_ms": 1.0})
    options = ["train", "--data", ".", "--device", "cpu"]
    result = run(*options, "--from", SMALL_PARENT, "--epochs", 1, "--crop", 64, "--batch", 4, "--lr", 1)
    assert "so the starting model is kept" in result.stderr
    parent = Checkpoint.load(SMALL_PARENT)
    kept = Checkpoint.load(tmp_path / "runs" / "train1" / loop.BEST)
    torch.testing.assert_close(kept.network.state_dict(), parent.network.state_dict(), atol=0, rtol=0)
    assert kept.int8["recipe"] == parent.int8["recipe"]
    assert not kept.learnt

    monkeypatch.setattr("edge_export.finish.add_int8_recipe", lambda model, *_: replace(model, int8=kept.int8))
    result = run(*options, "--resume", "--keep-last")
    assert "only because of --keep-last" in result.stderr
    assert "history" not in result.stderr
    tuned = tmp_path / "runs" / "train1" / loop.BEST
    assert json.loads((tuned.parent / loop.HISTORY).read_text())[-1]["kept"]
    learnt = Checkpoint.load(tuned).learnt
    assert len(learnt) == 8

    bundle = Bundle.load(STORED / "bundle-2.edge")
    bundle = replace(bundle, facts=bundle.facts | learnt.to_json())
    exported = workflow.export(bundle, precision="fp32", data=".", output="tuned.edge")
    assert exported.accuracy["fp32"]["images"] == 2
    assert workflow.evaluate(".", "tuned.edge", device="cpu").images == 2


def test_a_child_inherits_its_parent_s_training_images(fresh, shipped, samples, tmp_path):
    learnt = LearntImages.of_files(sample.path for sample in samples[1])
    fresh(Start(parent=replace(shipped, learnt=learnt))).save(tmp_path / loop.STATE)
    state = TrainState.load(tmp_path / loop.STATE, CPU)
    assert LearntImages.stored_in(state.checkpoint(trained_on=1).facts) == state.parent.learnt == learnt


def test_resume_takes_the_run_that_was_saved_last(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(EdgeSdkError, match="no run to resume"):
        _default_run(resume=True)
    for saved, name in enumerate(["train10", "train2"]):
        state = tmp_path / "runs" / name / loop.STATE
        state.parent.mkdir(parents=True)
        state.touch()
        os.utime(state, (saved, saved))
    (tmp_path / "runs" / "train11").mkdir()  # it stopped before its first epoch ended
    assert _default_run(resume=True).name == "train2"
    assert _default_run(resume=False).name == "train12"
