"""A training run: epochs, validation, and the files that it leaves."""

import json
import logging
import shutil
from collections.abc import Sequence
from pathlib import Path
from time import monotonic

from edge_sdk.data.dataset import require_classes
from edge_sdk.data.run_files import BEST, HISTORY, PLOT, STATE
from edge_sdk.data.sample import Sample
from edge_sdk.errors import EdgeSdkError
from edge_sdk.evaluation.plots import history_plot
from edge_sdk.files import write_file
from edge_sdk.progress import progress_bar, track
from edge_sdk.training.distributed import World
from edge_sdk.training.epochs import Epochs, MakeScenes, new_scenes
from edge_sdk.training.losses.detection import PARTS
from edge_sdk.training.photos import PhotoSampler, fingerprint, read_photos
from edge_sdk.training.restraint import scarce_classes
from edge_sdk.training.selection import Selection, as_text
from edge_sdk.training.state import TrainState
from edge_sdk.training.teacher import with_teacher_features

log = logging.getLogger(__name__)

CACHE = ".edge-sdk-cache"  # it is deleted when the run ends, so its name must be one that no user's folder has

_VALIDATION_SHARE = 0.04  # of the run's time
_VALIDATION_EPOCHS = 20  # it comes at least this often
_LEAST_BATCH_PER_PROCESS = 2  # for batch normalisation


def train(
    state: TrainState,
    training: Sequence[Sample],
    validation: Sequence[Sample],
    run: Path,
    world: World | None = None,
    keep_last: bool = False,
    kept_cache: Path | None = None,
    make_scenes: MakeScenes = new_scenes,
) -> Path:
    """Run to the end of the schedule, from wherever `state` stands. Returns the best checkpoint.

    With `keep_last`, that holds the last weights whatever they score, even if the run had ended already.
    `kept_cache` is a folder for the decoded photos that outlasts the run, so that several runs can share it.
    """
    world = world or World(state.device)
    _check(state, training, validation, world)
    if state.progress() < 1:
        if world.is_main:
            what = f"{state.spec.arch} on {len(training)} images ({', '.join(state.spec.classes)})"
            log.info("Training %s, on %s, into %s", what, state.device, run)
        sampler = _read_sampler(state, training, kept_cache or run / CACHE)
        selection = Selection(state, validation, run / BEST, keep_last) if world.is_main else None
        _run_epochs(state, Epochs(state, sampler, world, make_scenes), selection, run, trained_on=len(training))
    elif keep_last and world.is_main:
        Selection(state, validation, run / BEST, keep_last).validate(trained_on=len(training))
        _save(state, run)
    if world.is_main:
        shutil.rmtree(run / CACHE, ignore_errors=True)
    return run / BEST


def _read_sampler(state: TrainState, samples: Sequence[Sample], cache: Path) -> PhotoSampler:
    photos = read_photos(samples, state.spec.classes, cache)
    if state.student:
        photos = with_teacher_features(photos, fingerprint(samples), cache, state.device)
    return PhotoSampler(photos, len(state.spec.classes))


def _run_epochs(state: TrainState, epochs: Epochs, selection: Selection | None, run: Path, trained_on: int) -> None:
    """Only the main process has a `selection`."""
    history = state.position.history
    next_validation = 0.0
    with progress_bar(shown=selection is not None) as bar:
        task = bar.add_task("Training", total=1)
        while state.progress() < 1:
            history.append(epochs.run_one(lambda progress: bar.update(task, completed=progress)))
            if selection is None:
                continue
            finished = state.progress() >= 1
            if finished or monotonic() >= next_validation or len(history) % _VALIDATION_EPOCHS == 0:
                began = monotonic()
                selection.validate(trained_on)
                write_file(run / PLOT, history_plot(history, PARTS))
                next_validation = began + (monotonic() - began) / _VALIDATION_SHARE
            _save(state, run)
            log.info("%s", as_text(history[-1]))


def _save(state: TrainState, run: Path) -> None:
    state.save(run / STATE)
    write_file(run / HISTORY, json.dumps(state.position.history, indent=1).encode())


def _check(state: TrainState, training: Sequence[Sample], validation: Sequence[Sample], world: World) -> None:
    """Raise now what would otherwise stop the run part of the way through."""
    classes = state.spec.classes
    settings = state.settings
    require_classes(training, classes)
    require_classes(validation, classes)
    if state.parent and settings.learns != "boxes" and (scarce := scarce_classes(training, classes)):
        raise EdgeSdkError(f"the data now has too few photos of {' and '.join(scarce)}: resume with the run's own data")
    stride = max(state.spec.head.strides)
    if settings.crop % stride:
        raise EdgeSdkError(f"--crop is a multiple of {stride}, not {settings.crop}")
    for batch in (settings.stage_at(0).batch, settings.stage_at(1).batch):
        if batch % world.size or batch < _LEAST_BATCH_PER_PROCESS * world.size:
            raise EdgeSdkError(f"a batch of {batch} cannot give {world.size} process(es) equal shares of 2 or more")
    for sample in track(validation, "Checking validation images"):
        sample.load(classes)
