"""Muon (Jordan and others, 2024): a convolution steps along its momentum with every singular value set near 1.

PyTorch's takes no convolutions, and both it and timm's work in BF16, which most CPUs only emulate.
"""

from collections import defaultdict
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
            by_shape = defaultdict(list)  # taken together, they need far fewer launches on a GPU
            for weight in group["params"]:
                if weight in self._matrices and weight.grad is not None:
                    by_shape[weight.shape].append(weight)
            for weights in by_shape.values():
                torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                torch._foreach_sub_(weights, self._directions(weights), alpha=group["lr"])
                for weight in weights:
                    weight.grad = None  # so that AdamW leaves it
        super().step()

    def _directions(self, weights: list[Tensor]) -> list[Tensor]:
        """For weights of one shape."""
        for weight in weights:
            if not self.state[weight]:
                self.state[weight]["momentum"] = torch.zeros_like(weight)
        momenta = [self.state[weight]["momentum"] for weight in weights]
        gradients = [weight.grad for weight in weights if weight.grad is not None]
        torch._foreach_lerp_(momenta, gradients, 1 - _MOMENTUM)
        look_ahead = torch.stack(torch._foreach_lerp(gradients, momenta, _MOMENTUM))  # Nesterov's
        # In the weights' own order in memory, which is channels last.
        look_ahead = look_ahead.movedim(2, -1)
        matrices = look_ahead.flatten(2)
        directions = _STEP_SIZE * max(matrices.shape[1:]) ** 0.5 * orthogonalised(matrices)
        return list(directions.contiguous().view(look_ahead.shape).movedim(-1, 2))

    def __setstate__(self, state: dict[str, Any]) -> None:
        """AdamW's would look for a step count in every parameter's state."""
        torch.optim.Optimizer.__setstate__(self, state)


def orthogonalised(matrices: Tensor) -> Tensor:
    """For (N, rows, columns): the same singular vectors, with singular values of about 0.7 to 1.2."""
    _, rows, columns = matrices.shape
    if rows > columns:
        return orthogonalised(matrices.mT).mT
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    matrices = matrices / torch.linalg.matrix_norm(matrices, keepdim=True).clamp(min=_LEAST_NORM)
    for _ in range(_NEWTON_SCHULZ_STEPS):
        gram = matrices @ matrices.mT
        polynomial = torch.baddbmm(gram, gram, gram, beta=b, alpha=c)
        matrices = torch.baddbmm(matrices, polynomial, matrices, beta=a)
    return matrices


def _is_hidden_matrix(layer: nn.Module) -> bool:
    """A grouped convolution is many small matrices, and a head's rows have unrelated scales."""
    return isinstance(layer, nn.Conv2d) and layer.groups == 1 and not isinstance(layer, Predict)
