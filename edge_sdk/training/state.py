"""All that a run needs in order to go on from where it stopped."""

import copy
from collections import defaultdict
from collections.abc import Callable
from contextlib import nullcontext
from dataclasses import asdict, dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import Tensor, nn

from edge_sdk.errors import MALFORMED, EdgeSdkError
from edge_sdk.learnt import LearntImages
from edge_sdk.networks.blocks import Network, channels_last
from edge_sdk.networks.checkpoint import Checkpoint
from edge_sdk.networks.registry import build_network
from edge_sdk.networks.tensor_file import read_tensors, write_tensors
from edge_sdk.spec import ModelSpec
from edge_sdk.training.device import mixed_precision
from edge_sdk.training.loader import Batch
from edge_sdk.training.losses.detection import PARTS, DetectionLoss
from edge_sdk.training.muon import Muon
from edge_sdk.training.qat import fake_quantisation
from edge_sdk.training.restraint import ParentGuide, restrain
from edge_sdk.training.settings import Settings
from edge_sdk.training.teacher import Student, distillation_loss

_KIND = "training state"
_MOST_GRADIENT_NORM = 10
_EMA_DECAY = 0.999
_EMA_WARM_UP = 9  # until the decay takes over, the average covers about the last ninth of the steps
_OPTIMISERS: dict[str, Callable[..., torch.optim.Optimizer]] = {
    "adamw": torch.optim.AdamW,
    "adam": torch.optim.Adam,
    "sgd": partial(torch.optim.SGD, momentum=0.937),
}


@dataclass
class Position:
    step: int = 0
    scenes: int = 0
    seconds: float = 0
    gis_round: int = 0
    attacks: dict[str, float] = field(default_factory=dict)  # each corruption's share in that round
    best: float = -1  # mAP@0.5, of the weights that have been kept
    history: list[dict[str, float]] = field(default_factory=list)
    kept_parent: bool = False  # whether the best checkpoint is still the parent
    # The differences from the parent: of the best checkpoint, or while that is the parent, of the latest weights.
    against_parent: dict[str, dict[str, Any]] = field(default_factory=dict)


