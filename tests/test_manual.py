"""Runs the manual's examples, and follows its links."""

import json
import re
import shlex
import shutil
import subprocess
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import click
import cv2
import pytest
from doorway_video import SECONDS_PER_VISIT, VISITORS, write_video, write_visits
from drawings import scene, write_dataset
from servers import KioskProcess, until
from toolchain import TESTS

from edge_kernels.geometry import Size
from edge_sdk import kiosk
from edge_sdk.cli import cli
from edge_sdk.kiosk.simulator import Scene, Setting, drawn_figure
from edge_sdk.kiosk.simulator.trials import bare_companion_leaves
from edge_sdk.shipped import SHIPPED_BUNDLE

ROOT = TESTS.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("edge_sdk/models/*.md")]
DOOR_PAGE = ROOT / "docs" / "door.md"
WALKTHROUGH = ROOT / "docs" / "walkthrough.md"
TRAINING_MINUTES = 0.002

pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    """The arguments of each `edge-sdk` command in the page's shell examples."""
    script = "".join(blocks(page, "sh")).replace("\\\n", "")
    lines = script.replace(" && ", "\n").splitlines()
    matches = (re.search(r"(?:^edge-sdk|-m edge_sdk\.cli) (.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in matches if match]


@pytest.fixture
def working_folder(tmp_path, monkeypatch):
    """With the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    picture, _ = scene()
    cv2.imwrite("door.jpg", picture)
    shutil.copy(SHIPPED_BUNDLE, "door.edge")
    write_dataset(tmp_path / "my-site")
    monkeypatch.setattr("edge_export.calibrate.PROBES", 1)
    monkeypatch.setattr("edge_export.calibrate.quantisable", lambda _: [])  # the layer search has a test of its own


@pytest.mark.parametrize(
    "page", [page for page in PAGES if page != DOOR_PAGE and blocks(page, "python")], ids=lambda page: page.name
)
def test_python_examples_find_the_mask(page, working_folder, capsys):
    picture, _ = scene()
    for example in blocks(page, "python"):
        exec(example, {"frame": picture})
        assert re.search(r"\b(mask|pass)\b", capsys.readouterr().out)


@pytest.mark.parametrize("bare_face_leaves", [True, False])
@pytest.mark.parametrize("example", blocks(DOOR_PAGE, "python"), ids=["for", "async for", "gate alone"])
def test_a_door_example_opens_only_once_the_bare_face_has_left(example, bare_face_leaves, tmp_path, monkeypatch):
    masked = drawn_figure("mask")
    doorway = bare_companion_leaves(Setting([masked], drawn_figure("no_mask", 1), masked, fps=5)).scene
    if not bare_face_leaves:
        doorway = replace(doorway, seconds=1.4)
    monkeypatch.chdir(tmp_path)
    write_video("camera.avi", doorway)
    real_kiosk = kiosk.Kiosk
    real_camera = kiosk.Camera
    monkeypatch.setattr(kiosk, "Camera", lambda _: real_camera("camera.avi"))
    monkeypatch.setattr(  # paced, so that the door is still open when the example looks
        kiosk, "Kiosk", lambda names, **options: real_kiosk(dict.fromkeys(names, "camera.avi"), paced=True, **options)
    )
    calls = []
    exec(example, {"open_door": lambda: calls.append("open"), "close_door": lambda: calls.append("close")})
    assert ("open" in calls) == bare_face_leaves
    if "close_door" in example:
        assert calls[-1] == "close"


def run_briefly(run, arguments):
    result = run(*(TRAINING_MINUTES if before == "--minutes" else word for before, word in pairwise(["", *arguments])))
    assert all(Path(word).exists() for word in arguments if word.endswith((".edge", ".html")))
    return result


@pytest.mark.parametrize("name", ["evaluation.md", "export.md"])
def test_shell_examples_run_in_order(name, working_folder, run):
    """Other tests run those of the README, the kiosk and torchrun. The walk-through has those of data and training."""
    for arguments in commands(ROOT / "docs" / name):
        run_briefly(run, arguments)


def correct_labels(site):
    """As a labeller would, who knows each visitor's class, and exports COCO."""
    for path in site.glob("annotations/*.json"):
        coco = json.loads(path.read_text())
        category_ids = {category["name"]: category["id"] for category in coco["categories"]}
        visitor_in = {image["id"]: VISITORS[int(image["seconds"] // SECONDS_PER_VISIT)] for image in coco["images"]}
        faces = [box for box in coco["annotations"] if box["score"] > 0.4]
        corrected = [box | {"category_id": category_ids[visitor_in[box["image_id"]]]} for box in faces]
        path.write_text(json.dumps(coco | {"info": {}, "annotations": corrected}))


def test_the_walk_through_leads_from_video_to_a_swapped_model(working_folder, run, tmp_path):
    shutil.rmtree("my-site")
    Path("video").mkdir()
    write_visits(Path("video/door.avi"))
    from_video, *steps, (_, _, *kiosk_options) = commands(WALKTHROUGH)
    run(*from_video)
    correct_labels(Path("my-site"))
    for arguments in steps:
        assert "model-labelled" not in run_briefly(run, arguments).output

    camera = write_video(Path("empty.avi"), Scene([], seconds=300, fps=1, size=Size(64, 48)))
    with closing(KioskProcess(tmp_path, camera, *kiosk_options)) as kiosk:
        subprocess.run(["sh", "-ec", blocks(WALKTHROUGH, "sh")[-1]], check=True)
        until(lambda: "model_swapped" in kiosk.values("state"), 120)
    assert Path("door.edge").read_bytes() == Path("candidate.edge").read_bytes()


@pages
def test_every_command_has_its_options(page):
    for name, *arguments in commands(page):
        command = cli.commands[name]
        if isinstance(command, click.Group):
            command = command.commands[arguments.pop(0)]
        assert command.make_context(name, arguments).args == []


def anchors_of(page):
    headings = [line for line in page.read_text(encoding="utf-8").splitlines() if line.startswith("#")]
    return [re.sub(r"[^\w -]", "", heading).strip().lower().replace(" ", "-") for heading in headings]


@pages
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        target = page.parent / (file or page.name)
        assert target.exists(), file
        assert not anchor or anchor in anchors_of(target), f"{file}#{anchor}"
