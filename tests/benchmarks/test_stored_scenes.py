from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest

from benchmarks.papers.stored_scenes import CHUNK, SceneStore
from edge_sdk.bundle import Bundle
from edge_sdk.data.dataset import Dataset
from edge_sdk.shipped import SHIPPED_BUNDLE
from edge_sdk.training.augment.scenes import Scenes
from edge_sdk.training.photos import PhotoSampler, read_photos
from edge_sdk.training.settings import RECIPES

CROP = 64
COUNT = 2 * CHUNK


def contents(scene):
    parts = (scene.image, scene.boxes.xyxy, scene.boxes.class_ids, scene.teacher_features)
    return tuple(np.asarray(part).tobytes() for part in parts)


@pytest.mark.parametrize("teacher", [False, True])
def test_each_lap_has_every_scene_once_in_an_order_of_its_own(dataset, tmp_path, teacher):
    spec = Bundle.load(SHIPPED_BUNDLE).spec
    photos = read_photos(Dataset.load(dataset).splits["train"], spec.classes, tmp_path)
    if teacher:
        photos = [replace(photo, teacher_features=photo.image[::8, ::8].astype(np.float16)) for photo in photos]
    sampler = PhotoSampler(photos, len(spec.classes))

    def lap(number, seed=0, attacks=None):
        state = SimpleNamespace(spec=spec, settings=replace(RECIPES["edge"], crop=CROP, seed=seed, teacher=teacher))
        scenes = SceneStore(tmp_path, "key", COUNT).scenes(sampler, state, attacks or {})
        return [contents(scenes[number * COUNT + place]) for place in range(COUNT)]

    fresh = Scenes(sampler, spec, CROP, seed=0)
    wanted = sorted(contents(fresh[number]) for number in range(COUNT))
    laps = [lap(0), lap(1), lap(0, seed=1)]
    assert all(sorted(each) == wanted for each in laps)
    assert len(set(map(tuple, laps))) == len(laps)
    unchanged = set(lap(0, attacks={"fog": 1})) & set(wanted)
    assert 0.3 * COUNT < len(unchanged) < 0.7 * COUNT
