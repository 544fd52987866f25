import json
import os
import subprocess
import sys

import cv2
import pytest
from drawings import scene

from edge_sdk import diagnosis
from edge_sdk.images import read_image
from edge_sdk.shipped import SHIPPED_CHECKPOINT

VIDEO_SIZE = (160, 120)


@pytest.fixture
def media(tmp_path):
    """A folder with two images of one name, and a video."""
    for name in ("a/x.jpg", "b/x.jpg"):
        (tmp_path / "in" / name).parent.mkdir(parents=True)
        cv2.imwrite(str(tmp_path / "in" / name), scene()[0])
    video = cv2.VideoWriter(str(tmp_path / "in" / "clip.avi"), cv2.VideoWriter.fourcc(*"MJPG"), 5, VIDEO_SIZE)
    for seed in range(20):
        video.write(scene(*VIDEO_SIZE, seed=seed)[0])
    video.release()
    return tmp_path / "in"


def test_detect_gives_a_line_for_each_image_and_frame_and_saves_copies(run, media, tmp_path):
    lines = run("detect", media, "--save", tmp_path / "out", "--json")
    assert [line.get("frame") for line in lines] == [None, None, *range(20)]
    assert lines[0]["source"] == str(media / "a" / "x.jpg")
    assert {face["label"] for face in lines[0]["detections"]} == {"mask", "no_mask"}
    assert set(lines[0]["detections"][0]) == {"xyxy", "score", "label"}
    assert cv2.absdiff(read_image(tmp_path / "out" / "b" / "x.jpg"), read_image(media / "b" / "x.jpg")).max() > 100
    assert len(run("detect", tmp_path / "out" / "clip.mp4", "--json")) == 20


