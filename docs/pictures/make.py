"""Makes the manual's pictures by running the product on drawn people: `python -m docs.pictures.make`.

It needs the `[dev]` extra and Chromium.
"""

import argparse
import io
import json
import shutil
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
from PIL import Image
from playwright.sync_api import Browser, Page, expect, sync_playwright

from benchmarks.field import report
from edge_kernels.arrays import Pixels
from edge_kernels.geometry import Size
from edge_sdk import Detector
from edge_sdk.kiosk import EventLog
from edge_sdk.kiosk.event import Event, new_id
from edge_sdk.kiosk.simulator import Actor, Scene, Waypoint, drawn_figure
from edge_sdk.shipped import SHIPPED_BUNDLE
from tests.drawings import write_split
from tests.servers import MJPEG, KioskProcess, ReplayCamera, jpeg_of, mjpeg_part

FOLDER = Path(__file__).parent
CAMERA = Size(800, 480)
CLOSE_CAMERA = Size(1280, 768)  # its boxes are drawn thicker
PANEL = {"width": 800, "height": 480}
TABLET = {"width": 860, "height": 1080}
DESKTOP = {"width": 1100, "height": 800}

_PALETTE_COLOURS = 96
_JPEG_QUALITY = 80
_SCENE_SECONDS = 40
_FPS = 5
_WAIT_MS = 30_000
_REPORT_PHOTOS = 60

# The wall, in BGR and in pixels.
_PAINT = (214, 222, 226)
_SKIRTING = (170, 160, 130)
_SKIRTING_TOP = 340
_WINDOW = ((560, 30), (770, 250))
_SKY = (240, 222, 190)

# The invented day of the operator's page.
_HOUR_SECONDS = 3600
_VISITORS_BY_HOUR = (2, 1, 1, 1, 2, 9, 34, 58, 41, 26, 22, 25, 33, 38, 47, 30, 24, 21, 17, 12, 9, 14, 8, 3)
_VISITS = {("pass",): 0.8, ("no_mask", "pass"): 0.09, ("incorrect_mask", "pass"): 0.05, ("no_mask",): 0.06}
_SECONDS_TO_PUT_ONE_ON = 6


def wall() -> Pixels:
    image = np.full((CAMERA.height, CAMERA.width, 3), _PAINT, np.uint8)
    image[_SKIRTING_TOP:] = _SKIRTING
    cv2.rectangle(image, *_WINDOW, _SKY, cv2.FILLED)
    cv2.rectangle(image, *_WINDOW, (255, 255, 255), thickness=8)
    return image


def arrival(*people: tuple[str, float, float]) -> Scene:
    """Each walks to a place and stays. A person is a label, how far across they stop, and their face's height."""
    actors = []
    for number, (label, x, height) in enumerate(people):
        path = [Waypoint(0.5, x - 0.1, 0.8 * height), Waypoint(1.5, x, height), Waypoint(_SCENE_SECONDS, x, height)]
        actors.append(Actor(drawn_figure(label, seed=number), path))
    return Scene(actors, _SCENE_SECONDS, _FPS, size=CAMERA, wall=wall())


def save_jpeg(name: str, image: Image.Image) -> None:
    image.convert("RGB").save(FOLDER / f"{name}.jpg", quality=_JPEG_QUALITY, optimize=True)


def save_png(name: str, png: bytes) -> None:
    image = Image.open(io.BytesIO(png)).convert("RGB")
    image.quantize(_PALETTE_COLOURS, Image.Quantize.FASTOCTREE).save(FOLDER / f"{name}.png", optimize=True)


def detection() -> None:
    scene = arrival(("mask", 0.19, 0.24), ("incorrect_mask", 0.5, 0.2), ("no_mask", 0.8, 0.22))
    *_, frame = replace(scene, size=CLOSE_CAMERA, seconds=2).frames()
    with Detector() as detector:
        drawn = detector(frame).plot(frame)
    save_jpeg("detection", Image.fromarray(cv2.cvtColor(drawn, cv2.COLOR_BGR2RGB)).resize(CAMERA))


def invented_visits(camera: str, rng: np.random.Generator) -> Iterator[Event]:
    """Over the last day."""
    now = time.time()
    kinds = list(_VISITS)
    for hours_ago in range(len(_VISITORS_BY_HOUR), 0, -1):
        start = now - hours_ago * _HOUR_SECONDS
        count = _VISITORS_BY_HOUR[time.localtime(start).tm_hour]
        for began in np.sort(start + rng.uniform(0, _HOUR_SECONDS - 2 * _SECONDS_TO_PUT_ONE_ON, count)).tolist():
            visit = new_id()
            for revision, verdict in enumerate(kinds[rng.choice(len(kinds), p=list(_VISITS.values()))]):
                yield Event(camera, verdict, visit, revision, score=0.9, time=began + revision * _SECONDS_TO_PUT_ONE_ON)


@contextmanager
def running_kiosk(work: Path) -> Iterator[str]:
    """Gives the address of its pages."""
    with EventLog(work / "events.sqlite") as log:
        log.append(list(invented_visits("front", np.random.default_rng(0))))
    scene = arrival(("mask", 0.32, 0.27), ("no_mask", 0.68, 0.25))
    pieces = [mjpeg_part(jpeg_of(frame)) for frame in scene.frames()]
    with closing(ReplayCamera(pieces, MJPEG, _FPS)) as camera:
        (work / "kiosk.toml").write_text(f'[cameras.front]\nsource = "{camera.url}"\n')
        with closing(KioskProcess(work, "--config", "kiosk.toml")) as kiosk:
            yield f"http://127.0.0.1:{kiosk.port}"


def opened(browser: Browser, address: str, viewport: dict[str, int]) -> Page:
    page = browser.new_page(viewport=viewport)
    page.goto(address)
    return page


def screens(browser: Browser, work: Path) -> None:
    with running_kiosk(work) as address:
        display = opened(browser, address, PANEL)
        expect(display.locator(".tag", has_text="OK, please wait")).to_be_visible(timeout=_WAIT_MS)
        display.wait_for_timeout(2000)  # until they have stopped walking
        save_jpeg("door-display", Image.open(io.BytesIO(display.screenshot())))
        operator = opened(browser, f"{address}/operator", TABLET)
        operator.wait_for_timeout(3000)
        save_png("operator", operator.screenshot())


def evaluation_report(browser: Browser, work: Path) -> None:
    """Made in `work`, so that the page shows short paths."""
    write_split(work / "drawn-people" / "val", _REPORT_PHOTOS)
    shutil.copy(SHIPPED_BUNDLE, work / "door.edge")
    options = ["--data", "drawn-people", "--model", "door.edge", "--report", "report.html"]
    command = [sys.executable, "-m", "edge_sdk.cli", "eval", *options]
    subprocess.run(command, cwd=work, check=True, stdout=subprocess.DEVNULL)
    save_png("report", opened(browser, (work / "report.html").as_uri(), DESKTOP).screenshot())


def main() -> None:
    parser = argparse.ArgumentParser("python -m docs.pictures.make", description=__doc__)
    parser.add_argument("--field", type=Path, help="results.json of benchmarks.field, for the accuracy-latency plot")
    arguments = parser.parse_args()
    if arguments.field:
        save_png("accuracy-latency", report.plot(json.loads(arguments.field.read_bytes())))
    detection()
    with tempfile.TemporaryDirectory() as work, sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        screens(browser, Path(work))
        evaluation_report(browser, Path(work))


if __name__ == "__main__":
    main()
