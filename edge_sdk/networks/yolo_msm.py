"""A YOLOv5s baseline, and the steps from it to YOLO-MSM. docs/papers.md gives each reading of the paper."""

from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor, nn

from edge_kernels.head import Head
from edge_sdk.networks.ai_yolo import ANCHORS
from edge_sdk.networks.attention import Bam, Cbam
from edge_sdk.networks.blocks import ConvBlock, Network, Predict, PyramidPool, Residual, Stages, scaled, upsample

Cbs = partial(ConvBlock, act="silu")

GROUPS = 4  # the paper's K


class Variant(NamedTuple):
    msr: bool = False  # in the backbone's layers 2 and 4
    msr_ccsa: bool = False  # in its layers 6 and 8
    er_ccsa: bool = False  # on the way down the pyramid, at stride 16
    er_pcsa: bool = False  # before each down-sampling on the way back up


VARIANTS = {
    "yolov5s": Variant(),
    "yolo-m1": Variant(msr=True),
    "yolo-m2": Variant(msr=True, msr_ccsa=True),
    "yolo-m3": Variant(msr=True, msr_ccsa=True, er_ccsa=True),
    "yolo-msm": Variant(msr=True, msr_ccsa=True, er_ccsa=True, er_pcsa=True),
}


class MultiScale(nn.Module):
    """Splits a map into K groups. Groups 2 to K - 1 each go through a 3x3 convolution, and are added to the next."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.size = channels // GROUPS
        self.steps = nn.ModuleList(Cbs(self.size, self.size, 3) for _ in range(GROUPS - 2))

    def forward(self, x: Tensor) -> Tensor:
        groups = [x[:, index * self.size : (index + 1) * self.size] for index in range(GROUPS)]
        for index, step in enumerate(self.steps, 1):
            groups[index] = step(groups[index])
            groups[index + 1] = groups[index + 1] + groups[index]
        return torch.cat(groups, 1)


class CrossStage(nn.Module):
    """Half of the channels go through `depth` bottlenecks and half go round them. Attention, if any, comes last."""

    def __init__(
        self,
        inputs: int,
        outputs: int,
        depth: int = 1,
        *,
        residual: bool = False,
        multi_scale: bool = False,
        attention: type[Cbam | Bam] | None = None,
    ) -> None:
        super().__init__()
        half, unit = scaled(outputs, 0.5), Residual if residual else nn.Sequential
        units = (unit(Cbs(half, half), Cbs(half, half, 3), *[MultiScale(half)] * multi_scale) for _ in range(depth))
        self.through = nn.Sequential(Cbs(inputs, half), *units)
        self.around = Cbs(inputs, half)
        self.join = Cbs(2 * half, outputs)
        self.attend = attention(outputs) if attention else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return self.attend(self.join(torch.cat([self.through(x), self.around(x)], 1)))


class CspDarkNet(Stages):
    def __init__(self, variant: Variant, width: float) -> None:
        super().__init__()
        self.channels = [scaled(32 << stage, width) for stage in range(5)]
        self.stem = Cbs(3, self.channels[0], 6, 2)
        for stage, depth in enumerate((1, 2, 3, 1)):
            inputs, outputs = self.channels[stage : stage + 2]
            ccsa = variant.msr_ccsa and stage >= 2
            options = {"multi_scale": ccsa or (variant.msr and stage < 2), "residual": True}
            block = CrossStage(outputs, outputs, depth, attention=Cbam if ccsa else None, **options)
            self.add_module(f"stride{4 << stage}", nn.Sequential(Cbs(inputs, outputs, 3, 2), block))


class YoloMsm(Network):
    head = Head("yolov5", (8, 16, 32), ANCHORS)

    def __init__(self, variant: Variant, classes: int, width: float) -> None:
        super().__init__()
        self.backbone = backbone = CspDarkNet(variant, width)
        small, medium, large = backbone.channels[2:]
        ccsa, pcsa = Cbam if variant.er_ccsa else None, Bam if variant.er_pcsa else None
        self.sppf = nn.Sequential(Cbs(large, medium), PyramidPool(), Cbs(4 * medium, large))
        self.lift32, self.down16 = Cbs(large, medium), CrossStage(2 * medium, medium, attention=ccsa)
        self.lift16, self.out8 = Cbs(medium, small), CrossStage(2 * small, small, attention=pcsa)
        self.shrink8, self.out16 = Cbs(small, small, 3, 2), CrossStage(2 * small, medium, attention=pcsa)
        self.shrink16, self.out32 = Cbs(medium, medium, 3, 2), CrossStage(2 * medium, large)
        self.heads = nn.ModuleList(Predict(channels, classes, anchors=3) for channels in (small, medium, large))

    def maps(self, pixels: Tensor) -> list[Tensor]:
        stride8, stride16, stride32 = self.backbone(pixels)[2:]
        top = self.lift32(self.sppf(stride32))
        middle = self.lift16(self.down16(torch.cat([upsample(top), stride16], 1)))
        small = self.out8(torch.cat([upsample(middle), stride8], 1))
        medium = self.out16(torch.cat([self.shrink8(small), middle], 1))
        large = self.out32(torch.cat([self.shrink16(medium), top], 1))
        return [head(x) for head, x in zip(self.heads, (small, medium, large), strict=True)]
