import numpy as np
import pytest

from benchmarks.papers.__main__ import main, plan
from benchmarks.papers.ladders import LADDER_OF, LADDERS
from benchmarks.papers.records import Record, load_records
from benchmarks.papers.verdicts import FAILS, HOLDS, UNKNOWN, verdicts
from edge_sdk import EdgeSdkError
from edge_sdk.evaluation.matches import ClassMatches, weighted_map

IMAGES = 400
_, YOLO_MSM = LADDERS


def record(recall):
    """Of a run that finds the one face in that share of the images, and nothing else."""
    found = np.arange(round(recall * IMAGES))
    matches = ClassMatches(found, np.ones(len(found)), np.ones(len(found), bool), np.ones(IMAGES, int))
    return Record("run", 0, {}, {"map50": recall}, {"mask": matches})


def texts(**recalls):
    runs = {name.replace("_", "-"): list(map(record, seeds)) for name, seeds in recalls.items()}
    return {verdict.step.adds: verdict.text for verdict in verdicts(YOLO_MSM, runs)}


def test_the_full_trial_has_eleven_runs_and_three_seeds_at_each_end():
    runs = plan(list(LADDER_OF), seeds=3)
    assert len(runs) == len(set(runs)) == 19
    assert [name for name, seed in runs if seed == 2] == ["yolov3", "ai-yolo", "yolov5s", "yolo-msm"]


def test_a_claim_holds_if_its_gain_is_sure_and_fails_only_if_the_paper_s_gain_is_ruled_out():
    steady = [0.5, 0.5025, 0.4975]
    result = texts(yolov5s=steady, yolo_m1=[0.6], yolo_m2=[0.6], yolo_m3=[0.6], yolo_msm=steady)
    assert result == {"MSR": HOLDS, "MSR-CCSA": FAILS, "ER-CCSA": UNKNOWN, "ER-PCSA": FAILS, "All four": FAILS}


def test_one_lucky_seed_proves_nothing():
    assert texts(yolov5s=[0.5], yolo_m1=[0.6]) == {"MSR": UNKNOWN}
    assert texts(yolov5s=[0.4, 0.5, 0.6], yolo_m1=[0.6]) == {"MSR": UNKNOWN}


def test_a_trial_goes_on_from_its_records_alone_and_refuses_another_budget(dataset, tmp_path, monkeypatch, capsys):
    def trial(output, *options):
        budget = ["--epochs", 1, "--width", 0.125, "--crop", 64, "--device", "cpu"]
        places = ["--data", dataset, "--score-on", dataset, "--records", tmp_path / "records", "-o", tmp_path / output]
        main(list(map(str, [*budget, *places, *options])))

    monkeypatch.setattr("edge_sdk.training.setup._ANCHOR_SCENES", 20)
    trial("first", "--only", "yolov5s")
    trial("second", "--only", "yolov5s", "yolo-m1")
    assert [path.name for path in (tmp_path / "second").glob("yolo*")] == ["yolo-m1-0"]
    assert "MSR" in capsys.readouterr().out
    for each in load_records(tmp_path / "records"):
        stored_map, _ = weighted_map(each.matches, np.ones((1, each.images)))
        assert stored_map.item() == pytest.approx(each.figures["map50"])
    with pytest.raises(EdgeSdkError, match="another budget"):
        trial("third", "--epochs", 2)
    with pytest.raises(EdgeSdkError, match="holds a run with another budget"):
        trial("first", "--only", "yolov5s", "--paper-recipes", "--records", tmp_path / "no records")
    with pytest.raises(EdgeSdkError, match="two have the same"):
        trial("first", "--score-on", tmp_path / dataset.name)
