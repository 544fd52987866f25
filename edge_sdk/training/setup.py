"""What a new run starts from: its device and its first weights."""

import ctypes
import platform
from dataclasses import replace

import torch

from edge_sdk.data.class_names import ordered
from edge_sdk.errors import EdgeSdkError
from edge_sdk.networks.blocks import Network, Predict
from edge_sdk.networks.checkpoint import Checkpoint
from edge_sdk.networks.executor import why_no_torch_gpu
from edge_sdk.networks.registry import build_network
from edge_sdk.runtime.devices import select_gpu
from edge_sdk.spec import ModelSpec

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD = -1, -3


def prepare_device(name: str) -> torch.device:
    """Choose where to train, and tune this process for it."""
    gpu = select_gpu(name, why_no_torch_gpu(), lambda: (torch.cuda.device_count(), why_no_torch_gpu()))
    if gpu is not None:
        torch.backends.cudnn.benchmark = True
        return torch.device("cuda", gpu)
    if platform.libc_ver()[0] == "glibc":
        # By default glibc hands every large activation back to the kernel, and faults it in again each step.
        for option in (_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD):
            ctypes.CDLL(None).mallopt(option, 2**31 - 1)
    return torch.device("cpu")


def first_weights(
    classes: tuple[str, ...], arch: str | None, parent: Checkpoint | None, scratch: bool, seed: int
) -> tuple[ModelSpec, Network]:
    """A pretrained backbone, random weights if `scratch`, or all of `parent` that fits these classes."""
    if not classes:
        raise EdgeSdkError("the data has no labelled boxes")
    torch.manual_seed(seed)
    if parent is None:
        network = build_network(arch or "edge", len(classes))
        if not scratch:
            network.load_pretrained()
        return ModelSpec(arch or "edge", classes, network.head), network
    if arch not in (None, parent.spec.arch):
        raise EdgeSdkError(f"--from names a model of the architecture {parent.spec.arch}, not {arch}")
    if set(classes) <= set(parent.spec.classes):  # a site with no wrongly worn masks in its photos keeps that label
        return parent.spec, parent.network
    spec = replace(parent.spec, classes=ordered(classes))
    return spec, _with_classes(parent, spec.classes)


def _with_classes(parent: Checkpoint, classes: tuple[str, ...]) -> Network:
    """The parent's network with new last layers, which keep its boxes, objectness and classes of the same name."""
    network, old = build_network(parent.spec.arch, len(classes)), parent.spec.classes
    channels = {channel: channel for channel in range(5)}
    channels |= {5 + index: 5 + old.index(name) for index, name in enumerate(classes) if name in old}
    weights, modules = network.state_dict(), dict(network.named_modules())
    for name, value in parent.network.state_dict().items():
        if isinstance(layer := modules[name.rpartition(".")[0]], Predict):
            source = value.unflatten(0, (layer.layout[0], 5 + len(old), -1))[:, list(channels.values())]
            weights[name].unflatten(0, layer.layout)[:, list(channels)] = source
        else:
            weights[name].copy_(value)
    return network
