"""All that a run needs in order to go on from where it stopped."""

import copy
import math
from collections.abc import Callable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch
from torch import Tensor

from edge_sdk.networks.blocks import Network
from edge_sdk.networks.registry import build_network
from edge_sdk.networks.tensor_file import read_tensors, write_tensors
from edge_sdk.spec import ModelSpec

_BACKBONE_RATE = 0.25  # a pretrained backbone has more to lose than to learn
_WEIGHT_DECAY = 0.05
_EMA_DECAY = 0.999
_WARM_UP = 0.02  # of the run
_FINAL_RATE = 0.01


@dataclass(frozen=True)
class Settings:
    """What a run is fixed to. It lasts `minutes` if they are set, and otherwise `epochs`."""

    epochs: int = 100
    minutes: float | None = None
    batch: int = 16
    crop: int = 384
    lr: float = 2e-3
    seed: int = 0


@dataclass
class Position:
    step: int = 0
    seconds: float = 0
    best: float = -1  # mAP@0.5
    history: list[dict[str, float]] = field(default_factory=list)


class TrainState:
    def __init__(self, spec: ModelSpec, network: Network, settings: Settings, device: torch.device) -> None:
        self.spec, self.settings, self.device, self.position = spec, settings, device, Position()
        self.network = network.to(device, memory_format=torch.channels_last).train()  # type: ignore[call-overload]
        self.average: Network = copy.deepcopy(self.network).eval().requires_grad_(False)
        groups: dict[tuple[float, float], list[Tensor]] = {}
        for name, parameter in self.network.named_parameters():
            rate = _BACKBONE_RATE if name.startswith("backbone.") else 1
            groups.setdefault((rate, _WEIGHT_DECAY if parameter.ndim > 1 else 0), []).append(parameter)
        self.optimiser = torch.optim.AdamW(
            [{"params": members, "rate": rate, "weight_decay": decay} for (rate, decay), members in groups.items()],
            fused=True,
        )
        self._precision = _mixed_precision(device)
        self._scaler = torch.amp.GradScaler(device.type, enabled=self._precision == torch.float16)
        self._live, self._averaged = (list(net.state_dict().values()) for net in (self.network, self.average))

    def step(self, pictures: Tensor, loss: Callable[[list[Tensor]], Tensor], progress: float) -> Tensor:
        """Learn from one batch, `progress` of the way through the run. Returns the parts of the loss."""
        warmth = min(1, 0.05 + progress / _WARM_UP)
        rate = warmth * (_FINAL_RATE + (1 - _FINAL_RATE) * (1 + math.cos(math.pi * progress)) / 2)
        for group in self.optimiser.param_groups:
            group["lr"] = self.settings.lr * rate * group["rate"]
        with torch.autocast(self.device.type, self._precision, enabled=self._precision is not None):
            maps = self.network(pictures)
        parts = loss(maps)
        self._scaler.scale(parts.sum()).backward()
        self._scaler.unscale_(self.optimiser)
        torch.nn.utils.clip_grad_norm_(self.network.parameters(), 10, foreach=True)
        self._scaler.step(self.optimiser)
        self._scaler.update()
        self.optimiser.zero_grad()

        self.position.step += 1
        share = max(1 - _EMA_DECAY, 9 / (8 + self.position.step))
        for averaged, live in zip(self._averaged, self._live, strict=True):
            if live.is_floating_point():
                averaged.lerp_(live, share)
        return parts.detach()

    def save(self, path: Path) -> None:
        tensors = {**self.network.state_dict(prefix="network/"), **self.average.state_dict(prefix="average/")}
        for index, moments in self.optimiser.state_dict()["state"].items():
            tensors |= {f"optimiser/{index}/{name}": value for name, value in moments.items()}
        description = {
            "model": self.spec.to_json(),
            "settings": asdict(self.settings),
            "position": asdict(self.position),
            "scaler": self._scaler.state_dict(),
        }
        write_tensors(path, "training state", tensors, description)

    @classmethod
    def load(cls, path: Path, device: torch.device) -> "TrainState":
        tensors, header = read_tensors(path, "training state")

        def part(prefix: str) -> dict[str, Any]:
            return {name.removeprefix(prefix): value for name, value in tensors.items() if name.startswith(prefix)}

        spec = ModelSpec.from_json(header["model"])
        state = cls(spec, build_network(spec.arch, len(spec.classes)), Settings(**header["settings"]), device)
        state.position = Position(**header["position"])
        state.network.load_state_dict(part("network/"))
        state.average.load_state_dict(part("average/"))
        optimiser = state.optimiser.state_dict()
        for index, parameter in enumerate(p for group in state.optimiser.param_groups for p in group["params"]):
            # The fused optimiser needs each moment laid out in memory as its parameter is.
            optimiser["state"][index] = {
                name: torch.empty_like(parameter).copy_(value) if value.ndim else value
                for name, value in part(f"optimiser/{index}/").items()
            }
        state.optimiser.load_state_dict(optimiser)
        if header["scaler"]:
            state._scaler.load_state_dict(header["scaler"])
        return state


def _mixed_precision(device: torch.device) -> torch.dtype | None:
    if device.type == "cuda":
        return torch.bfloat16 if torch.cuda.is_bf16_supported(including_emulation=False) else torch.float16
    return torch.bfloat16 if torch.cpu._is_avx512_bf16_supported() else None
