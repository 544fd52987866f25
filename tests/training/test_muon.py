import copy

import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from edge_sdk.networks.blocks import ConvBlock, Predict
from edge_sdk.training.muon import Muon, orthogonalised

RATE = 0.01


@given(st.integers(1, 40), st.integers(1, 40), st.floats(-6, 6), st.integers(0, 99))
def test_every_direction_comes_out_near_1_whatever_its_size(rows, columns, log_scale, seed):
    random = torch.randn(rows, columns, generator=torch.Generator().manual_seed(seed))
    left, values, right = torch.linalg.svd(random, full_matrices=False)
    matrix = left * (10**log_scale * torch.logspace(0, -1.5, len(values))) @ right
    in_its_own_axes = left.T @ orthogonalised(matrix[None])[0] @ right.T
    torch.testing.assert_close(in_its_own_axes, torch.eye(len(values)), atol=0.35, rtol=0)


def test_a_gradient_of_zero_moves_nothing():
    assert not orthogonalised(torch.zeros(1, 3, 5)).any()


def test_only_hidden_convolutions_leave_adamw_s_path():
    torch.manual_seed(0)
    start = nn.Sequential(ConvBlock(8, 16, 3), ConvBlock(16, 16, 3, groups=16), Predict(16, 3))
    pictures = torch.randn(4, 8, 8, 8)

    def steps_of(make_optimiser):
        network = copy.deepcopy(start)
        network(pictures).square().mean().backward()
        make_optimiser(network).step()
        return {name: value - start.get_parameter(name) for name, value in network.named_parameters()}

    muon = steps_of(lambda network: Muon(network.parameters(), network, lr=RATE))
    adamw = steps_of(lambda network: torch.optim.AdamW(network.parameters(), lr=RATE))
    assert [name for name in muon if not torch.allclose(muon[name], adamw[name], atol=1e-6)] == ["0.conv.weight"]
    assert 0.1 * RATE < muon["0.conv.weight"].square().mean().sqrt() < 0.3 * RATE


def test_convolutions_of_one_shape_step_as_each_would_alone():
    torch.manual_seed(0)
    together = nn.Sequential(nn.Conv2d(6, 6, 3, bias=False), nn.Conv2d(6, 6, 3, bias=False))
    alone = copy.deepcopy(together)
    for one, other in zip(together, alone, strict=True):
        one.weight.grad = torch.randn(6, 6, 3, 3)
        other.weight.grad = one.weight.grad.clone()
        wanted = other.weight - 0.2 * RATE * 54**0.5 * orthogonalised(one.weight.grad.view(1, 6, 54)).view(6, 6, 3, 3)
        Muon(other.parameters(), other, lr=RATE, weight_decay=0).step()
        torch.testing.assert_close(other.weight, wanted)
    Muon(together.parameters(), together, lr=RATE, weight_decay=0).step()
    torch.testing.assert_close(together.state_dict(), alone.state_dict())