def test_copies_overwrite_neither_each_other_nor_a_source(run, media, tmp_path):
    run("detect", media / "a" / "x.jpg", media / "b" / "x.jpg", "--save", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["x-2.jpg", "x.jpg"]
    assert "would overwrite" in run("detect", media, "--save", media, status=1).stderr


def test_a_bad_file_is_reported_and_the_rest_go_on(run, media):
    (media / "a" / "bad.png").write_text("text")
    clip = (media / "clip.avi").read_bytes()
    (media / "clip.avi").write_bytes(clip[: len(clip) // 2])
    result = run("detect", media, "--save", media.parent / "out", status=1)
    assert sorted(path.name for path in (media.parent / "out").iterdir()) == ["a", "b"]
    assert "bad.png is not an image" in result.stderr
    assert "clip.avi is damaged" in result.stderr
    assert "x.jpg: 1 " in result.stdout


def test_each_file_in_a_folder_is_read_or_named(run, media, tmp_path):
    (media / "clip.avi").unlink()
    cv2.imwrite(str(media / "scan.ppm"), scene()[0])
    (media / "a" / "x.jpg").rename(media / "download")
    (media / "phone.heic").write_bytes(b"\0\0\0\x18ftypheic\0\0\0\0mif1heic")
    (media / "notes.txt").write_text("A note.\n" * 200)
    result = run("detect", media, "--save", tmp_path / "out", status=1)
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["b", "download.jpg", "scan.ppm.jpg"]
    assert "phone.heic is in the HEIC format" in result.stderr
    assert f"not an image or a video: {media / 'notes.txt'}" in result.stderr


def test_a_webcam_that_stops_is_an_error(run, media, monkeypatch):
    clip = cv2.VideoCapture(str(media / "clip.avi"))
    monkeypatch.setattr(cv2, "VideoCapture", lambda name, real=cv2.VideoCapture: clip if name == 3 else real(name))
    result = run("detect", "3", "--save", media / "out", status=1)
    assert run("detect", media / "out" / "camera3.mp4", "--json")
    assert "3 frame 19: " in result.stdout
    assert "camera 3 stopped giving frames after 20" in result.stderr


def test_paths_in_any_script_under_the_c_locale(tmp_path):
    path = tmp_path / "입구 é" / "口罩 1.jpg"
    path.parent.mkdir()
    path.write_bytes(cv2.imencode(".jpg", scene()[0])[1].tobytes())
    command = [sys.executable, "-m", "edge_sdk.cli", "detect", path, "--save", tmp_path / "出", "--json"]
    done = subprocess.run(command, capture_output=True, env={**os.environ, "LC_ALL": "C"}, check=True)
    assert json.loads(done.stdout)["source"] == str(path)
    assert (tmp_path / "出" / path.name).is_file()


def test_bench(run, media):
    (report,) = run("bench", "--runs", 5, "--batch", 2, "--device", "cpu", "--json")
    assert 0 < report["p50_ms"] <= report["p95_ms"] <= report["p99_ms"]
    assert (report["frame_sizes"], list(report["stages"])) == (["1280x720"], ["letterbox", "network", "decode_nms"])
    assert min(report["fps"], report["peak_memory_mb"], report["faces_per_frame"], report["hardware"]["cores"]) > 0
    assert "160x120" in run("bench", "--runs", 2, "--source", media / "clip.avi").stdout


def test_info_agrees_for_a_bundle_a_checkpoint_and_an_architecture(run):
    reports = [run("info", *arguments, "--json")[0] for arguments in ([], [SHIPPED_CHECKPOINT], ["--arch", "edge3"])]
    assert len({(report["parameters"], report["gflops"]) for report in reports}) == 1
    assert "640x384, 384x384, 384x640" in run("info").stdout


def test_doctor_on_a_jetson_with_the_wrong_packages(run, monkeypatch):
    monkeypatch.setattr(diagnosis, "jetson_release", lambda: 36)
    monkeypatch.setattr(diagnosis, "gpu_is_present", lambda: True)
    monkeypatch.setattr(diagnosis, "count_gpus", lambda: (0, "cuda-bindings is not installed"))
    monkeypatch.setattr(diagnosis, "installed_module", lambda: None)
    monkeypatch.setattr(diagnosis, "_version", {"opencv-python": "4.12"}.get)
    (report,) = run("doctor", "--json", status=1)
    fixes = {check["name"]: check["fix"] for check in report["checks"]}
    assert fixes["opencv"] == "pip uninstall opencv-python"
    assert 'pip install ".[jetpack6]"' in fixes["gpu"]
    assert "python3-libnvinfer" in fixes["tensorrt"]
    assert fixes["shipped model"] is None


@pytest.mark.parametrize(
    ("arguments", "status", "cause"),
    [
        ("detect gone.jpg", 1, "not a file, a folder or a webcam"),
        ("detect . --conf nan", 2, "finite"),
        ("detect . --precision int4", 2, "int8"),
        ("detect .", 1, "no images or videos"),
        ("bench --device tpu", 2, "cuda:N"),
        ("bench --device cuda:77", 1, "cannot run on cuda:77"),
        ("bench --model gone.edge", 1, "No such file"),
        ("eval --data gone", 1, "not a folder"),
        ("eval --data . --class-map x", 2, "NAME=LABEL"),
        ("export --int8 --fp16", 2, "give one of"),
        ("export --size big", 2, "WIDTHxHEIGHT"),
        ("export -o model.safetensors", 2, "ends in .edge"),
        ("export gone.safetensors", 1, "no such file"),
        ("info --arch resnet", 1, "choose from edge"),
        ("train --data . --epochs 1 --minutes 1", 2, "not both"),
        ("train --data .", 1, "no images"),
    ],
)
def test_a_mistake_gets_one_clear_message(run, tmp_path, monkeypatch, arguments, status, cause):
    monkeypatch.chdir(tmp_path)
    result = run(*arguments.split(), status=status)
    assert cause in result.stderr
    assert (result.stdout, result.stderr.count("Error:"), list(tmp_path.iterdir())) == ("", 1, [])
