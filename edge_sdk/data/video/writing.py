"""The label files: COCO in the layout that CVAT imports, and Label Studio's tasks and labelling interface."""

import json
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple
from urllib.parse import quote
from xml.etree import ElementTree

from edge_kernels.geometry import Size
from edge_sdk.data.class_names import UNSURE
from edge_sdk.data.formats.label_file import MODEL_LABELLED
from edge_sdk.data.video.choosing import Frame
from edge_sdk.data.video.labelling import Face
from edge_sdk.drawing import colour_of, css_colour

IMAGES = "images"

# The names by which Label Studio's tasks refer to the parts of its interface.
_IMAGE_TAG = "image"
_LABELS_TAG = "label"
_PERCENT = 100


class Image(NamedTuple):
    name: str
    frame: Frame


def label_files(splits: Mapping[str, Sequence[Image]], classes: Sequence[str], model: str) -> dict[str, bytes]:
    """By their paths in the data set's folder."""
    labels = [*classes, UNSURE]
    tasks = [_task(image, split, model) for split, images in splits.items() for image in images]
    files = {f"annotations/instances_{split}.json": _coco(images, labels, model) for split, images in splits.items()}
    contents = {path: json.dumps(content, indent=1).encode() for path, content in files.items()}
    contents["label-studio/tasks.json"] = json.dumps(tasks, indent=1).encode()
    contents["label-studio/interface.xml"] = _interface(labels)
    return contents


def _coco(images: Sequence[Image], labels: Sequence[str], model: str) -> dict[str, Any]:
    entries = []
    annotations: list[dict[str, Any]] = []
    for image_id, (name, frame) in enumerate(images, 1):
        entries.append({"id": image_id, "file_name": name, **frame.size._asdict(), **_origin(frame)})
        for face in frame.faces:
            x1, y1, x2, y2 = face.xyxy
            annotation = {
                "id": len(annotations) + 1,
                "image_id": image_id,
                "category_id": labels.index(face.label) + 1,
                "bbox": [round(value, 2) for value in (x1, y1, x2 - x1, y2 - y1)],
                "area": round((x2 - x1) * (y2 - y1), 2),
                "segmentation": [],
                "iscrowd": 0,  # CVAT drops this flag, so a doubtful face has a class of its own
                "score": round(face.score, 3),
                "attributes": {"source": "auto"},  # CVAT's mark for a model's box
            }
            annotations.append(annotation)
    return {
        "info": {"description": f"Model-labelled by {model}, and not corrected", MODEL_LABELLED: True},
        "licenses": [],
        "categories": [{"id": number, "name": label, "supercategory": ""} for number, label in enumerate(labels, 1)],
        "images": entries,
        "annotations": annotations,
    }


def _origin(frame: Frame) -> dict[str, Any]:
    return {"video": frame.video.relative.as_posix(), "seconds": round(frame.seconds, 2), "visit": frame.visit}


def _task(image: Image, split: str, model: str) -> dict[str, Any]:
    url = "/data/local-files/?d=" + quote(f"{IMAGES}/{split}/{image.name}")
    faces = image.frame.faces
    prediction = {
        "model_version": model,
        "score": round(min((face.score for face in faces), default=1), 3),
        "result": [_region(face, f"face{number}", image.frame.size) for number, face in enumerate(faces)],
    }
    return {"data": {_IMAGE_TAG: url, "split": split, "visit": image.frame.visit}, "predictions": [prediction]}


def _region(face: Face, region_id: str, size: Size) -> dict[str, Any]:
    x1, y1, x2, y2 = face.xyxy
    return {
        "id": region_id,
        "type": "rectanglelabels",
        "from_name": _LABELS_TAG,
        "to_name": _IMAGE_TAG,
        "original_width": size.width,
        "original_height": size.height,
        "image_rotation": 0,
        "score": round(face.score, 3),
        "value": {
            "x": _PERCENT * x1 / size.width,
            "y": _PERCENT * y1 / size.height,
            "width": _PERCENT * (x2 - x1) / size.width,
            "height": _PERCENT * (y2 - y1) / size.height,
            "rotation": 0,
            "rectanglelabels": [face.label],
        },
    }


def _interface(labels: Sequence[str]) -> bytes:
    view = ElementTree.Element("View")
    ElementTree.SubElement(view, "Image", name=_IMAGE_TAG, value=f"${_IMAGE_TAG}", zoom="true")
    choices = ElementTree.SubElement(view, "RectangleLabels", name=_LABELS_TAG, toName=_IMAGE_TAG)
    for label in labels:
        ElementTree.SubElement(choices, "Label", value=label, background=css_colour(colour_of(label)))
    ElementTree.indent(view)
    return ElementTree.tostring(view, encoding="unicode").encode()
