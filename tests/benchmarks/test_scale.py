import re
import subprocess

import pytest

from benchmarks.scale import cost_of, repeat_photos
from edge_sdk.data.dataset import Dataset


def test_a_set_is_repeated_with_its_labels(dataset, tmp_path):
    original = Dataset.load(dataset)
    count = 3 * len(original.splits["train"])
    repeat_photos(original, count, tmp_path)
    repeated = Dataset.load(tmp_path).splits
    assert len(repeated["train"]) == count
    assert len(repeated["val"]) == len(original.splits["val"])
    assert {sample.boxes for sample in repeated["train"]} == {sample.boxes for sample in original.splits["train"]}


def test_a_command_that_fails_gives_no_figure(tmp_path):
    assert re.fullmatch(r"[\d.]+ s, [1-9]\d* MB", cost_of(tmp_path, "info"))
    with pytest.raises(subprocess.CalledProcessError):
        cost_of(tmp_path, "info", "missing.edge")
