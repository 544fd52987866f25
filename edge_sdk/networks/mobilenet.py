"""MobileNetV4-conv-small up to stride 32, in the SDK's own blocks so that a checkpoint needs no timm."""

from collections import OrderedDict
from collections.abc import Collection, Sequence
from typing import NamedTuple

from torch import nn

from edge_sdk.networks.blocks import ConvBlock, Residual, Stages


class Bottleneck(NamedTuple):
    """One inverted bottleneck. A kernel of 0 leaves that depthwise convolution out."""

    first_kernel: int
    expanded: int
    middle_kernel: int
    outputs: int
    stride: int = 1


STRIDE_16 = (
    Bottleneck(5, 192, 5, 96, stride=2),
    Bottleneck(0, 192, 3, 96),
    Bottleneck(0, 192, 3, 96),
    Bottleneck(0, 192, 3, 96),
    Bottleneck(0, 192, 3, 96),
    Bottleneck(3, 384, 0, 96),
)
STRIDE_32 = (
    Bottleneck(3, 576, 3, 128, stride=2),
    Bottleneck(5, 512, 5, 128),
    Bottleneck(0, 512, 5, 128),
    Bottleneck(0, 384, 5, 128),
    Bottleneck(0, 512, 3, 128),
    Bottleneck(0, 512, 3, 128),
)


class Pruning(NamedTuple):
    """What is cut from the full backbone. By default, nothing."""

    stem_channels: int = 32
    patch_stem: bool = False  # whether one convolution of 4x4 patches stands for the first two
    dropped_at_16: tuple[int, ...] = ()  # indices into STRIDE_16
    dropped_at_32: tuple[int, ...] = ()


UNPRUNED = Pruning()


def _bottleneck(inputs: int, layout: Bottleneck) -> nn.Sequential:
    first_kernel, expanded, middle_kernel, outputs, stride = layout
    keeps_shape = stride == 1 and inputs == outputs
    block = Residual() if keeps_shape else nn.Sequential()
    if first_kernel:
        block.append(ConvBlock(inputs, inputs, first_kernel, groups=inputs, act=None))
    block.append(ConvBlock(inputs, expanded))
    if middle_kernel:
        block.append(ConvBlock(expanded, expanded, middle_kernel, stride, groups=expanded))
    block.append(ConvBlock(expanded, outputs, act=None))
    return block


def _stage(inputs: int, layouts: Sequence[Bottleneck], dropped: Collection[int]) -> nn.Sequential:
    """Each block is named by its index in the full stage, so that its weights are found again after pruning."""
    stage = nn.Sequential()
    for index, layout in enumerate(layouts):
        if index not in dropped:
            stage.add_module(str(index), _bottleneck(inputs, layout))
        inputs = layout.outputs
    return stage


def _stem(pruning: Pruning) -> nn.Sequential:
    channels = pruning.stem_channels
    if pruning.patch_stem:
        return nn.Sequential(OrderedDict(patches=ConvBlock(3, channels, 4, 4), mix=ConvBlock(channels, 32)))
    return nn.Sequential(ConvBlock(3, channels, 3, 2), ConvBlock(channels, 32, 3, 2), ConvBlock(32, 32))


class MobileNet(Stages):
    CHANNELS = (32, 64, 96, 128)  # at strides 4, 8, 16 and 32

    def __init__(self, pruning: Pruning = UNPRUNED) -> None:
        super().__init__()
        self.stride4 = _stem(pruning)
        self.stride8 = nn.Sequential(ConvBlock(32, 96, 3, 2), ConvBlock(96, 64))
        self.stride16 = _stage(64, STRIDE_16, pruning.dropped_at_16)
        self.stride32 = _stage(96, STRIDE_32, pruning.dropped_at_32)
