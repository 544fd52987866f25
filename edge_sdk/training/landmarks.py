"""Reads the face landmarks that may lie beside a COCO file."""

import zipfile
from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from edge_kernels.arrays import Floats
from edge_sdk.data.sample import Sample
from edge_sdk.errors import MALFORMED, EdgeSdkError

FILE_NAME = "landmarks.npz"
MESH_POINTS = 468  # of MediaPipe's face mesh
BROW = 9
CHIN = 152
NOSE_TIP = 1
_CHEEKS = [234, 454]  # the outermost points, beside the ears

_FARTHEST = 2  # from the centre of its face's box, in the box's longer sides
_LEAST_HEIGHT = 0.25  # from brow to chin, likewise


def read_landmarks(samples: Sequence[Sample]) -> list[dict[int, Floats]]:
    """For each sample, the (MESH_POINTS, 2) pixel positions of those faces that have them, by the box's index."""
    read = cache(_read_file)
    found = []
    for sample in samples:
        path = sample.labels.parent / FILE_NAME if sample.labels else None
        by_id = read(path) if path else {}
        faces = {index: by_id[box.id] for index, box in enumerate(sample.boxes) if box.id in by_id}
        for index, points in faces.items():
            box = sample.boxes[index]
            if not _fills(points, np.array(box.xyxy)):  # a mask would miss the face, and still change its label
                raise EdgeSdkError(f"{path}: the points of annotation {box.id} are not the pixels of its box")
        found.append(faces)
    return found


def _fills(points: Floats, box: np.ndarray) -> bool:
    extent = (box[2:] - box[:2]).max()
    farthest = np.abs(points - (box[:2] + box[2:]) / 2).max()
    height = np.linalg.norm(points[CHIN] - points[BROW])
    return bool(farthest < _FARTHEST * extent and height > _LEAST_HEIGHT * extent)


def _read_file(path: Path) -> dict[int | None, Floats]:
    if not path.exists():
        return {}
    try:
        with np.load(path) as stored:
            ids = stored["annotation_ids"].tolist()
            points = stored["points"].astype(np.float32)
        if points.shape != (len(ids), MESH_POINTS, 2) or not np.isfinite(points).all():
            raise ValueError
        return dict(zip(ids, points, strict=True))
    except (OSError, EOFError, zipfile.BadZipFile, *MALFORMED) as error:
        raise EdgeSdkError(
            f"{path} must hold annotation_ids, and points of shape (annotations, {MESH_POINTS}, 2), all finite"
        ) from error


def turn_of(points: Floats) -> float:
    """How far the nose is from the middle of the face, in its widths: 0 from the front, and about 1 in profile."""
    left, right = points[_CHEEKS]
    across = right - left
    from_middle = points[NOSE_TIP] - (left + right) / 2
    return float(abs(from_middle @ across) / max(across @ across, 1))
