"""The last good model, `kiosk --check`, the systemd unit and frozen programs."""

import hashlib
import json
import runpy
import shutil
import signal
import subprocess
import sys
import threading
from importlib.metadata import version
from pathlib import Path

import pytest
from servers import LoopbackServer, begin_reply, free_port, until
from toolchain import TESTS, disk_full_at

from edge_sdk import EdgeSdkError
from edge_sdk.kiosk import Camera, EventLog, Kiosk
from edge_sdk.kiosk.app import timed_waits
from edge_sdk.kiosk.app.config import load_config
from edge_sdk.kiosk.app.model_file import ModelFile
from edge_sdk.packaging.pyinstaller import hook_folders
from edge_sdk.shipped import SHIPPED_BUNDLE

UNIT = TESTS.parent / "edge_sdk" / "kiosk" / "app" / "edge-sdk-kiosk.service"
SHIPPED_HASH = hashlib.sha256(SHIPPED_BUNDLE.read_bytes()).hexdigest()


def health_of(kiosk):
    return json.loads(kiosk.get("/healthz").body)


def load_text(path):
    """Stands in for starting a kiosk on a model."""
    if not path.exists() or not path.read_text().startswith("good"):
        raise EdgeSdkError(f"{path.name} is bad")
    return path.read_text()


@pytest.fixture
def check(run, tmp_path, monkeypatch):
    monkeypatch.setattr("os.nice", lambda _: None)  # it would slow all later tests

    def findings(config, port, status):
        (tmp_path / "new.toml").write_text(config)
        (report,) = run("kiosk", "--config", tmp_path / "new.toml", "--port", port, "--check", "--json", status=status)
        return {finding["name"]: (finding["status"], finding["detail"]) for finding in report["checks"]}

    return findings


def test_a_kiosk_restarts_on_its_last_good_model_and_can_be_checked_as_it_runs(
    app, http_camera, broker, check, tmp_path
):
    model = Path(shutil.copy(SHIPPED_BUNDLE, tmp_path / "door.edge"))
    ModelFile(model, tmp_path).start(lambda _: None)
    model.write_bytes(SHIPPED_BUNDLE.read_bytes()[:9999])
    mqtt = broker()
    config = f"""
        model.path = "door.edge"
        mqtt = {{host = "127.0.0.1", port = {mqtt.port}}}
        [cameras.door]
        source = "{http_camera(None, 10).url}"
        open_command = ["true"]
        close_command = ["sh", "-c", "echo >> closed"]
    """
    kiosk = app(config)
    until(lambda: "model_refused" in kiosk.values("state") and health_of(kiosk)["ok"])
    health = health_of(kiosk)
    assert "last good model" in health["faults"]["model file"]
    assert (health["version"], health["model"]["sha256"]) == (version("mask-edge-sdk"), SHIPPED_HASH)
    assert f'model_sha256="{SHIPPED_HASH}"' in kiosk.get("/metrics").body.decode()

    shutil.copy(SHIPPED_BUNDLE, model)
    until(lambda: not health_of(kiosk)["faults"])
    findings = check(config, kiosk.port, status=0)
    assert list(findings) == ["config", "pages", "camera door", "model", "door door", "event log", "mqtt"]
    assert "a kiosk is running" in findings["pages"][1]
    assert (tmp_path / "closed").read_text() == "\n"
    assert not {"offline", "stopped"} & set(mqtt.doors("door"))
    assert "connection was lost" not in kiosk.stderr


@pytest.mark.parametrize("spoil", [Path.unlink, lambda path: path.write_text("half")])
def test_only_the_same_path_s_last_good_model_is_used(tmp_path, spoil):
    path = tmp_path / "door.edge"
    for content in ("good 1", "good 2"):
        path.write_text(content)
        ModelFile(path, tmp_path).start(load_text)
    spoil(path)
    model = ModelFile(path, tmp_path)
    assert model.start(load_text) == "good 2"
    assert model.sha256 == hashlib.sha256(b"good 2").hexdigest()
    assert "door.edge is bad" in model.fault
    with pytest.raises(EdgeSdkError, match=r"typo\.edge"):
        ModelFile(tmp_path / "typo.edge", tmp_path).start(load_text)


def test_a_model_that_cannot_be_copied_runs_with_a_fault(tmp_path):
    (tmp_path / "door.edge").write_text("good")
    model = ModelFile(tmp_path / "door.edge", tmp_path)
    with disk_full_at(0):
        assert model.start(load_text) == "good"
    assert "no copy" in model.fault


