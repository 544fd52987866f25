"""MobileNetV4-conv-small up to stride 32, in the SDK's own blocks so that a checkpoint needs no timm."""

from typing import NamedTuple

import torch
from edge_kernels.geometry import PAD
from torch import Tensor, nn

from edge_sdk.errors import EdgeSdkError
from edge_sdk.networks.blocks import ConvBlock

PRETRAINED = "mobilenetv4_conv_small.e2400_r224_in1k"


class Row(NamedTuple):
    """One inverted bottleneck. A kernel of 0 leaves that depthwise convolution out."""

    first_kernel: int
    expanded: int
    middle_kernel: int
    outputs: int
    stride: int = 1


STRIDE_16 = (Row(5, 192, 5, 96, 2), *[Row(0, 192, 3, 96)] * 4, Row(3, 384, 0, 96))
STRIDE_32 = (
    Row(3, 576, 3, 128, 2),
    Row(5, 512, 5, 128),
    Row(0, 512, 5, 128),
    Row(0, 384, 5, 128),
    *[Row(0, 512, 3, 128)] * 2,
)


class Bottleneck(nn.Sequential):
    def __init__(self, inputs: int, row: Row) -> None:
        super().__init__()
        if row.first_kernel:
            self.append(ConvBlock(inputs, inputs, row.first_kernel, groups=inputs, linear=True))
        self.append(ConvBlock(inputs, row.expanded))
        if row.middle_kernel:
            self.append(ConvBlock(row.expanded, row.expanded, row.middle_kernel, row.stride, groups=row.expanded))
        self.append(ConvBlock(row.expanded, row.outputs, linear=True))
        self.residual = row.stride == 1 and inputs == row.outputs

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(x) + x if self.residual else super().forward(x)


def _stage(inputs: int, rows: tuple[Row, ...]) -> nn.Sequential:
    return nn.Sequential(*(Bottleneck(row.outputs if index else inputs, row) for index, row in enumerate(rows)))


class MobileNet(nn.Module):
    CHANNELS = (32, 64, 96, 128)  # at strides 4, 8, 16 and 32

    def __init__(self) -> None:
        super().__init__()
        self.stride4 = nn.Sequential(ConvBlock(3, 32, 3, 2), ConvBlock(32, 32, 3, 2), ConvBlock(32, 32))
        self.stride8 = nn.Sequential(ConvBlock(32, 96, 3, 2), ConvBlock(96, 64))
        self.stride16 = _stage(64, STRIDE_16)
        self.stride32 = _stage(96, STRIDE_32)

    def forward(self, x: Tensor) -> list[Tensor]:
        features = []
        for stage in self.children():
            x = stage(x)
            features.append(x)
        return features

    def load_pretrained(self) -> None:
        import timm

        try:
            source = timm.create_model(PRETRAINED, pretrained=True)
        except Exception as error:  # the hub client and its HTTP library share no base class
            raise EdgeSdkError(
                f"cannot download the pretrained backbone timm/{PRETRAINED} ({error}); "
                "--from shipped starts from the shipped model and needs no network"
            ) from error
        self.load_timm(source)

    @torch.no_grad()
    def load_timm(self, source: nn.Module) -> None:
        """Take timm's weights, whose layers come in the same order, and adapt the first to this SDK's input."""
        ours, theirs = (
            [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
            for model in (self, source)
        )
        for layer, pretrained in zip(ours, theirs, strict=False):
            layer.load_state_dict(pretrained.state_dict())
        config = vars(source)["pretrained_cfg"]
        mean, std = (255 * torch.tensor(config[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
        weight, running_mean = ours[0].get_parameter("weight"), ours[1].get_buffer("running_mean")
        running_mean -= (weight * (PAD - mean) / std).sum((1, 2, 3))
        weight.copy_((weight * PAD / std).flip(1))
