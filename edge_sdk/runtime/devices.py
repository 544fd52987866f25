"""Turns a device name into a GPU's index, or the CPU."""

import logging
import re
from collections.abc import Callable
from importlib.util import find_spec

from edge_sdk.errors import EdgeSdkError

log = logging.getLogger(__name__)

DEVICE_NAME = re.compile(r"auto|cpu|cuda(:[0-9]{1,4})?")


def count_gpus() -> tuple[int, str | None]:
    """How many GPUs CUDA offers and, if none, why."""
    if not (find_spec("cuda") and find_spec("cuda.bindings")):
        return 0, "cuda-bindings is not installed"
    from edge_kernels.driver import CudaError, device_count

    try:
        return device_count(), None
    except CudaError as error:
        return 0, str(error)


def select_gpu(
    device: str, lacking: str | None, survey: Callable[[], tuple[int, str | None]] = count_gpus
) -> int | None:
    """The GPU to run on, or None for the CPU. `lacking` says why this model could not use a GPU, if so."""
    if not isinstance(device, str) or not DEVICE_NAME.fullmatch(device):
        raise EdgeSdkError(f'the device is "auto", "cpu", "cuda" or "cuda:N", not {device!r}')
    if device == "cpu":
        return None
    count, reason = survey()
    if device == "auto":
        if count and lacking:
            log.warning("running on the CPU although there is a GPU: %s", lacking)
        return 0 if count and not lacking else None
    index = int(device.partition(":")[2] or 0)
    if index >= count or lacking:
        cause = lacking if index < count else reason or f"this machine has {count} GPU(s)"
        raise EdgeSdkError(f"cannot run on {device}: {cause}; `edge-sdk doctor` tells more")
    return index
