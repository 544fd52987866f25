"""Files of each format version, as the release that introduced it wrote them. The event log's test is in kiosk/."""

import json
import shutil

import numpy as np
import pytest
import torch
from plugin_graphs import assert_plugin_graph_equals_plain
from toolchain import STORED

from edge_sdk import Detector
from edge_sdk.bundle import Bundle
from edge_sdk.data.dataset import Dataset
from edge_sdk.media import drawn_people
from edge_sdk.training import loop
from edge_sdk.training.state import TrainState
from edge_sdk.workflow.loading import load_model

# The three highest scores that each file gave for the self-test's picture.
BEST_SCORES = json.loads((STORED / "scores-1.json").read_text())
BEST_SCORES["bundle-2.edge"] = BEST_SCORES["bundle-1.edge"]  # it was exported from the same checkpoint


def best_scores(model):
    with Detector(model, device="cpu", conf=0.001) as detector:
        return detector(drawn_people.picture(detector.spec.sizes[0])).scores[:3]


@pytest.mark.parametrize("name", ["bundle-1.edge", "bundle-2.edge", "checkpoint-1.safetensors"])
def test_a_stored_model_gives_what_it_gave(name):
    model = load_model(STORED / name)
    np.testing.assert_allclose(best_scores(model), BEST_SCORES[name], rtol=0.05)
    assert model.spec.classes == ("mask", "no_mask", "incorrect_mask")
    assert model.facts["accuracy"]["cpu"]["images"] == 6


def test_a_bundle_of_format_1_serves_its_own_precision_alone():
    bundle = Bundle.load(STORED / "bundle-1.edge")
    assert bundle.gpu_precisions == bundle.cpu_precisions == ("int8",)
    assert bundle.gpu_graph("int8", plugins=True) == bundle.files["gpu-plugins.onnx"]


def test_a_bundle_of_format_2_holds_whole_graphs_and_its_float_network(run, tmp_path):
    bundle = Bundle.load(STORED / "bundle-2.edge")
    for precision in ("int8", "fp16"):
        assert_plugin_graph_equals_plain(bundle, 0.01, precision)
    run("export", STORED / "bundle-2.edge", "--fp32", "-o", tmp_path / "x.edge")
    np.testing.assert_allclose(best_scores(tmp_path / "x.edge"), BEST_SCORES["checkpoint-1.safetensors"], rtol=0.01)


def test_a_checkpoint_of_format_1_exports_with_its_own_recipe(run, tmp_path):
    (report,) = run("export", STORED / "checkpoint-1.safetensors", "--int8", "-o", tmp_path / "x.edge", "--json")
    assert report["accuracy_source"] == "stored"
    np.testing.assert_allclose(best_scores(tmp_path / "x.edge"), BEST_SCORES["bundle-1.edge"], rtol=0.1)


def test_a_run_of_format_1_resumes(dataset, tmp_path):
    cpu = torch.device("cpu")
    state = TrainState.load(shutil.copy(STORED / "state-1.safetensors", tmp_path / loop.STATE), cpu)
    done = len(state.position.history)
    loop.train(state, *Dataset.load(dataset).for_training(), tmp_path)
    assert len(state.position.history) == state.settings.epochs == done + 1


@pytest.mark.parametrize("arch", ["edge", "edge2"])
def test_a_checkpoint_that_once_shipped_exports_and_finds_each_drawn_face(run, tmp_path, arch):
    run("export", STORED / f"{arch}-1.safetensors", "--int8", "-o", tmp_path / "x.edge")
    with Detector(tmp_path / "x.edge", device="cpu") as detector:
        faces = detector(drawn_people.picture(detector.spec.sizes[0]))
    assert detector.spec.arch == arch
    assert sorted(faces.labels) == sorted(detector.classes)