def test_a_check_names_every_problem_and_changes_no_file(check, http_camera, owned, tmp_path):
    camera = http_camera()
    camera.mode = "down"
    (tmp_path / "door.edge").write_text("half")
    EventLog(tmp_path / "events.sqlite").close()
    (tmp_path / "events.sqlite").write_bytes((tmp_path / "events.sqlite").read_bytes()[:5000])
    (tmp_path / "new.toml").touch()
    files = set(tmp_path.iterdir())
    other_program = owned(LoopbackServer(lambda request: begin_reply(request, "text/plain")))
    config = f"""
        model.path = "door.edge"
        mqtt = {{host = "127.0.0.1", port = {free_port()}}}
        cameras.typo.source = "missing.mp4"
        cameras.down = {{source = "{camera.url}", open_command = ["./relay"], close_command = ["true"]}}
    """
    findings = check(config, other_program.port, status=1)
    assert [name for name, (status, _) in findings.items() if status != "problem"] == ["config"]
    assert len(findings) == 8
    assert set(tmp_path.iterdir()) == files


def test_a_check_leaves_a_usb_camera_to_the_running_kiosk(check, owned, monkeypatch):
    def answer(request):
        begin_reply(request, "application/json")
        camera = {"device": "/dev/video77", "state": "online", "input_shape": [360, 640, 3]}
        request.wfile.write(json.dumps({"cameras": {"old name": camera}}).encode())

    monkeypatch.setattr("edge_sdk.kiosk.app.check.Camera", None)
    findings = check("cameras.door.source = 77", owned(LoopbackServer(answer)).port, status=0)
    assert findings["camera door"] == ("ok", "the running kiosk has /dev/video77 online")


@pytest.mark.parametrize("config", ["", 'events.path = "events.sqlite"'])
def test_under_systemd_the_log_is_in_the_state_folder(tmp_path, monkeypatch, config):
    monkeypatch.setenv("STATE_DIRECTORY", str(tmp_path / "state"))
    (tmp_path / "kiosk.toml").write_text(config)
    assert load_config(tmp_path / "kiosk.toml").events.path == tmp_path / "state" / "events.sqlite"
    (tmp_path / "events.sqlite").touch()
    assert load_config(tmp_path / "kiosk.toml").events.path == tmp_path / "events.sqlite"


def test_systemd_accepts_the_unit(tmp_path):
    analyze = shutil.which("systemd-analyze") or pytest.skip("needs systemd-analyze")
    unit = tmp_path / UNIT.name
    unit.write_text(UNIT.read_text().replace("/opt/edge-sdk/bin/edge-sdk", sys.executable))
    result = subprocess.run([analyze, "verify", unit], capture_output=True, text=True)
    assert result.returncode == 0
    assert UNIT.name not in result.stderr


def test_on_python_3_10_waiting_threads_are_signalled_when_the_clock_goes_back(monkeypatch, clip):
    signalled = set()
    times = iter(range(10**9, 0, -1000))
    monkeypatch.setattr(timed_waits, "_WAITS_GO_BY_THE_WALL_CLOCK", True)
    monkeypatch.setattr(timed_waits, "time", lambda: next(times))
    monkeypatch.setattr(signal, "pthread_kill", lambda thread, _: signalled.add(thread))
    with Kiosk({"door": clip([None] * 3)}, device="cpu"):
        assert callable(signal.getsignal(signal.SIGURG))
        assert until(lambda: threading.get_ident() in signalled)


def test_a_frozen_program_becomes_its_own_decoder(clip, tmp_path, monkeypatch):
    """The program here runs the hook first, as PyInstaller's does."""
    (hook,) = Path(*hook_folders()).glob("rthooks/*.py")
    program = tmp_path / "program"
    program.write_text(f"#!{sys.executable}\n{hook.read_text()}\nsys.exit('the program itself ran')")
    program.chmod(0o755)
    video = clip([None] * 3)
    monkeypatch.setattr(sys, "frozen", True, raising=False)
    monkeypatch.setattr(sys, "executable", str(program))
    with Camera(video) as camera:
        assert list(camera) == []
        assert "freeze it with PyInstaller" in camera.status.detail

    monkeypatch.setattr(sys, "_edge_sdk_decoder_argument", None, raising=False)  # so that it is removed afterwards
    runpy.run_path(str(hook))
    with Camera(video) as camera:
        assert len(list(camera)) == 3
