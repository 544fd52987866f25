"""Holds whatever runs a network to the raw outputs that export recorded for a generated picture."""

from collections.abc import Sequence

import numpy as np
from edge_kernels.geometry import Size
from edge_kernels.reference import Floats, Pixels

from edge_sdk.errors import InferenceError

# Two right INT8 runs differ wherever a value lands on a rounding edge, and the layers after it spread that.
TOLERANCE = {"fp32": 0.02, "fp16": 0.05, "int8": 0.35}


def picture(size: Size) -> Pixels:
    """Rings and blocks, in integer arithmetic so that every machine makes the same. Part of the bundle format."""
    y, x, channel = np.ogrid[: size.height, : size.width, :3]
    x, y, channel = x.astype(np.int32), y.astype(np.int32), channel.astype(np.int32)
    rings = ((x % 160 - 80) ** 2 + (y % 192 - 96) ** 2) // (24 + x // 160 * 16)
    blocks = (x // 48 * 37 + y // 40 * 91) * (channel + 1)
    return (np.abs(rings % 256 - 128) + (blocks & 127)).astype(np.uint8)


def flatten(maps: Sequence[Floats]) -> Floats:
    """One picture's maps as (channels, cells)."""
    return np.concatenate([level.reshape(len(level), -1) for level in maps], axis=1)


def drift(actual: Floats, expected: Floats) -> float:
    """The error's root mean square, as a share of how much the expected outputs vary over the picture."""
    expected = expected.astype(np.float32)
    # The floor is for a barely trained network, whose outputs vary by less than FP16 resolves.
    spread = np.sqrt(expected.var(axis=1).mean()) + 0.02 * np.sqrt(np.square(expected).mean()) + 1e-6
    return float(np.sqrt(np.square(actual - expected).mean()) / spread)


def check(maps: Sequence[Floats], expected: Floats, precision: str, what: str) -> None:
    actual = flatten(maps)
    error = drift(actual, expected) if actual.shape == expected.shape else np.inf
    if not error <= TOLERANCE[precision]:
        raise InferenceError(
            f"{what} failed the model's self-test: its outputs are off by {error:.3g}, over {TOLERANCE[precision]}"
        )
