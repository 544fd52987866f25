"""Muon (Jordan and others, 2024): a convolution steps along its momentum with every singular value set near 1.

PyTorch's takes no convolutions, and both it and timm's work in BF16, which most CPUs only emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor, nn

from edge_sdk.networks.blocks import Predict

_MOMENTUM = 0.95
_STEP_SIZE = 0.2  # the root mean square of an AdamW step, so that both take the same rates
_NEWTON_SCHULZ_STEPS = 5
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)
_LEAST_NORM = 1e-12


class Muon(torch.optim.AdamW):
    """Muon for the hidden convolutions of `network`, and AdamW for the other parameters in `groups`."""

    def __init__(self, groups: Iterable[Any], network: nn.Module, **adamw: Any) -> None:
        super().__init__(groups, foreach=True, **adamw)
        self._matrices = {layer.weight for layer in network.modules() if _is_hidden_matrix(layer)}

    @torch.no_grad()
    def step(self, closure: None = None) -> None:  # type: ignore[override]
        for group in self.param_groups:
            for weight in group["params"]:
                if weight in self._matrices and weight.grad is not None:
                    weight.mul_(1 - group["lr"] * group["weight_decay"])
                    weight.sub_(self._direction(weight, weight.grad), alpha=group["lr"])
                    weight.grad = None  # so that AdamW leaves it
        super().step()

    def _direction(self, weight: Tensor, gradient: Tensor) -> Tensor:
        state = self.state[weight]
        if not state:
            state["momentum"] = torch.zeros_like(weight)
        momentum = state["momentum"]
        momentum.lerp_(gradient, 1 - _MOMENTUM)
        matrix = gradient.lerp(momentum, _MOMENTUM).flatten(1)  # Nesterov's look ahead
        return (_STEP_SIZE * max(matrix.shape) ** 0.5 * orthogonalised(matrix)).reshape(weight.shape)

    def __setstate__(self, state: dict[str, Any]) -> None:
        """AdamW's would look for a step count in every parameter's state."""
        torch.optim.Optimizer.__setstate__(self, state)


def orthogonalised(matrix: Tensor) -> Tensor:
    """The same singular vectors, with singular values of about 0.7 to 1.2."""
    rows, columns = matrix.shape
    if rows > columns:
        return orthogonalised(matrix.T).T
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / matrix.norm().clamp(min=_LEAST_NORM)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrix @ matrix.T
        matrix = a * matrix + (b * gram + c * gram @ gram) @ matrix
    return matrix


def _is_hidden_matrix(layer: nn.Module) -> bool:
    """A grouped convolution is many small matrices, and a head's rows have unrelated scales."""
    return isinstance(layer, nn.Conv2d) and layer.groups == 1 and not isinstance(layer, Predict)
