"""How large a network is, and how much arithmetic a frame takes."""

import torch
from torch.utils.flop_counter import FlopCounterMode

from edge_kernels.geometry import Size
from edge_sdk.networks.blocks import Network, folded


def cost_of(network: Network, size: Size) -> dict[str, float]:
    """Parameters as trained, and GFLOPs at `size` with a multiply-add as two."""
    with FlopCounterMode(display=False) as counter:
        folded(network).cpu()(torch.zeros(1, size.height, size.width, 3, dtype=torch.uint8))
    return {
        "parameters": sum(parameter.numel() for parameter in network.parameters()),
        "gflops": counter.get_total_flops() / 1e9,
    }
