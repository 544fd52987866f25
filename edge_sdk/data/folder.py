"""Finds the images under a folder, and pairs each with its labels."""

import logging
import os
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path

from edge_sdk.data.formats import YOLO_NAME_FILES, read_coco, read_voc, read_yolo, read_yolo_names
from edge_sdk.data.sample import Sample
from edge_sdk.errors import EdgeSdkError
from edge_sdk.files import walk
from edge_sdk.images import IMAGE_SUFFIXES

log = logging.getLogger(__name__)

_CONTAINERS = frozenset({"images", "jpegimages", "labels", "annotations"})
_NOT_LABELS = frozenset({"classes", "train", "val", "valid", "test", "trainval", "readme", "license", "requirements"})
_FAULTS_SHOWN = 10


def read_folder(root: Path) -> list[Sample]:
    """Every image with its boxes. Raises one error that lists the faulty labels, if there are any."""
    if not root.is_dir():
        raise EdgeSdkError(f"{root} is not a folder")
    files = walk(root)
    images = [path for path in files if path.suffix.lower() in IMAGE_SUFFIXES]
    if not images:
        raise EdgeSdkError(f"{root} holds no images")

    faults: list[str] = []
    if voc := [path for path in files if path.suffix.lower() == ".xml"]:
        labelled = [Sample(image, tuple(read_voc(path, faults))) for image, path in _pair(root, images, voc, faults)]
    elif not (labelled := list(_coco_samples(files, images, faults))) and not faults:
        labelled = list(_yolo_samples(root, files, images, faults))
    if faults:
        raise EdgeSdkError("\n  ".join([f"{len(faults)} label fault(s) in {root}:", *faults[:_FAULTS_SHOWN]]))
    if not labelled:
        raise EdgeSdkError(f"{root} holds no Pascal VOC (.xml), COCO (.json) or YOLO (.txt) labels")

    samples = {sample.path: sample for sample in labelled}
    if bare := len(images) - len(samples):
        log.warning("%d of the %d images in %s have no labels, and count as showing nobody", bare, len(images), root)
    return [samples.get(image, Sample(image)) for image in images]


def _key(root: Path, path: Path) -> tuple[str, ...]:
    """What an image and its label file have in common: their place, less the folders that keep them apart."""
    return (*(part for part in path.parent.relative_to(root).parts if part.lower() not in _CONTAINERS), path.stem)


def _pair(root: Path, images: list[Path], labels: list[Path], faults: list[str]) -> Iterator[tuple[Path, Path]]:
    by_key = defaultdict(list)
    for image in images:
        by_key[_key(root, image)].append(image)
    taken: dict[Path, Path] = {}
    for path in labels:
        matches = by_key[_key(root, path)]
        if len(matches) != 1:
            faults.append(f"{path}: {len(matches) or 'no'} images have this name")
        elif taken.setdefault(matches[0], path) != path:
            faults.append(f"{path}: {taken[matches[0]]} labels the same image")
        else:
            yield matches[0], path


def _yolo_samples(root: Path, files: list[Path], images: list[Path], faults: list[str]) -> Iterator[Sample]:
    stems = {image.stem for image in images}
    texts = [path for path in files if path.suffix.lower() == ".txt"]
    texts = [path for path in texts if path.stem in stems or path.stem.lower().split(".")[0] not in _NOT_LABELS]
    names: dict[Path, list[str]] = {}
    for image, path in _pair(root, images, texts, faults):
        if path.parent not in names:
            names[path.parent] = read_yolo_names(_nearest_names(root, path))
        yield Sample(image, tuple(read_yolo(path, names[path.parent], faults)), relative=True)


def _nearest_names(root: Path, label: Path) -> Path:
    """The class list beside a label file or above it, up to the folder that holds `root`."""
    inside = (root / folder for folder in label.relative_to(root).parents)
    for folder in (*inside, root.absolute().parent):
        for name in YOLO_NAME_FILES:
            if (folder / name).is_file():
                return folder / name
    raise EdgeSdkError(f"YOLO labels such as {label} need class names: add classes.txt or data.yaml to {root}")


def _coco_samples(files: list[Path], images: list[Path], faults: list[str]) -> Iterator[Sample]:
    by_name = defaultdict(list)
    for image in images:
        by_name[image.name].append(image)
    taken: dict[Path, Path] = {}
    for path in (path for path in files if path.suffix.lower() == ".json"):
        for name, boxes in read_coco(path, faults).items():
            parts = Path(name).parts or ("",)
            # Where images share a name, take the one that the JSON's own path, folder or name points at.
            ranks = {
                image: (
                    image.parts[-len(parts) :] == parts,
                    len(os.path.commonpath([image, path])),
                    any(path.stem.endswith(part) for part in image.parts[-3:-1]),
                )
                for image in by_name[parts[-1]]
            }
            matches = [image for image, rank in ranks.items() if rank == max(ranks.values())]
            if len(matches) != 1:
                faults.append(f"{path}: {len(matches) or 'no'} images are named {name}")
            elif taken.setdefault(matches[0], path) != path:
                faults.append(f"{path}: {taken[matches[0]]} also labels {name}")
            else:
                yield Sample(matches[0], tuple(boxes))