class TrainState:
    """`parent` is the model to beat. It has the same `spec`, and a network of its own."""

    def __init__(
        self,
        spec: ModelSpec,
        network: Network,
        settings: Settings,
        device: torch.device,
        parent: Checkpoint | None = None,
    ) -> None:
        self.spec = spec
        self.settings = settings
        self.device = device
        self.parent = parent
        self.learnt = LearntImages()
        self.position = Position(kept_parent=parent is not None)
        self.network = channels_last(network, device).train()
        self.average = copy.deepcopy(self.network).eval().requires_grad_(False)  # the weights' EMA
        self._guide = None
        if settings.learns != "all":
            restrain(self.network, settings.learns)
        if parent and settings.learns == "neck":
            self._guide = ParentGuide(parent, self.network, device)
        self.student = channels_last(Student(self.network), device) if settings.teacher else None
        self.optimiser = _optimiser(self.learner, settings)
        self.precision = mixed_precision(device)
        self._scaler = torch.amp.GradScaler(device.type, enabled=self.precision == torch.float16)
        self._live_tensors = _float_tensors(self.network)
        self._averaged_tensors = _float_tensors(self.average)

    @property
    def learner(self) -> nn.Module:
        return self.student or self.network

    @property
    def loss_names(self) -> tuple[str, ...]:
        """Of the parts that `step` returns."""
        if self._guide:
            return (*PARTS, "parent")
        return (*PARTS, "teacher") if self.student else PARTS

    def checkpoint(self, trained_on: int) -> Checkpoint:
        """What the run has made so far, from that many images."""
        network = self._guide.blend(self.average) if self._guide else self.average
        summary = {**asdict(self.settings), "images": trained_on, "epoch": len(self.position.history)}
        return Checkpoint(self.spec, network, summary, learnt=self.learnt)

    def progress(self, share: float = 0) -> float:
        """Of the run, with `share` done of the epoch after those in the history."""
        if self.settings.minutes:
            return self.position.seconds / (60 * self.settings.minutes)
        return (len(self.position.history) + share) / self.settings.epochs

    def step(self, learner: nn.Module, batch: Batch, loss: DetectionLoss, progress: float) -> Tensor:
        """Learn from one batch, through this state's learner or a wrapper of it. Returns the parts of the loss."""
        for group in self.optimiser.param_groups:
            group["lr"] = self.settings.rate_at(progress) * group["rate"]
        with fake_quantisation(self.network) if self.settings.quantises_at(progress) else nullcontext():
            parts = self._losses(learner, batch, loss)
            self._scaler.scale(parts.sum()).backward()
        self._scaler.unscale_(self.optimiser)
        torch.nn.utils.clip_grad_norm_(self.learner.parameters(), _MOST_GRADIENT_NORM, foreach=True)
        self._scaler.step(self.optimiser)
        self._scaler.update()
        self.optimiser.zero_grad()

        share = max(1 - _EMA_DECAY, _EMA_WARM_UP / (_EMA_WARM_UP + self.position.step))
        torch._foreach_lerp_(self._averaged_tensors, self._live_tensors, share)
        self.position.step += 1
        return parts.detach()

    def _losses(self, learner: nn.Module, batch: Batch, loss: DetectionLoss) -> Tensor:
        with torch.autocast(self.device.type, self.precision, enabled=self.precision is not None):
            outputs = learner(batch.pictures)
            parent_maps = self._guide.parent_maps(batch.pictures) if self._guide else []
        if self._guide:
            distillation = self._guide.loss(outputs, parent_maps, batch.targets)
        elif batch.teacher_features is not None:
            *outputs, guess = outputs
            distillation = distillation_loss(guess, batch.teacher_features)
        else:
            return loss(outputs, batch.targets)
        return torch.cat([loss(outputs, batch.targets), distillation[None]])

    def save(self, path: Path) -> None:
        tensors = {**self.network.state_dict(prefix="network/"), **self.average.state_dict(prefix="average/")}
        if self.student:
            tensors |= self.student.guess.state_dict(prefix="guess/")
        if self.parent:
            tensors |= self.parent.network.state_dict(prefix="parent/")
        if self._guide:
            tensors["shortfall"] = self._guide.shortfall
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in moments.items()}
        description = {
            "model": self.spec.to_json(),
            "settings": asdict(self.settings),
            "position": asdict(self.position),
            "scaler": self._scaler.state_dict(),
            "parent": self.parent.description() if self.parent else None,
            **self.learnt.to_json(),
        }
        write_tensors(path, _KIND, tensors, description)

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "TrainState":
        tensors, header = read_tensors(path, _KIND)
        try:
            return cls._restore(tensors, header, device)
        except MALFORMED as error:
            raise EdgeSdkError(f"{path} is damaged: it does not describe its own run ({error})") from error

    @classmethod
    def _restore(cls, tensors: dict[str, Tensor], header: dict[str, Any], device: torch.device) -> "TrainState":
        def under(prefix: str) -> dict[str, Any]:
            return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

        spec = ModelSpec.from_json(header["model"])
        network = build_network(spec.arch, len(spec.classes), spec.width)
        parent = Checkpoint.restore(under("parent/"), header["parent"]) if header.get("parent") else None
        state = cls(spec, network, Settings(**header["settings"]), device, parent)
        state.learnt = LearntImages.stored_in(header)
        state.position = Position(**header["position"])
        state.network.load_state_dict(under("network/"))
        state.average.load_state_dict(under("average/"))
        if state.student:
            state.student.guess.load_state_dict(under("guess/"))
        if state._guide:
            state._guide.shortfall.copy_(tensors["shortfall"])
        optimiser = state.optimiser.state_dict()
        parameters = [parameter for group in state.optimiser.param_groups for parameter in group["params"]]
        for index, parameter in enumerate(parameters):
            # The fused optimiser needs each moment laid out in memory as its parameter is.
            optimiser["state"][index] = {
                name: torch.empty_like(parameter).copy_(value) if value.ndim else value
                for name, value in under(f"optimiser/{index}/").items()
            }
        state.optimiser.load_state_dict(optimiser)
        if header["scaler"]:
            state._scaler.load_state_dict(header["scaler"])
        return state


def _optimiser(learner: nn.Module, settings: Settings) -> torch.optim.Optimizer:
    groups = _parameter_groups(learner, settings)
    if settings.optimiser == "muon":
        return Muon(groups, learner)
    return _OPTIMISERS[settings.optimiser](groups, fused=True)


def _parameter_groups(learner: nn.Module, settings: Settings) -> list[dict[str, Any]]:
    """The backbone has a rate of its own. Biases and batch normalisation have no weight decay."""
    groups: dict[tuple[float, float], list[Tensor]] = defaultdict(list)
    for name, parameter in learner.named_parameters():
        rate = settings.backbone_rate if "backbone" in name.split(".") else 1
        decay = settings.weight_decay if parameter.ndim > 1 else 0
        groups[rate, decay].append(parameter)
    return [{"params": members, "rate": rate, "weight_decay": decay} for (rate, decay), members in groups.items()]


def _float_tensors(network: nn.Module) -> list[Tensor]:
    return [value for value in network.state_dict().values() if value.is_floating_point()]
