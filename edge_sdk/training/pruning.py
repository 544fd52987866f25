"""Gives a pruned network its first weights, from the trained network that it was cut from.

The weights that are left are copied. Each part that lost some then learns to give the full part's output from the full
part's input. That takes minutes, where the detection loss would take hours to repair the same damage.
"""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import ExitStack
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import mse_loss

from edge_sdk.networks.blocks import Network
from edge_sdk.networks.edge import EdgeNet
from edge_sdk.progress import track
from edge_sdk.training.muon import Muon

STEPS = 1000
BATCH = 4
CROP = 256
_PEAK_RATE = 1e-2

_STEM = "backbone.stride4"
_AFTER_STEM = "backbone.stride8"
_FINEST_LEVEL = "levels.0"
_PATCH_OFFSET = (2, 2)  # pixels, from the middle of what a cell of the full stem sees to the middle of its patch


class _Call(NamedTuple):
    inputs: tuple[Tensor, ...]
    output: Tensor


def inherit_pruned(full: Network, pruned: Network, pictures: Iterator[Tensor]) -> None:
    """`pictures` are batches, on the device that both networks are on."""
    assert isinstance(pruned, EdgeNet)
    _copy_kept_weights(full, pruned)
    parts = _pruned_parts(full, pruned)
    optimiser = Muon(pruned.parameters(), pruned, lr=_PEAK_RATE, weight_decay=0)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimiser, _PEAK_RATE, total_steps=STEPS, pct_start=0.1)
    full.eval()
    pruned.train()
    for _ in track(range(STEPS), "Repairing the pruned layers"):
        calls = _record_calls(full, {*parts, _AFTER_STEM}, next(pictures))
        for name in parts:
            output, wanted = _imitate(pruned, name, calls)
            (mse_loss(output, wanted) / wanted.var()).backward()
        optimiser.step()
        optimiser.zero_grad()
        schedule.step()


def _imitate(pruned: EdgeNet, name: str, calls: Mapping[str, _Call]) -> tuple[Tensor, Tensor]:
    """What a part makes of the full part's input, and what it should."""
    part = pruned.get_submodule(name)
    inputs, wanted = calls[name]
    if name == _STEM and pruned.pruning.patch_stem:
        # One patch shows too little to give the full stem's output, so the next stage learns to make up for it.
        (pixels,) = inputs
        patches = part(pixels.roll(_PATCH_OFFSET, dims=(2, 3)))
        return pruned.get_submodule(_AFTER_STEM)(patches), calls[_AFTER_STEM].output
    if name == _FINEST_LEVEL and not pruned.reads_stride_4:
        inputs = inputs[:-1]
    return _last(part(*inputs)), wanted


@torch.no_grad()
def _copy_kept_weights(full: Network, pruned: Network) -> None:
    """A narrowed layer keeps its first channels. A layer with a new name keeps its random weights."""
    weights = full.state_dict()
    for name, tensor in pruned.state_dict().items():
        if name in weights:
            kept = tuple(slice(length) for length in tensor.shape)
            tensor.copy_(weights[name][kept])


def _pruned_parts(full: Network, pruned: Network) -> list[str]:
    """The stages of the backbone and the levels of the neck that have fewer parameters than before."""
    return [
        name
        for name, part in pruned.named_modules()
        if name.count(".") == 1 and _size(part) < _size(full.get_submodule(name))
    ]


def _size(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


@torch.no_grad()
def _record_calls(full: Network, parts: Iterable[str], pictures: Tensor) -> dict[str, _Call]:
    names = {full.get_submodule(name): name for name in parts}
    calls = {}

    def record(part: nn.Module, inputs: tuple[Tensor, ...], output: Tensor | tuple[Tensor, ...]) -> None:
        calls[names[part]] = _Call(inputs, _last(output))

    with ExitStack() as hooks:
        for part in names:
            hooks.enter_context(part.register_forward_hook(record))
        full(pictures)
    return calls


def _last(output: Tensor | tuple[Tensor, ...]) -> Tensor:
    """A level of the neck gives two maps, of which the heads read the last."""
    return output[-1] if isinstance(output, tuple) else output
