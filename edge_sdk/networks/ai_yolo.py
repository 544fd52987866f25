"""YOLOv3, and the steps from it to AI-Yolo. docs/papers.md gives each reading of the paper."""

import math
from collections.abc import Sequence
from functools import partial
from itertools import pairwise
from typing import Literal, NamedTuple

import torch
from torch import Tensor, nn

from edge_kernels.head import Head
from edge_sdk.networks.attention import SelectiveKernel
from edge_sdk.networks.blocks import ConvBlock, Network, Predict, PyramidPool, Residual, Stages, scaled, upsample

Dbl = partial(ConvBlock, act="leaky")

# YOLOv3's, for COCO. Training fits new ones to the data.
ANCHORS = (((10, 13), (16, 30), (33, 23)), ((30, 61), (62, 45), (59, 119)), ((116, 90), (156, 198), (373, 326)))


class Variant(NamedTuple):
    sk: bool = False
    spp: bool = False
    ff: bool = False
    box_loss: Literal["ciou", "squared"] = "squared"


VARIANTS = {
    "yolov3": Variant(),
    "yolov3-sk": Variant(sk=True),
    "yolov3-sk-spp": Variant(sk=True, spp=True),
    "yolov3-sk-spp-ff": Variant(sk=True, spp=True, ff=True),
    "ai-yolo": Variant(sk=True, spp=True, ff=True, box_loss="ciou"),
}


class DarkNet53(Stages):
    def __init__(self, width: float) -> None:
        super().__init__()
        self.channels = [scaled(32 << stage, width) for stage in range(6)]
        self.stem = Dbl(3, self.channels[0], 3)
        for stage, (inputs, outputs) in enumerate(pairwise(self.channels)):
            half = scaled(outputs, 0.5)
            units = (Residual(Dbl(outputs, half), Dbl(half, outputs, 3)) for _ in range((1, 2, 8, 8, 4)[stage]))
            self.add_module(f"stride{2 << stage}", nn.Sequential(Dbl(inputs, outputs, 3, 2), *units))


class FeatureFusion(nn.Module):
    """Each output is the sum of all three scales, each resampled to it and put through a 1x1 convolution."""

    def __init__(self, channels: Sequence[int]) -> None:
        super().__init__()
        self.paths = nn.ModuleDict(
            {
                f"{m}to{n}": Dbl(inputs, outputs)
                for n, outputs in enumerate(channels)
                for m, inputs in enumerate(channels)
            }
        )

    def forward(self, scales: Sequence[Tensor]) -> list[Tensor]:
        fused = []
        for n in range(len(scales)):
            first, *others = (self._carry(x, m, n) for m, x in enumerate(scales))
            fused.append(sum(others, first))
        return fused

    def _carry(self, x: Tensor, m: int, n: int) -> Tensor:
        # A 1x1 convolution gives the same before enlarging as after, for less.
        x = self.paths[f"{m}to{n}"](torch.max_pool2d(x, 1 << (n - m)) if m < n else x)
        return upsample(x, 1 << (m - n)) if m > n else x


def _selective(channels: int) -> SelectiveKernel:
    return SelectiveKernel(channels, groups=math.gcd(channels // 4, 32), hidden=max(channels // 16, 32))


def _five_dbl(inputs: int, outputs: int) -> nn.Sequential:
    pairs = (layer for _ in range(2) for layer in (Dbl(outputs, 2 * outputs, 3), Dbl(2 * outputs, outputs)))
    return nn.Sequential(Dbl(inputs, outputs), *pairs)


class AiYolo(Network):
    head = Head("yolov3", (8, 16, 32), ANCHORS)

    def __init__(self, variant: Variant, classes: int, width: float) -> None:
        super().__init__()
        self.box_loss, self.pretrained = variant.box_loss, "darknet53.c2ns_in1k" if width == 1 else None
        self.backbone = backbone = DarkNet53(width)
        stages = backbone.channels[3:]
        necks = [scaled(channels, 0.5) for channels in stages]
        self.attend = nn.ModuleList(_selective(channels) if variant.sk else nn.Identity() for channels in stages)
        self.lift = nn.ModuleList(Dbl(coarse, fine) for fine, coarse in pairwise(necks))
        self.neck = nn.ModuleList(
            _five_dbl(stages[level] + (necks[level] if level < 2 else 0), necks[level]) for level in range(3)
        )
        self.pool = nn.ModuleList(
            nn.Sequential(PyramidPool(), Dbl(4 * channels, channels)) if variant.spp else nn.Identity()
            for channels in necks
        )
        self.fuse = FeatureFusion(necks) if variant.ff else nn.Identity()
        self.heads = nn.ModuleList(
            nn.Sequential(Dbl(channels, 2 * channels, 3), Predict(2 * channels, classes, anchors=3))
            for channels in necks
        )

    def maps(self, pixels: Tensor) -> list[Tensor]:
        scales = [attend(x) for attend, x in zip(self.attend, self.backbone(pixels)[3:], strict=True)]
        scales[2] = self.neck[2](scales[2])
        for level in (1, 0):
            scales[level] = self.neck[level](
                torch.cat([upsample(self.lift[level](scales[level + 1])), scales[level]], 1)
            )
        scales = self.fuse([pool(x) for pool, x in zip(self.pool, scales, strict=True)])
        return [head(x) for head, x in zip(self.heads, scales, strict=True)]
