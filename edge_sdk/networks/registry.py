"""The networks that `--arch` can name."""

from collections.abc import Callable
from functools import partial

from edge_sdk.errors import EdgeSdkError
from edge_sdk.networks import ai_yolo, yolo_msm
from edge_sdk.networks.blocks import Network
from edge_sdk.networks.edge import EdgeNet, EdgeNet2, EdgeNet3

ARCHITECTURES: dict[str, Callable[[int, float], Network]] = {
    "edge": EdgeNet,
    "edge2": EdgeNet2,
    "edge3": EdgeNet3,
    **{name: partial(ai_yolo.AiYolo, variant) for name, variant in ai_yolo.VARIANTS.items()},
    **{name: partial(yolo_msm.YoloMsm, variant) for name, variant in yolo_msm.VARIANTS.items()},
}
PRUNED_FROM = {"edge2": "edge", "edge3": "edge2"}
MAX_WIDTH = 2


def build_network(arch: str, classes: int, width: float = 1) -> Network:
    """An untrained network, with `width` times its usual channels. Nothing is downloaded."""
    if arch not in ARCHITECTURES:
        raise EdgeSdkError(f"unknown architecture {arch!r}; choose from {', '.join(ARCHITECTURES)}")
    if not 0 < width <= MAX_WIDTH:
        raise EdgeSdkError(f"a network's width is above 0 and at most {MAX_WIDTH}, not {width}")
    return ARCHITECTURES[arch](classes, width)
