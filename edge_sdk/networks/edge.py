"""`edge`, and two networks that are pruned from it in turn for speed: `edge2`, and `edge3`, which ships."""

from collections import OrderedDict

from torch import Tensor, nn

from edge_kernels.geometry import Size
from edge_kernels.head import Head
from edge_sdk.errors import EdgeSdkError
from edge_sdk.networks.attention import SelectiveKernel
from edge_sdk.networks.blocks import ConvBlock, Network, Predict, upsample
from edge_sdk.networks.mobilenet import UNPRUNED, MobileNet, Pruning

WIDTH = 64  # a multiple of 32, which INT8 tensor cores and VNNI both fill


class Level(nn.Module):
    """One scale of the neck. Gives its features, and what its heads predict from."""

    def __init__(self, inputs: int, *, attention: bool = True, separable: bool = False) -> None:
        super().__init__()
        self.lateral = ConvBlock(inputs, WIDTH, act=None)
        self.attend: nn.Module
        if attention:
            self.attend = SelectiveKernel(WIDTH, groups=WIDTH, hidden=WIDTH // 4)
        else:  # only its 3x3 branch, under the same name
            self.attend = nn.Sequential(OrderedDict(narrow=ConvBlock(WIDTH, WIDTH, 3, groups=WIDTH)))
        self.mix: nn.Module
        if separable:
            depthwise = ConvBlock(WIDTH, WIDTH, 3, groups=WIDTH)
            self.mix = nn.Sequential(OrderedDict(channels=ConvBlock(WIDTH, WIDTH), space=depthwise))
        else:
            self.mix = ConvBlock(WIDTH, WIDTH, 3)
        self.hidden = ConvBlock(WIDTH, WIDTH)

    def forward(self, feature: Tensor, *context: Tensor) -> tuple[Tensor, Tensor]:
        x = self.lateral(feature)
        for other in context:
            x = x + other
        x = self.mix(self.attend(x))
        return x, self.hidden(x)


class EdgeNet(Network):
    """MobileNetV4, a top-down neck with SK attention at each scale, and anchor-free heads. All ReLU, for INT8."""

    head = Head("free", (4, 8, 16, 32))
    pretrained: str | None = "mobilenetv4_conv_small.e2400_r224_in1k"
    pruning = UNPRUNED
    attention_at_stride_8 = True
    separable_at_stride_8 = False
    reads_stride_4 = True

    def __init__(self, classes: int, width: float) -> None:
        super().__init__()
        if width != 1:
            raise EdgeSdkError("edge has one width, that of its pretrained backbone; the papers' networks take --width")
        channels4, channels8, channels16, channels32 = MobileNet.CHANNELS
        self.backbone = MobileNet(self.pruning)
        self.detail = ConvBlock(channels4, WIDTH, 3, 2) if self.reads_stride_4 else None
        level8 = Level(channels8, attention=self.attention_at_stride_8, separable=self.separable_at_stride_8)
        self.levels = nn.ModuleList([level8, Level(channels16), Level(channels32)])
        # Faces in a crowd lie closer than 8 pixels, so the stride-8 features also predict a stride-4 map.
        self.heads = nn.ModuleList(Predict(WIDTH, classes, split=split) for split in (2, 1, 1, 1))

    def maps(self, pixels: Tensor) -> list[Tensor]:
        stride4, stride8, stride16, stride32 = self.backbone(pixels)
        level8, level16, level32 = self.levels
        x, large = level32(stride32)
        x, medium = level16(stride16, upsample(x))
        context = [upsample(x)]
        if self.detail:
            context.append(self.detail(stride4))
        _, small = level8(stride8, *context)
        return [head(x) for head, x in zip(self.heads, (small, small, medium, large), strict=True)]


class EdgeNet2(EdgeNet):
    """`edge` less the layers that cost most for what they give. It starts from a trained `edge`, not from ImageNet."""

    pretrained = None
    # With one short side, no face is larger than those in training scenes of that side, which are cheap to learn from.
    sizes = (Size(640, 384), Size(384, 384), Size(384, 640))
    pruning = Pruning(stem_channels=16, dropped_at_16=(2, 3), dropped_at_32=(3, 4, 5))
    attention_at_stride_8 = False


class EdgeNet3(EdgeNet2):
    """`edge2` with less work on its largest maps. It starts from a trained `edge2`."""

    pruning = EdgeNet2.pruning._replace(patch_stem=True, stem_channels=32)
    separable_at_stride_8 = True
    reads_stride_4 = False
