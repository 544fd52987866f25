"""Downloads timm's models, and puts their weights into a backbone that is written in the SDK's own blocks."""

from typing import Any

import torch
from torch import nn

from edge_kernels.geometry import PAD
from edge_sdk.errors import EdgeSdkError


def download(name: str, **options: Any) -> nn.Module:
    import timm

    try:
        return timm.create_model(name, pretrained=True, **options)
    except Exception as error:  # the hub client and its HTTP library share no base class
        raise EdgeSdkError(
            f"cannot download timm/{name} ({error}); --from or --scratch, without --teacher, needs no network"
        ) from error


def pixel_statistics(model: nn.Module) -> list[torch.Tensor]:
    """The mean and deviation by which a timm model's RGB input is normalised, from 0 to 255."""
    return [255 * torch.tensor(vars(model)["pretrained_cfg"][key]).view(1, 3, 1, 1) for key in ("mean", "std")]


@torch.no_grad()
def copy_weights(source: nn.Module, backbone: nn.Module) -> None:
    """The layers come in the same order. The first is adapted from timm's normalised RGB to the SDK's input."""
    ours, theirs = (
        [layer for layer in model.modules() if isinstance(layer, nn.Conv2d | nn.BatchNorm2d)]
        for model in (backbone, source)
    )
    for layer, pretrained in zip(ours, theirs, strict=False):
        layer.load_state_dict(pretrained.state_dict())
    mean, std = pixel_statistics(source)
    weight, running_mean = ours[0].get_parameter("weight"), ours[1].get_buffer("running_mean")
    running_mean -= (weight * (PAD - mean) / std).sum((1, 2, 3))
    weight.copy_((weight * PAD / std).flip(1))
