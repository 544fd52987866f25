"""Times each command that reads much input, with its peak memory, at a usual size and at ten times that."""

import argparse
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import suppress
from itertools import cycle, islice
from pathlib import Path

import cv2

from benchmarks.memory import resident_mb
from benchmarks.results import print_tables, run_command
from edge_sdk.data.dataset import Dataset
from edge_sdk.errors import EdgeSdkError
from edge_sdk.evaluation.speed import CAMERA, generated_frames

TIMES = 10
TRAINING_MINUTES = 0.1
VIDEO_FPS = 30
POLL_SECONDS = 0.05


def repeat_photos(dataset: Dataset, count: int, folder: Path) -> None:
    """Links to `count` training photos, going round the set as often as it takes, and to its validation photos."""
    training, validation = dataset.for_training()
    if any(not sample.labels or sample.labels.suffix != ".xml" for sample in (*training, *validation)):
        raise EdgeSdkError("--data needs a Pascal VOC file for each image")
    for split, samples in {"train": islice(cycle(training), count), "val": validation}.items():
        (folder / split).mkdir(parents=True)
        for number, sample in enumerate(samples):
            for source in (sample.path, sample.labels):
                assert source is not None
                (folder / split / f"{split}{number}{source.suffix}").symlink_to(source.resolve())


def write_video(count: int, path: Path) -> None:
    writer = cv2.VideoWriter(str(path), cv2.VideoWriter.fourcc(*"MJPG"), VIDEO_FPS, CAMERA)
    for frame in islice(cycle(generated_frames()), count):
        writer.write(frame)
    writer.release()


def cost_of(folder: Path, *arguments: object) -> str:
    command = [sys.executable, "-m", "edge_sdk.cli", *map(str, arguments), "--json"]
    start = time.perf_counter()
    peak = 0.0
    with subprocess.Popen(command, cwd=folder, stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            with suppress(ProcessLookupError):  # it may end at any moment
                peak = max(peak, resident_mb(process.pid))
            time.sleep(POLL_SECONDS)
    if process.returncode:
        raise subprocess.CalledProcessError(process.returncode, command)
    return f"{time.perf_counter() - start:.1f} s, {peak:.0f} MB"


def costs(dataset: Dataset, photos: int, frames: int) -> Iterator[str]:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        repeat_photos(dataset, photos, folder / "photos")
        write_video(frames, folder / "clip.avi")
        yield cost_of(folder, "data", "check", "photos")
        yield cost_of(folder, "train", "--data", "photos", "--from", "shipped", "--minutes", TRAINING_MINUTES)
        yield cost_of(folder, "detect", "clip.avi", "--save", "saved")


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.scale", description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a Pascal VOC set, whose photos are repeated")
    parser.add_argument("--photos", type=int, default=1000, help="at the usual size")
    parser.add_argument("--frames", type=int, default=200, help="of video, at the usual size")
    arguments = parser.parse_args()
    dataset = Dataset.load(arguments.data)
    usual = list(costs(dataset, arguments.photos, arguments.frames))
    large = list(costs(dataset, TIMES * arguments.photos, TIMES * arguments.frames))
    rows = zip(["data check", "train", "detect --save"], usual, large, strict=True)
    print_tables([[["command", "usual", f"{TIMES} times"], *map(list, rows)]])


if __name__ == "__main__":
    run_command(main)
