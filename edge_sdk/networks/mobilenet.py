"""MobileNetV4-conv-small up to stride 32, in the SDK's own blocks so that a checkpoint needs no timm."""

from typing import NamedTuple

from torch import nn

from edge_sdk.networks.blocks import ConvBlock, Residual, Stages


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


def _bottleneck(inputs: int, row: Row) -> nn.Sequential:
    block = Residual() if row.stride == 1 and inputs == row.outputs else nn.Sequential()
    if row.first_kernel:
        block.append(ConvBlock(inputs, inputs, row.first_kernel, groups=inputs, act=None))
    block.append(ConvBlock(inputs, row.expanded))
    if row.middle_kernel:
        block.append(ConvBlock(row.expanded, row.expanded, row.middle_kernel, row.stride, groups=row.expanded))
    return block.append(ConvBlock(row.expanded, row.outputs, act=None))


def _stage(inputs: int, rows: tuple[Row, ...]) -> nn.Sequential:
    return nn.Sequential(*(_bottleneck(row.outputs if index else inputs, row) for index, row in enumerate(rows)))


class MobileNet(Stages):
    CHANNELS = (32, 64, 96, 128)  # at strides 4, 8, 16 and 32

    def __init__(self) -> None:
        super().__init__()
        self.stride4 = nn.Sequential(ConvBlock(3, 32, 3, 2), ConvBlock(32, 32, 3, 2), ConvBlock(32, 32))
        self.stride8 = nn.Sequential(ConvBlock(32, 96, 3, 2), ConvBlock(96, 64))
        self.stride16 = _stage(64, STRIDE_16)
        self.stride32 = _stage(96, STRIDE_32)
