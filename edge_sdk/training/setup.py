"""What a new run starts from: its settings and its first weights."""

import copy
import logging
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import torch

from edge_kernels.head import FIRST_CLASS
from edge_sdk.data.dataset import require_classes
from edge_sdk.data.sample import Sample
from edge_sdk.errors import EdgeSdkError
from edge_sdk.networks import pretrained
from edge_sdk.networks.blocks import Network, Predict, channels_last
from edge_sdk.networks.checkpoint import Checkpoint
from edge_sdk.networks.registry import PRUNED_FROM, build_network
from edge_sdk.spec import ModelSpec
from edge_sdk.training import loader, pruning, restraint
from edge_sdk.training.anchors import fit_anchors
from edge_sdk.training.augment.scenes import Scenes
from edge_sdk.training.boxes import IGNORED, Boxes
from edge_sdk.training.distributed import World
from edge_sdk.training.photos import PhotoSampler, read_photos
from edge_sdk.training.settings import FINE_TUNING, RECIPES, RETRAINING, Settings
from edge_sdk.training.state import TrainState

log = logging.getLogger(__name__)

_ANCHOR_SCENES = 400
_MOST_PREVIEW_PHOTOS = 1000  # for the scenes that are made before the run begins


@dataclass(frozen=True)
class Start:
    """A run starts from `parent`; or else from a pretrained backbone, if there is one and `scratch` is not set."""

    arch: str | None = None
    width: float | None = None
    parent: Checkpoint | None = None
    scratch: bool = False
    recipe: str | None = None


def new_state(
    start: Start, classes: tuple[str, ...], samples: Sequence[Sample], device: torch.device, **changes: Any
) -> TrainState:
    """`changes` are to the recipe's settings."""
    require_classes(samples, classes)
    torch.manual_seed(changes.get("seed", Settings.seed))
    if start.parent:
        return _from_parent(start, start.parent, classes, samples, device, changes)

    arch = start.arch or start.recipe or "edge"
    if arch in PRUNED_FROM and not start.scratch:
        raise EdgeSdkError(f"{arch} is cut from a trained {PRUNED_FROM[arch]}: add --from, or --scratch")
    width = start.width or 1
    network = build_network(arch, len(classes), width)
    spec = ModelSpec(arch, classes, network.head, network.sizes, width=width)
    settings = _settings(start, RECIPES["edge"], spec, device, changes)
    if network.pretrained and not start.scratch:
        pretrained.copy_weights(pretrained.download(network.pretrained), network.backbone)
    else:  # there is nothing in the backbone to protect
        settings = replace(settings, backbone_rate=1, freeze=False, fixed_stem=False)
    if spec.head.anchors:
        with _preview(samples, spec, settings.crop, settings.seed) as scenes:
            boxes = Boxes.joined([scenes[number].boxes for number in range(_ANCHOR_SCENES)])
        spec = replace(spec, head=fit_anchors(spec.head, boxes[boxes.class_ids != IGNORED].sizes))
    return TrainState(spec, network, settings, device)


def _from_parent(
    start: Start,
    parent: Checkpoint,
    classes: tuple[str, ...],
    samples: Sequence[Sample],
    device: torch.device,
    changes: dict[str, Any],
) -> TrainState:
    spec, network = _inherit(start, parent, classes)
    scarce = restraint.scarce_classes(samples, [name for name in spec.classes if name in parent.spec.classes])
    is_pruned = start.arch not in (None, spec.arch)
    is_comparable = spec.classes == parent.spec.classes and not is_pruned
    if is_comparable and not start.recipe and not changes.get("teacher"):
        usual = _restrained(scarce)
    elif scarce:
        raise EdgeSdkError(
            f"{_too_few(scarce)}, and training all of the network would make it forget: add such photos. "
            "A run with no --recipe, --teacher, --arch or new class needs none"
        )
    else:
        usual = RETRAINING
    if not is_comparable:
        log.warning("The network or its classes change, so the starting model is not scored: use `eval --against`")
    if is_pruned:
        spec = replace(spec, arch=str(start.arch))
        network = _pruned(network, spec, samples, changes.get("seed", Settings.seed), device)
        spec = replace(spec, sizes=network.sizes)
    settings = _settings(start, usual, spec, device, changes)
    state = TrainState(spec, network, settings, device, parent if is_comparable else None)
    state.learnt = parent.learnt
    return state


