"""The networks that `--arch` can name."""

from collections.abc import Callable

from edge_sdk.errors import EdgeSdkError
from edge_sdk.networks.blocks import Network
from edge_sdk.networks.edge import EdgeNet

ARCHITECTURES: dict[str, Callable[[int], Network]] = {"edge": EdgeNet}


def build_network(arch: str, classes: int) -> Network:
    """An untrained network. Nothing is downloaded."""
    if arch not in ARCHITECTURES:
        raise EdgeSdkError(f"unknown architecture {arch!r}; choose from {', '.join(ARCHITECTURES)}")
    return ARCHITECTURES[arch](classes)
