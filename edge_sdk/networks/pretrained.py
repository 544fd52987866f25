"""Puts timm's ImageNet weights into a backbone that is written in the SDK's own blocks."""

import torch
from torch import nn

from edge_kernels.geometry import PAD
from edge_sdk.errors import EdgeSdkError


def download(name: str) -> nn.Module:
    import timm

    try:
        return timm.create_model(name, pretrained=True)
    except Exception as error:  # the hub client and its HTTP library share no base class
        raise EdgeSdkError(
            f"cannot download the pretrained backbone timm/{name} ({error}); --from and --scratch need no network"
        ) from error


@torch.no_grad()
def copy_weights(source: nn.Module, backbone: nn.Module) -> None:
    """The layers come in the same order. The first is adapted from timm's normalised RGB to the SDK's input."""
    ours, theirs = (
        [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
        for model in (backbone, source)
    )
    for layer, pretrained in zip(ours, theirs, strict=False):
        layer.load_state_dict(pretrained.state_dict())
    config = vars(source)["pretrained_cfg"]
    mean, std = (255 * torch.tensor(config[key]).view(1, 3, 1, 1) for key in ("mean", "std"))
    weight, running_mean = ours[0].get_parameter("weight"), ours[1].get_buffer("running_mean")
    running_mean -= (weight * (PAD - mean) / std).sum((1, 2, 3))
    weight.copy_((weight * PAD / std).flip(1))
