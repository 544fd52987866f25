"""Label files that each describe one image: Pascal VOC and YOLO. A reader adds what is wrong to `faults`."""

import re
from collections.abc import Sequence
from pathlib import Path

from edge_sdk.data.parsing import collecting, number, parse_xml, stated_size
from edge_sdk.data.sample import MAX_BOXES, Box, Sample, checked_box
from edge_sdk.files import MAX_TEXT_BYTES, read_file, read_text

_YOLO_SLACK = 1.05  # tools round, and let boxes overshoot a little


def read_voc(path: Path, image: Path, faults: list[str]) -> Sample:
    boxes, size = [], None
    with collecting(faults, f"{path}: not Pascal VOC XML"):
        root, lines = parse_xml(read_file(path, MAX_TEXT_BYTES))
        if root.tag != "annotation":
            raise ValueError(f"its root is <{root.tag}>, not <annotation>")
        size = stated_size(root.findtext("size/width"), root.findtext("size/height"))
        for item in within_limit(root.findall("object"), path, faults):
            corners = []
            for key in ("xmin", "ymin", "xmax", "ymax"):
                corner = item.find(f"bndbox/{key}")
                with collecting(faults, f"{path}:{lines[item if corner is None else corner]}"):
                    corners.append(number(item.findtext(f"bndbox/{key}", ""), key))
            if len(corners) == 4:
                x1, y1, x2, y2 = corners
                with collecting(faults, f"{path}:{lines[item]}"):
                    boxes.append(checked_box(item.findtext("name", "").strip(), x1, y1, x2, y2))
    return Sample(image, tuple(boxes), labels=path, size=size)


def read_yolo(path: Path, image: Path, names: Sequence[str], faults: list[str]) -> Sample:
    boxes = []
    with collecting(faults, path):
        rows = [(line, text) for line, text in enumerate(read_text(path).splitlines(), 1) if text.strip()]
        for line, text in within_limit(rows, path, faults):
            with collecting(faults, f"{path}:{line}"):
                boxes.append(_yolo_box(text.split(), names))
    return Sample(image, tuple(boxes), relative=True, labels=path)


def looks_like_yolo(path: Path) -> bool:
    """Tells a label file from the lists, class names and notes that lie beside them."""
    content = read_file(path).replace(b"\0", b"")  # so that UTF-16 is reported, and not passed over
    return bool(re.search(rb"(?m)^\W*[\w.]+([ \t,;]+-?[\d.]+(e-?\d+)?){4}", content[:4096]))


def within_limit(items: list, path: Path, faults: list[str]) -> list:
    if len(items) <= MAX_BOXES:
        return items
    faults.append(f"{path}: {len(items):,} boxes in one image, over the limit of {MAX_BOXES:,}")
    return []


def _yolo_box(fields: list[str], names: Sequence[str]) -> Box:
    """From a centre and a size, or around a polygon."""
    if len(fields) != 5 and (len(fields) < 9 or not len(fields) % 2):
        raise ValueError(f"expected 5 values (class x y width height) or a polygon, found {len(fields)}")
    index, values = number(fields[0], "the class"), [number(field, "a coordinate") for field in fields[1:]]
    if index not in range(len(names)):
        raise ValueError(f"class {fields[0]} is not one of the {len(names)} named classes")
    if max(values) > _YOLO_SLACK:
        raise ValueError("YOLO values are fractions of the image, and these look like pixels")
    if len(values) > 4:
        for axis in (values[::2], values[1::2]):  # a box's size, read as a point, lies far from its keypoints
            low, high = min(axis[:1] + axis[2:]), max(axis[:1] + axis[2:])
            if not 2 * low - high <= axis[1] <= 2 * high - low:
                raise ValueError("this looks like a box and keypoints, not a polygon: keep the first 5 values")
        return checked_box(names[int(index)], min(values[::2]), min(values[1::2]), max(values[::2]), max(values[1::2]))
    x, y, width, height = values
    return checked_box(names[int(index)], x - width / 2, y - height / 2, x + width / 2, y + height / 2)
