"""Layers that the networks share."""

import copy
import math
from typing import TypeVar

import torch
from edge_kernels.geometry import PAD
from edge_kernels.head import Head
from torch import Tensor, nn
from torch.nn.utils import fuse_conv_bn_eval

from edge_sdk.networks.depthwise import DepthwiseConv2d

ModuleT = TypeVar("ModuleT", bound=nn.Module)

_FACE_PRIOR = 0.005


class Network(nn.Module):
    """Maps (batch, height, width, 3) uint8 BGR to the raw maps that `head` describes."""

    head: Head

    def forward(self, frames: Tensor) -> list[Tensor]:
        pixels = frames.to(next(self.parameters()).dtype).permute(0, 3, 1, 2)
        # Centred on the padding grey, every pixel is exact in both INT8 encodings.
        return self.maps((pixels - PAD) * (1 / PAD))

    def maps(self, pixels: Tensor) -> list[Tensor]:
        raise NotImplementedError

    def load_pretrained(self) -> None:
        """Download and load the backbone's ImageNet weights."""
        raise NotImplementedError


class ConvBlock(nn.Module):
    """Convolution, batch normalisation and, unless `linear`, ReLU."""

    def __init__(
        self, inputs: int, outputs: int, kernel: int = 1, stride: int = 1, *, groups: int = 1, linear: bool = False
    ) -> None:
        super().__init__()
        convolution = DepthwiseConv2d if inputs == outputs == groups > 1 else nn.Conv2d
        self.conv = convolution(inputs, outputs, kernel, stride, kernel // 2, groups=groups, bias=False)
        self.norm: nn.Module = nn.BatchNorm2d(outputs)
        self.act = nn.Identity() if linear else nn.ReLU(inplace=True)

    def forward(self, x: Tensor) -> Tensor:
        return self.act(self.norm(self.conv(x)))


class SkSelect(nn.Module):
    """The Fuse and Select steps of selective-kernel attention.

    A two-way softmax is the sigmoid of the difference of its logits, so one `gate` stands for the paper's A - B.
    """

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.reduce = nn.Conv2d(channels, hidden, 1)
        self.gate = nn.Conv2d(hidden, channels, 1)

    def forward(self, a: Tensor, b: Tensor) -> Tensor:
        fused = a.mean((2, 3), keepdim=True) + b.mean((2, 3), keepdim=True)
        share = torch.sigmoid(self.gate(torch.relu(self.reduce(fused))))
        return a * share + b * (1 - share)


class SelectiveKernel(nn.Module):
    """Splits into 3x3 and 5x5 branches, and lets the whole picture choose between them for each channel."""

    def __init__(self, channels: int, *, groups: int, hidden: int) -> None:
        super().__init__()
        self.narrow = ConvBlock(channels, channels, 3, groups=groups)
        self.wide = ConvBlock(channels, channels, 5, groups=groups)
        self.select = SkSelect(channels, hidden)

    def forward(self, x: Tensor) -> Tensor:
        return self.select(self.narrow(x), self.wide(x))


class Predict(nn.Conv2d):
    """A head's last convolution. With `split`, each cell predicts for split x split cells of a finer map."""

    def __init__(self, inputs: int, classes: int, *, anchors: int = 1, split: int = 1) -> None:
        self.layout = (anchors, 5 + classes, split * split)  # of its output channels
        super().__init__(inputs, math.prod(self.layout), 1)
        self.split = split
        nn.init.normal_(self.weight, std=0.01)
        bias = torch.zeros(self.layout)
        bias[:, 4] = math.log(_FACE_PRIOR)
        self.bias = nn.Parameter(bias.flatten())

    def forward(self, input: Tensor) -> Tensor:
        maps = super().forward(input)
        return maps if self.split == 1 else torch.pixel_shuffle(maps, self.split)


def folded(module: ModuleT) -> ModuleT:
    """A copy for inference, with batch normalisation folded into the convolutions."""
    module = copy.deepcopy(module).eval().requires_grad_(False)
    for block in module.modules():
        if isinstance(block, ConvBlock) and isinstance(block.norm, nn.BatchNorm2d):
            block.conv, block.norm = fuse_conv_bn_eval(block.conv, block.norm), nn.Identity()
    return module
