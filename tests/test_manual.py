"""Runs the manual's examples, and follows its links."""

import re
import shlex
import shutil
from pathlib import Path

import click
import cv2
import pytest
from drawings import scene, write_dataset
from servers import doorway
from toolchain import TESTS

from edge_sdk import kiosk
from edge_sdk.cli import cli
from edge_sdk.shipped import SHIPPED_BUNDLE

ROOT = TESTS.parent
PAGES = [*ROOT.glob("*.md"), *sorted(ROOT.glob("docs/*.md")), *ROOT.glob("edge_sdk/models/*.md")]
pages = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", "").replace(" && ", "\n").splitlines()
    found = (re.search(r"(?:^edge-sdk|-m edge_sdk\.cli) (.*)", line) for line in lines)
    return [shlex.split(match[1], comments=True) for match in found if match]


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """A working folder with the files that the examples name."""
    monkeypatch.chdir(tmp_path)
    cv2.imwrite("door.jpg", scene()[0])
    shutil.copy(SHIPPED_BUNDLE, "door.edge")
    write_dataset(tmp_path / "my-site")
    monkeypatch.setattr("edge_export.calibrate.PROBES", 1)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_python_examples_find_the_mask(page, desk, monkeypatch, capsys):
    video = cv2.VideoWriter("camera.avi", cv2.VideoWriter.fourcc(*"MJPG"), 30, (640, 360))
    for number in range(30):
        video.write(doorway("mask", number))
    video.release()
    real = kiosk.Kiosk
    monkeypatch.setattr(kiosk, "Kiosk", lambda cameras, **given: real(dict.fromkeys(cameras, "camera.avi"), **given))
    for example in blocks(page, "python"):
        exec(example, {"frame": scene()[0], "open_door": lambda: None})
        assert re.search(r"\b(mask|pass)\b", capsys.readouterr().out)


@pytest.mark.parametrize("name", ["data.md", "training.md", "evaluation.md", "export.md"])
def test_shell_examples_run_in_order(name, desk, run):
    """The README's are run from a wheel, in test_install.py; the kiosk's in kiosk/; torchrun in test_training.py."""
    for arguments in commands(ROOT / "docs" / name):
        if "--batch" not in arguments:
            run(
                *(
                    0.002 if before == "--minutes" else word
                    for before, word in zip(["", *arguments], arguments, strict=False)
                )
            )
            assert all(Path(word).exists() for word in arguments if word.endswith((".edge", ".html")))


@pages
def test_every_command_has_its_options(page):
    for name, *arguments in commands(page):
        command = cli.commands[name]
        if isinstance(command, click.Group):
            command = command.commands[arguments.pop(0)]
        assert command.make_context(name, arguments).args == []


@pages
def test_every_link_leads_somewhere(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        text = (page.parent / (file or page.name)).read_text(encoding="utf-8")
        headings = (re.sub(r"[^\w -]", "", line).strip().lower() for line in text.splitlines() if line.startswith("#"))
        assert not anchor or anchor in [heading.replace(" ", "-") for heading in headings], f"{file}#{anchor}"