def _restrained(scarce: dict[str, int]) -> Settings:
    if not scarce:
        return FINE_TUNING
    log.warning(
        "%s. So that nothing is forgotten, only the boxes learn, and labels and scores stay the starting model's. "
        "Add such photos to teach those too",
        _too_few(scarce),
    )
    return replace(FINE_TUNING, learns="boxes")


def _too_few(scarce: dict[str, int]) -> str:
    counts = ", ".join(f"{name} is in {count}" for name, count in scarce.items())
    return f"each class must be in {restraint.LEAST_PHOTOS} training photos to be taught, but {counts}"


@contextmanager
def _preview(samples: Sequence[Sample], spec: ModelSpec, crop: int, seed: int) -> Iterator[Scenes]:
    """Scenes like the run's, from an even spread of the photos that have faces."""
    with_faces = [sample for sample in samples if not all(box.crowd for box in sample.boxes)]
    chosen = with_faces[:: 1 + len(with_faces) // _MOST_PREVIEW_PHOTOS]
    with TemporaryDirectory() as folder:
        photos = read_photos(chosen, spec.classes, Path(folder))
        yield Scenes(PhotoSampler(photos, len(spec.classes)), spec, crop, seed)


def _pruned(full: Network, spec: ModelSpec, samples: Sequence[Sample], seed: int, device: torch.device) -> Network:
    pruned = channels_last(build_network(spec.arch, len(spec.classes), spec.width), device)
    with _preview(samples, spec, pruning.CROP, seed) as scenes:
        batches = loader.batches(scenes, 0, pruning.BATCH, World(device), workers=0)
        pruning.inherit_pruned(channels_last(full, device), pruned, (batch.pictures for batch in batches))
    return pruned


def _settings(
    start: Start, usual: Settings, spec: ModelSpec, device: torch.device, changes: dict[str, Any]
) -> Settings:
    """The recipe that `start` names, or else the `usual` one, with the user's changes."""
    settings = RECIPES[start.recipe] if start.recipe else usual
    if start.recipe in (None, "edge"):  # a paper's recipe keeps its crop
        largest_face = max(min(size) for size in spec.sizes)
        settings = replace(settings, crop=min(settings.crop, largest_face))
    if device.type != "cpu":  # a GPU trains the first convolution at little cost
        settings = replace(settings, fixed_stem=False)
    return replace(settings, **changes)


def _inherit(start: Start, parent: Checkpoint, classes: tuple[str, ...]) -> tuple[ModelSpec, Network]:
    spec = parent.spec
    keeps_arch = start.arch in (None, spec.arch) or PRUNED_FROM.get(str(start.arch)) == spec.arch
    if not keeps_arch or start.width not in (None, spec.width):
        raise EdgeSdkError(f"--from names a model with --arch {spec.arch} --width {spec.width}, which cannot change")
    if set(classes) <= set(spec.classes):  # a site with no wrongly worn masks in its photos keeps that label
        return spec, copy.deepcopy(parent.network)
    return replace(spec, classes=classes), _with_classes(parent, classes)


def _with_classes(parent: Checkpoint, classes: tuple[str, ...]) -> Network:
    """New last layers, which keep the parent's boxes, objectness and classes of the same name."""
    old_classes = parent.spec.classes
    kept_classes = [name for name in classes if name in old_classes]
    old_channels = [*range(FIRST_CLASS), *(FIRST_CLASS + old_classes.index(name) for name in kept_classes)]
    new_channels = [*range(FIRST_CLASS), *(FIRST_CLASS + classes.index(name) for name in kept_classes)]

    network = build_network(parent.spec.arch, len(classes), parent.spec.width)
    weights = network.state_dict()
    for name, old_value in parent.network.state_dict().items():
        layer_name, _, _ = name.rpartition(".")
        layer = network.get_submodule(layer_name)
        if isinstance(layer, Predict):
            old_layout = layer.layout._replace(channels=FIRST_CLASS + len(old_classes))
            kept = old_value.unflatten(0, old_layout)[:, old_channels]
            weights[name].unflatten(0, layer.layout)[:, new_channels] = kept
        else:
            weights[name].copy_(old_value)
    return network
