"""Keeps what a parent knew while it is fine-tuned on a site's photos, which show little of the world.

Nothing at the site can measure what is forgotten, so these hold by design: the backbone and all batch statistics are
frozen, the parent's outputs are a second target, and the saved weights lie between the parent's and the new ones.
"""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cache, partial

import torch
from torch import Tensor, nn

from edge_kernels.head import OBJECTNESS
from edge_sdk.data.sample import Sample
from edge_sdk.networks.blocks import Network, Predict, channels_last, folded
from edge_sdk.networks.checkpoint import Checkpoint
from edge_sdk.training.losses.assign import covered
from edge_sdk.training.losses.grid import Grid, by_candidate
from edge_sdk.training.losses.targets import Targets
from edge_sdk.training.settings import Learns

LEAST_PHOTOS = 10  # that show a class, for it to be taught
NEW_SHARE = 0.5  # of the saved weights; the rest is the parent's

_LOSS_WEIGHT = 0.05  # beside detection's
_UNCONFIRMED_WEIGHT = 0.1  # of a face that the parent sees and the labels do not confirm, beside one that they do
_SHORTFALL_STEPS = 50  # over which it is averaged


def scarce_classes(samples: Sequence[Sample], classes: Sequence[str]) -> dict[str, int]:
    """The classes that too few photos show, with the number that do."""
    photos = Counter(name for sample in samples for name in {box.name for box in sample.boxes if not box.crowd})
    return {name: photos[name] for name in classes if photos[name] < LEAST_PHOTOS}


def restrain(network: Network, learns: Learns) -> None:
    """Freezes all that is not to learn."""
    network.eval().requires_grad_(learns == "neck")
    network.backbone.requires_grad_(False)
    if learns == "boxes":
        for head in _heads(network):
            _free_box_channels(head)


def _heads(network: Network) -> Iterator[Predict]:
    return (layer for layer in network.modules() if isinstance(layer, Predict))


def _free_box_channels(head: Predict) -> None:
    for parameter in head.parameters():
        learning = torch.zeros_like(parameter)
        learning.unflatten(0, head.layout)[:, :OBJECTNESS] = 1
        parameter.requires_grad_(True).register_hook(learning.mul)


class _LatestFeatures(nn.Module):
    """Stands in for the parent's backbone, with what the same weights last gave in the network that learns."""

    features: list[Tensor]

    def take(self, _backbone: nn.Module, _inputs: object, features: list[Tensor]) -> None:
        self.features = features

    def forward(self, _pixels: Tensor) -> list[Tensor]:
        return self.features


class ParentGuide:
    """Keeps a network's scores meaning what its parent's do, so that a kiosk's `pass_score` still holds.

    A site's loose boxes and wrong labels would otherwise lower every score, and masked people would be stopped.
    """

    def __init__(self, parent: Checkpoint, network: Network, device: torch.device) -> None:
        self._class_count = len(parent.spec.classes)
        self._grid = cache(partial(Grid.of, parent.spec.head))
        self._parent = parent.network
        self._quick_parent = channels_last(folded(parent.network), device)
        self._quick_parent.backbone = _LatestFeatures()
        network.backbone.register_forward_hook(self._quick_parent.backbone.take)
        # How far the network's objectness logit is of late under the parent's, on faces that the parent gets right.
        self.shortfall = torch.zeros((), device=device)

    def parent_maps(self, pictures: Tensor) -> list[Tensor]:
        """For the pictures that the network has just seen."""
        return list(self._quick_parent(pictures))

    def loss(self, maps: Sequence[Tensor], parent_maps: Sequence[Tensor], targets: Targets) -> Tensor:
        """Holds objectness and classes to the parent's, most where the labels agree with it. Boxes are left free."""
        new = self._logits(maps)
        old = self._logits(parent_maps)
        grid = self._grid(tuple(level.shape[2:] for level in maps), new.device)
        confirmed = _in_a_face_of_its_class(old[..., 1:].argmax(2), grid, targets)
        face_weights = old[..., 0].sigmoid().square()
        self._track_shortfall(old[..., 0] - new[..., 0].detach(), face_weights * confirmed)
        weights = face_weights * torch.where(confirmed, 1, _UNCONFIRMED_WEIGHT)
        errors = (new - old).square().sum(2)
        return _LOSS_WEIGHT * (errors * weights).sum() / face_weights.sum().clamp(min=1)

    def blend(self, tuned: Network) -> Network:
        """A copy whose weights are partly the parent's, and whose scores are back at the parent's level."""
        network = copy.deepcopy(tuned)
        for parameter, old in zip(network.parameters(), self._parent.parameters(), strict=True):
            parameter.lerp_(old.detach().to(parameter.device), 1 - NEW_SHARE)
        for head in _heads(network):
            assert head.bias is not None
            head.bias.unflatten(0, head.layout)[:, OBJECTNESS] += NEW_SHARE * self.shortfall
        return network

    def _track_shortfall(self, gaps: Tensor, weights: Tensor) -> None:
        mean_gap = (gaps * weights).sum() / weights.sum().clamp(min=1)
        self.shortfall.lerp_(mean_gap, 1 / _SHORTFALL_STEPS)

    def _logits(self, maps: Sequence[Tensor]) -> Tensor:
        """(batch, candidates, 1 + classes): the objectness, and then the classes."""
        return by_candidate(maps, self._class_count)[..., OBJECTNESS:]


def _in_a_face_of_its_class(class_ids: Tensor, grid: Grid, targets: Targets) -> Tensor:
    """(batch, candidates), as `class_ids` is."""
    inside = torch.zeros_like(class_ids, dtype=torch.bool)
    for class_id in targets.class_ids.unique():
        faces = targets.at(targets.class_ids == class_id)
        inside |= (class_ids == class_id) & covered(grid, faces, len(class_ids))
    return inside
