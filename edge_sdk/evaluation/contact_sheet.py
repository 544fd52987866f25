"""A data set's check as one HTML page, with its labels drawn on a sample of its images."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from itertools import cycle
from pathlib import Path
from typing import Any, TypeVar

import cv2
import numpy as np

from edge_kernels.arrays import Pixels
from edge_sdk.data.check import UNSPLIT
from edge_sdk.data.class_names import MASK_LABELS
from edge_sdk.data.dataset import Dataset
from edge_sdk.data.sample import Sample
from edge_sdk.drawing import colour_of
from edge_sdk.errors import EdgeSdkError
from edge_sdk.evaluation import page
from edge_sdk.evaluation.tables import Table
from edge_sdk.images import read_image

T = TypeVar("T")

# At most, in each section.
_PICTURES = 20
_LINES = 200

_IMAGE_COUNTS = {"images": "images", "no_label_file": "  with no label file", "no_boxes": "  with no boxes"}
_BOX_COUNTS = {"classes": "boxes of {}", "face_sizes": "faces of {} px"}
_IGNORED = "region to ignore"
_IGNORED_COLOUR = (255, 0, 255)  # BGR
# For classes of the user's own, in turn.
_OTHER_COLOURS = ((178, 114, 0), (167, 121, 204), (233, 180, 86), (66, 228, 240), (19, 69, 139), (130, 0, 75))
_SCENE_SIDE = 2 * page.THUMBNAIL  # pixels, so that a small face can be seen


def data_table(report: dict[str, Any]) -> Table:
    """What `data check` counted, with a column for each split."""
    splits = list(report["splits"].values())
    rows: Table = [["", *report["splits"]]]
    for key, title in _IMAGE_COUNTS.items():
        rows.append([title, *(split[key] for split in splits)])
    for key, title in _BOX_COUNTS.items():
        for name in splits[0][key]:
            rows.append([title.format(name), *(split[key][name] for split in splits)])
    rows.append(["regions to ignore", *(split["ignored_regions"] for split in splits)])
    return rows


def render_sheet(dataset: Dataset, report: dict[str, Any]) -> bytes:
    sheet = _Sheet(dataset)
    parts = [page.table(data_table(report)), sheet.class_charts(report["splits"])]
    parts += [_list("Faults", report["faults"]), _list("Warnings", report["warnings"])]
    parts += [sheet.shared(report["shared"]), sheet.unlabelled()]
    parts += [sheet.scenes(split or UNSPLIT, samples) for split, samples in sorted(dataset.splits.items())]
    parts += map(sheet.faces, dataset.classes)
    return page.page(f"Data in {dataset.root}", parts)


class _Sheet:
    def __init__(self, dataset: Dataset) -> None:
        self._dataset = dataset
        self._samples = [sample for samples in dataset.splits.values() for sample in samples]
        others = cycle(_OTHER_COLOURS)
        self._colours = {name: colour_of(name) if name in MASK_LABELS else next(others) for name in dataset.classes}

    def class_charts(self, splits: dict[str, Any]) -> str:
        if not self._colours:
            return ""
        charts = (page.bars(f"Boxes in {name}", split["classes"], self._colours) for name, split in splits.items())
        return page.row(*charts)

    def shared(self, pairs: Sequence[list[str]]) -> str:
        if not pairs:
            return ""
        parts = [page.paragraph("Each pair makes validation scores too high. Remove one of the two, or move it.")]
        if len(pairs) > _PICTURES:
            parts.append(_cut_note(f"The closest {_PICTURES} are shown"))
        for pair in pairs[:_PICTURES]:
            paths = map(Path, pair)
            parts.append(page.gallery(page.figure(_resized(read_image(path)), self._name(path)) for path in paths))
        return page.section(f"Shared between splits: {len(pairs)}", *parts)

    def unlabelled(self) -> str:
        """An image that was forgotten looks just like one of nobody, so each is named."""
        nobody = [sample.path for sample in self._samples if sample.labels is None]
        return self._images(
            "No label file, and taken to show nobody",
            "Training learns all that is in these as background. Label any that has a face.",
            nobody,
        ) + self._images("No labels, and left out", "The warnings say why.", self._dataset.left_out)

    def scenes(self, split: str, samples: Sequence[Sample]) -> str:
        """Whole images, with their boxes drawn."""
        has_ignored = any(box.crowd for sample in samples for box in sample.boxes)
        colours = self._colours | ({_IGNORED: _IGNORED_COLOUR} if has_ignored else {})
        return page.section(f"Images in {split}: {len(samples)}", page.key(colours), _gallery(samples, self._scene))

    def faces(self, name: str) -> str:
        """Boxes of one class, cut out."""
        faces = [
            (sample, index)
            for sample in self._samples
            for index, box in enumerate(sample.boxes)
            if box.name == name and not box.crowd
        ]
        return page.section(f"Labelled {name}: {len(faces)}", _gallery(faces, self._face))

    def _images(self, title: str, advice: str, paths: Sequence[Path]) -> str:
        if not paths:
            return ""
        parts = [page.paragraph(advice), _gallery(paths, self._image)]
        if len(paths) > _PICTURES:
            parts.append(_bullets([self._name(path) for path in paths]))
        return page.section(f"{title}: {len(paths)}", *parts)

    def _image(self, path: Path) -> str:
        try:
            return page.figure(_resized(read_image(path)), self._name(path))
        except EdgeSdkError:
            return page.paragraph(f"{self._name(path)} cannot be read")

    def _scene(self, sample: Sample) -> str:
        image, truth = sample.load(self._dataset.classes)
        picture = _resized(image, _SCENE_SIDE)
        corners = (truth.xyxy * _SCENE_SIDE / max(image.shape[:2])).round().astype(int)
        for (x1, y1, x2, y2), box in zip(corners.tolist(), sample.boxes, strict=True):
            colour = _IGNORED_COLOUR if box.crowd else self._colours[box.name]
            cv2.rectangle(picture, (x1, y1), (x2, y2), colour, 2)
        if sample.boxes:
            return page.figure(picture, self._name(sample.path))
        return page.figure(picture, self._name(sample.path), "no boxes" if sample.labels else "no label file")

    def _face(self, face: tuple[Sample, int]) -> str:
        sample, index = face
        image, truth = sample.load(self._dataset.classes)
        x1, y1, x2, y2 = truth.xyxy[index].astype(int).tolist()
        return page.figure(_resized(image[y1 : y2 + 1, x1 : x2 + 1]), self._name(sample.path))

    def _name(self, path: Path) -> str:
        return str(path.relative_to(self._dataset.root))


def _list(title: str, lines: Sequence[str]) -> str:
    return page.section(f"{title}: {len(lines)}", _bullets(lines)) if lines else ""


def _bullets(lines: Sequence[str]) -> str:
    note = _cut_note(f"The first {_LINES} of {len(lines)} are listed") if len(lines) > _LINES else ""
    return note + page.bullets(lines[:_LINES])


def _cut_note(shown: str) -> str:
    return page.paragraph(f"{shown}. edge-sdk data check --json lists all.")


def _gallery(items: Sequence[T], figure_of: Callable[[T], str]) -> str:
    """A random few, in their order, and the same every time."""
    figures = []
    for index in sorted(np.random.default_rng(0).permutation(len(items))[:_PICTURES].tolist()):
        with suppress(EdgeSdkError):  # it is among the faults
            figures.append(figure_of(items[index]))
    note = page.paragraph(f"{len(figures)} of the {len(items)} are pictured.") if len(figures) < len(items) else ""
    return note + page.gallery(figures)


def _resized(image: Pixels, longest_side: int = page.THUMBNAIL) -> Pixels:
    height, width = image.shape[:2]
    size = [max(1, side * longest_side // max(width, height)) for side in (width, height)]
    return np.asarray(cv2.resize(image, size, interpolation=cv2.INTER_AREA), np.uint8)
