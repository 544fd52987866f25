"""Each of the papers' networks learns, exports and runs."""

from dataclasses import replace

import cv2
import numpy as np
import pytest
import torch
from drawings import LABELS, voc_xml
from overfitting import overfit
from plugin_graphs import assert_plugin_graph_equals_plain

from benchmarks.papers.__main__ import main as run_ladders
from benchmarks.papers.records import load_records
from edge_export.calibrate import calibrate
from edge_export.convert import Conversion, convert
from edge_export.trace import Traced
from edge_kernels.geometry import Size
from edge_sdk import Detector
from edge_sdk.bundle import Bundle
from edge_sdk.data.dataset import Dataset
from edge_sdk.evaluation.scoring import evaluate
from edge_sdk.media.drawn_people import picture
from edge_sdk.networks import ai_yolo, yolo_msm
from edge_sdk.networks.attention import Attention, SkSelect
from edge_sdk.networks.blocks import Predict
from edge_sdk.networks.checkpoint import Checkpoint
from edge_sdk.networks.registry import build_network
from edge_sdk.runtime.tensorrt.library import installed_module
from edge_sdk.spec import ModelSpec
from edge_sdk.workflow.exporting import export

SIZE = Size(128, 128)
WIDTH = 0.125
PAPER_NETWORKS = [*ai_yolo.VARIANTS, *yolo_msm.VARIANTS]


def has_a_few_large_faces(sample):
    widths = [x2 - x1 for x1, _, x2, _ in (box.xyxy for box in sample.boxes)]
    return len(widths) in (2, 3) and min(widths) > 40


def modules_of_type(network, kind):
    return {name for name, module in network.named_modules() if isinstance(module, kind)}


@pytest.mark.parametrize("arch", ["yolov3", "ai-yolo", "yolo-msm"])
def test_a_few_drawings_are_learnt_and_survive_int8(arch, dataset, tmp_path, monkeypatch):
    monkeypatch.setattr("edge_export.calibrate.PROBES", 2)
    samples = Dataset.load(dataset).splits["train"][:4]
    overfit(arch, samples, 160, SIZE, WIDTH).save(tmp_path / "x.safetensors")
    checkpoint = Checkpoint.load(tmp_path / "x.safetensors")
    assert evaluate(checkpoint, samples).map50 > 0.9
    same = Dataset(dataset, LABELS, {"train": samples, "val": samples})
    accuracy = convert(checkpoint, Conversion(data=same)).facts["accuracy"]
    assert min(accuracy["cpu"]["map50"], accuracy["gpu"]["map50"]) > 0.9


@pytest.mark.parametrize("arch", ["ai-yolo", "yolo-msm"])
def test_a_few_photographs_are_learnt(arch, photos):
    samples = list(filter(has_a_few_large_faces, Dataset.load(photos / "wmd2").splits["train"]))[:6]
    assert evaluate(overfit(arch, samples, 200, SIZE, WIDTH), samples).map50 > 0.9


@pytest.mark.parametrize("arch", PAPER_NETWORKS)
def test_exports_with_parity_and_builds_plans(arch, dataset, tmp_path, monkeypatch):
    torch.manual_seed(0)
    network = build_network(arch, 3, WIDTH)
    frame = picture(SIZE)
    with torch.no_grad():
        for _ in range(20):  # gives batch normalisation real statistics, so that the outputs depend on the picture
            network(torch.from_numpy(np.stack([frame, 255 - frame, frame[::-1]])))
    checkpoint = Checkpoint(ModelSpec(arch, LABELS, network.head, (SIZE, Size(160, 96)), width=WIDTH), network.eval())
    traced = Traced(checkpoint)
    assert traced.drift < 1e-3
    assert set(traced.attention_blocks) == modules_of_type(network, Attention)
    assert set(traced.sk_selects()) == modules_of_type(network, SkSelect)
    assert traced.heads == {f"{name}/Conv" for name in modules_of_type(network, Predict)}

    monkeypatch.setattr("edge_export.trace.Traced", lambda _: traced)
    monkeypatch.setattr("edge_export.calibrate.quantisable", lambda _: [])  # the layer search has a test of its own
    recipe = calibrate(traced, Dataset.load(dataset).splits["train"]).recipe
    checkpoint = replace(checkpoint, int8={"recipe": vars(recipe), "accuracy": None})
    for precision in ("fp16", "int8"):
        result = export(checkpoint, precision=precision, output=tmp_path / "x.edge")
        assert result.engine or installed_module() != "tensorrt_rtx"
        with Detector(result.bundle, device="cpu", conf=0) as detector:
            assert len(detector(frame))
    assert min(result.int8_share.values()) >= 0.7
    plugins, _ = assert_plugin_graph_equals_plain(Bundle.load(result.bundle), 0.02, "fp16")
    assert plugins.count("EdgeSkSelect") == len(modules_of_type(network, SkSelect))


def test_one_command_runs_both_ladders_and_gis(dataset, tmp_path, capsys, monkeypatch):
    monkeypatch.setattr("edge_sdk.training.setup._ANCHOR_SCENES", 30)
    small = tmp_path / "data"
    small.mkdir()
    for number in range(4):
        cv2.imwrite(str(small / f"{number}.png"), picture(Size(100 + number, 100)))
        (small / f"{number}.xml").write_text(voc_xml([("mask", (10, 33, 32, 58))]))
    run_ladders(["--data", str(small), "--epochs", "2", "--width", "0.0625", "--crop", "64", "-o", str(tmp_path)])
    results = {record.name: record.figures for record in load_records(tmp_path / "records")}
    assert set(results) == {*PAPER_NETWORKS, "yolo-msm+gis"}
    assert {name for name, row in results.items() if "robustness" in row} == {"yolo-msm", "yolo-msm+gis"}
    assert capsys.readouterr().out.count("cannot be told") == 11  # no step has a second seed
