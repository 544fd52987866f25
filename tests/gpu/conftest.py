import ctypes
import os
from contextlib import closing

import pytest

from edge_sdk.runtime.tensorrt.library import why_no_tensorrt
from edge_sdk.shipped import SHIPPED_BUNDLE, SHIPPED_CHECKPOINT

SIMULATED = "SIMULATED_GPU" in os.environ


@pytest.fixture(scope="module")
def rig():
    from rig import Rig

    with closing(Rig()) as opened:
        yield opened


@pytest.fixture(scope="session")
def cuda_torch():
    if SIMULATED:
        pytest.skip("PyTorch cannot run on the simulated GPU")
    torch = pytest.importorskip("torch")
    if not torch.cuda.is_available():
        pytest.skip("this PyTorch has no CUDA")
    return torch


@pytest.fixture(scope="module", params=["tensorrt", "torch"])
def model(request):
    """The shipped model, in the form that each executor takes."""
    if request.param == "tensorrt":
        if reason := why_no_tensorrt():
            pytest.skip(reason)
        return SHIPPED_BUNDLE
    request.getfixturevalue("cuda_torch")
    from edge_sdk.networks.checkpoint import Checkpoint

    return Checkpoint.load(SHIPPED_CHECKPOINT)


@pytest.fixture
def simulator():
    if not SIMULATED:
        pytest.skip("counts or breaks driver calls, which only the simulated GPU allows")
    library = ctypes.CDLL("libcuda.so.1")
    library.simulator_count.restype = ctypes.c_long
    yield library
    library.simulator_fail(b"")
