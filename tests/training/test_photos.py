"""Reading the training photos and their landmarks."""

import json

import cv2
import numpy as np
import pytest
from drawings import LABELS, scene, voc_xml
from PIL import Image

from edge_sdk import EdgeSdkError
from edge_sdk.data.dataset import Dataset
from edge_sdk.training.array_file import mapped_arrays
from edge_sdk.training.boxes import Boxes
from edge_sdk.training.landmarks import NOSE_TIP
from edge_sdk.training.photos import Photo, PhotoSampler, read_photos

EXIF_ORIENTATION = 0x0112
POINTS = np.linspace((740, 0), (740, 80), 468)[None]  # down the middle of the second face


def read(folder):
    return read_photos(Dataset.load(folder).for_evaluation(), LABELS, folder / ".cache")


def write_coco(folder, points):
    """One large photo with two faces, of which the second has landmarks."""
    cv2.imwrite(str(folder / "x.png"), np.zeros((1000, 2048, 3), np.uint8))
    faces = [{"id": number, "image_id": 1, "category_id": 1, "bbox": [100 * number, 0, 80, 80]} for number in (3, 7)]
    images = [{"id": 1, "file_name": "x.png"}]
    coco = {"images": images, "annotations": faces, "categories": [{"id": 1, "name": "no_mask"}]}
    (folder / "labels.json").write_text(json.dumps(coco))
    np.savez(folder / "landmarks.npz", annotation_ids=[7], points=points)


def test_a_large_photo_is_reduced_with_its_boxes_and_landmarks(tmp_path):
    write_coco(tmp_path, POINTS)
    (photo,) = read(tmp_path)
    assert photo.size == (1024, 500)
    assert photo.boxes.xyxy.tolist() == [[150, 0, 190, 40], [350, 0, 390, 40]]
    assert list(photo.landmarks) == [1]
    assert photo.landmarks[1][0].tolist() == [370, 0]


@pytest.mark.parametrize("points", [np.zeros((1, 68, 2)), np.full((1, 468, 2), np.nan), np.array([None])])
def test_other_landmarks_are_refused(tmp_path, points):
    write_coco(tmp_path, points)
    with pytest.raises(EdgeSdkError, match=r"landmarks\.npz must hold"):
        read(tmp_path)


@pytest.mark.parametrize("points", [POINTS / (2048, 1000), POINTS - (400, 0), POINTS * (1, 0)])
def test_landmarks_that_miss_their_face_are_refused(tmp_path, points):
    write_coco(tmp_path, points)
    with pytest.raises(EdgeSdkError, match="annotation 7 are not the pixels of its box"):
        read(tmp_path)


def test_a_photo_is_upright_and_an_edited_label_is_read_again(tmp_path):
    image, faces = scene()
    exif = Image.Exif()
    exif[EXIF_ORIENTATION] = 6
    Image.fromarray(image[..., ::-1]).transpose(Image.ROTATE_90).save(tmp_path / "x.jpg", exif=exif, quality=95)
    (tmp_path / "x.xml").write_text(voc_xml(faces))
    assert cv2.absdiff(read(tmp_path)[0].image, image).mean() < 2
    (tmp_path / "x.xml").write_text(voc_xml([("mask", (1, 2, 30, 40))]))
    assert read(tmp_path)[0].boxes.xyxy.tolist() == [[1, 2, 30, 40]]


def test_arrays_are_made_once_and_mapped_from_the_file(tmp_path):
    arrays = [
        np.full((1, 2, 3), 7, np.uint8),
        np.zeros((0, 4), np.float32),
        np.eye(3, dtype=np.float16).T,
    ]
    mapped_arrays(tmp_path, "key", lambda: arrays)
    mapped = mapped_arrays(tmp_path, "key", lambda: pytest.fail("made twice"))
    for found, expected in zip(mapped, arrays, strict=True):
        np.testing.assert_array_equal(found, expected, strict=True)
        assert not found.flags.owndata


def test_a_portrait_in_profile_is_drawn_more_often_than_one_from_the_front():
    def portrait(nose_x):
        points = np.zeros((468, 2), np.float32)
        points[[234, 454, NOSE_TIP], 0] = (30, 70, nose_x)
        boxes = Boxes(np.array([[30, 30, 70, 70]], np.float32), np.array([1]))
        return Photo(np.zeros((100, 100, 3), np.uint8), boxes, {0: points})

    profile = portrait(nose_x=90)
    sampler = PhotoSampler([portrait(nose_x=50), profile], len(LABELS))
    rng = np.random.default_rng(0)
    assert np.mean([sampler.face(rng).photo is profile for _ in range(500)]) == pytest.approx(0.7, abs=0.06)
