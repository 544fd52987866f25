"""Parsers for single label files. Each adds what is wrong, with its place, to `faults`."""

import json
from collections.abc import Sequence
from pathlib import Path
from xml.etree import ElementTree

import yaml

from edge_sdk.data.sample import Box, checked_box
from edge_sdk.errors import EdgeSdkError
from edge_sdk.files import read_file, read_text

YOLO_NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "classes.names", "obj.names")
_YOLO_SLACK = 1.05  # tools round, and let boxes overshoot a little


def read_voc(path: Path, faults: list[str]) -> list[Box]:
    try:
        root = ElementTree.fromstring(read_file(path))
        if root.tag != "annotation":
            raise ValueError(f"its root is <{root.tag}>, not <annotation>")
    except (ElementTree.ParseError, LookupError, ValueError) as error:
        faults.append(f"{path}: not Pascal VOC XML: {error}")
        return []
    boxes = []
    for number, item in enumerate(root.findall("object"), 1):
        try:
            x1, y1, x2, y2 = (
                _number(item.findtext(f"bndbox/{key}", ""), key) for key in ("xmin", "ymin", "xmax", "ymax")
            )
            boxes.append(checked_box(item.findtext("name", "").strip(), x1, y1, x2, y2))
        except ValueError as error:
            faults.append(f"{path}, object {number}: {error}")
    return boxes


def read_yolo(path: Path, names: Sequence[str], faults: list[str]) -> list[Box]:
    """Boxes in fractions of the image."""
    boxes = []
    for number, line in enumerate(read_text(path).splitlines(), 1):
        if not (fields := line.split()):
            continue
        try:
            if len(fields) != 5:
                raise ValueError(f"expected 5 values (class x y width height), found {len(fields)}")
            index, x, y, width, height = map(_number, fields, ("class", "x", "y", "width", "height"))
            if index not in range(len(names)):
                raise ValueError(f"class {fields[0]} is not one of the {len(names)} named classes")
            if max(x, y, width, height) > _YOLO_SLACK:
                raise ValueError("YOLO values are fractions of the image, and these look like pixels")
            boxes.append(checked_box(names[int(index)], x - width / 2, y - height / 2, x + width / 2, y + height / 2))
        except ValueError as error:
            faults.append(f"{path}:{number}: {error}")
    return boxes


def read_yolo_names(path: Path) -> list[str]:
    if path.suffix not in (".yaml", ".yml"):
        return [line.strip() for line in read_text(path).strip().splitlines()]
    try:
        # BaseLoader builds only strings, lists and dicts, so a class called `no` stays a name.
        names = yaml.load(read_text(path), yaml.BaseLoader)["names"]
        names = [names[str(index)] for index in range(len(names))] if isinstance(names, dict) else names
        if not isinstance(names, list):
            raise TypeError("not a list")
        return [name.strip() for name in names]
    except (yaml.YAMLError, AttributeError, KeyError, TypeError) as error:
        raise EdgeSdkError(f"{path} needs `names:`, a list of classes or a map from 0, 1, ... ({error})") from error


def read_coco(path: Path, faults: list[str]) -> dict[str, list[Box]]:
    """Boxes by image file name; empty for JSON that is about something else."""
    try:
        content = json.loads(read_file(path))
        if not isinstance(content, dict) or "images" not in content:
            return {}
        names = {category["id"]: category["name"].strip() for category in content["categories"]}
        files = {image["id"]: image["file_name"].replace("\\", "/") for image in content["images"]}
        annotations = list(content["annotations"])
    except (AttributeError, KeyError, TypeError, ValueError) as error:
        faults.append(f"{path}: not COCO JSON: {type(error).__name__}: {error}")
        return {}
    boxes: dict[str, list[Box]] = {name: [] for name in files.values()}
    for number, item in enumerate(annotations, 1):
        try:
            x, y, width, height = map(float, item["bbox"])
            box = checked_box(names[item["category_id"]], x, y, x + width, y + height, bool(item.get("iscrowd")))
            boxes[files[item["image_id"]]].append(box)
        except KeyError as error:
            faults.append(f"{path}, annotation {number}: missing key or unknown id {error}")
        except (TypeError, ValueError) as error:
            faults.append(f"{path}, annotation {number}: {error}")
    return boxes


def _number(text: str, what: str) -> float:
    try:
        return float(text)
    except ValueError:
        raise ValueError(f"{what} is {text.strip()!r}, not a number") from None
