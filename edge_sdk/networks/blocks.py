"""Layers that the networks share."""

import copy
import math
from collections.abc import Callable
from functools import partial
from typing import Literal, NamedTuple, TypeVar

import torch
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from edge_kernels.geometry import PAD, Size
from edge_kernels.head import FIRST_CLASS, OBJECTNESS, Head
from edge_sdk.networks.depthwise import DepthwiseConv2d
from edge_sdk.spec import DEFAULT_SIZES

ModuleT = TypeVar("ModuleT", bound=nn.Module)
Activation = Literal["relu", "leaky", "silu", None]

_ACTIVATIONS: dict[Activation, Callable[[], nn.Module]] = {
    "relu": partial(nn.ReLU, inplace=True),
    "leaky": partial(nn.LeakyReLU, 0.01, inplace=True),  # the slope of timm's DarkNet-53 weights
    "silu": nn.SiLU,
    None: nn.Identity,
}
_FACE_PRIOR = 0.005  # the objectness that an untrained head gives


class Network(nn.Module):
    """Maps (batch, height, width, 3) uint8 BGR to the raw maps that `head` describes."""

    head: Head  # with the default anchors; a trained model's own are in its spec
    sizes: tuple[Size, ...] = DEFAULT_SIZES  # of the input, for a new model
    backbone: nn.Module
    pretrained: str | None = None  # timm's name for ImageNet weights that fit the backbone
    box_loss: Literal["ciou", "squared"] = "ciou"

    def forward(self, frames: Tensor) -> list[Tensor]:
        pixels = frames.to(next(self.parameters()).dtype).permute(0, 3, 1, 2)
        # Centred on the padding grey, every pixel is exact in both INT8 encodings.
        return self.maps((pixels - PAD).mul_(1 / PAD))

    def maps(self, pixels: Tensor) -> list[Tensor]:
        raise NotImplementedError


class Stages(nn.Module):
    """Runs its children in turn, and gives the output of each."""

    def forward(self, x: Tensor) -> list[Tensor]:
        features = []
        for stage in self.children():
            x = stage(x)
            features.append(x)
        return features


class ConvBlock(nn.Module):
    """Convolution, batch normalisation and activation."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        kernel: int = 1,
        stride: int = 1,
        *,
        groups: int = 1,
        dilation: int = 1,
        act: Activation = "relu",
    ) -> None:
        super().__init__()
        depthwise = groups > 1 and inputs == outputs == groups
        convolution = DepthwiseConv2d if depthwise and dilation == 1 else nn.Conv2d
        padding = 0 if kernel == stride else (kernel - 1) // 2 * dilation  # patches tile the input as it is
        self.conv = convolution(inputs, outputs, kernel, stride, padding, dilation, groups, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        self.act = _ACTIVATIONS[act]()

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.norm(self.conv(x)))


class Residual(nn.Sequential):
    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) + x


class PyramidPool(nn.Module):
    """Joins a map with its 5x5, 9x9 and 13x13 maxima. Three 5x5 pools in a row give just those, for less."""

    def forward(self, x: Tensor) -> Tensor:
        scales = [x]
        for _ in range(3):
            scales.append(torch.max_pool2d(scales[-1], 5, 1, 2))
        return torch.cat(scales, 1)


class OutputLayout(NamedTuple):
    """The order of a head's output channels."""

    anchors: int
    channels: int
    cells: int  # of a finer map


class Predict(nn.Conv2d):
    """A head's last convolution. With `split`, each cell predicts for split x split cells of a finer map."""

    def __init__(self, inputs: int, classes: int, *, anchors: int = 1, split: int = 1) -> None:
        self.layout = OutputLayout(anchors, FIRST_CLASS + classes, split * split)
        super().__init__(inputs, math.prod(self.layout), 1)
        self.split = split
        nn.init.normal_(self.weight, std=0.01)
        bias = torch.zeros(self.layout)
        bias[:, OBJECTNESS] = math.log(_FACE_PRIOR)
        self.bias = nn.Parameter(bias.flatten())

    def forward(self, input: Tensor) -> Tensor:
        maps = super().forward(input)
        return maps if self.split == 1 else torch.pixel_shuffle(maps, self.split)


def upsample(x: Tensor, times: int = 2) -> Tensor:
    return nn.functional.interpolate(x, scale_factor=float(times))


def scaled(channels: int, width: float) -> int:
    """A multiple of 8, which tensor cores need."""
    return max(1, round(channels * width / 8)) * 8


def channels_last(module: ModuleT, device: torch.device | str) -> ModuleT:
    """Moves it to `device`, in the memory layout in which convolutions are fastest."""
    return module.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]


def folded(module: ModuleT) -> ModuleT:
    """A copy for inference, with batch normalisation folded into the convolutions."""
    module = copy.deepcopy(module).eval().requires_grad_(False)
    for block in module.modules():
        if isinstance(block, ConvBlock) and isinstance(block.norm, nn.BatchNorm2d):
            block.conv = fuse_conv_bn_eval(block.conv, block.norm)
            block.norm = nn.Identity()
    return module
