"""Random changes of light, colour and camera quality."""

import cv2
import numpy as np
from numpy.random import Generator

from edge_kernels.reference import Pixels


def relight(image: np.ndarray, rng: Generator) -> np.ndarray:
    """Change saturation, white balance, exposure and gamma."""
    saturation = 0 if rng.random() < 0.04 else rng.uniform(0.55, 1.4)
    mixing = saturation * np.eye(3) + (1 - saturation) / 3 + rng.normal(0, 0.025, (3, 3))
    gain = rng.uniform(0.25, 0.6) if rng.random() < 0.12 else rng.uniform(0.7, 1.3)
    curve = 255 * gain * np.linspace(0, 1, 256) ** np.exp(rng.uniform(-0.4, 0.4)) + rng.uniform(-15, 25) * gain
    return cv2.LUT(cv2.transform(image, mixing), curve.clip(0, 255).astype(np.uint8))


def degrade(image: np.ndarray, rng: Generator) -> Pixels:
    """Sometimes blur or sharpen, add sensor noise, or compress."""
    if rng.random() < 0.3:
        sharpness = rng.choice([0, rng.uniform(1.5, 3)])
        image = cv2.addWeighted(
            image, sharpness, cv2.GaussianBlur(image, (5, 5), rng.uniform(0.6, 1.4)), 1 - sharpness, 0
        )
    if rng.random() < 0.25:
        strength = rng.uniform(0.03, 0.15)
        noise = np.frombuffer(rng.bytes(image.size), np.uint8).reshape(image.shape)
        image = cv2.addWeighted(image, 1, noise, strength, -127.5 * strength)
    if rng.random() < 0.15:
        _, jpeg = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(25, 80))])
        image = np.asarray(cv2.imdecode(jpeg, cv2.IMREAD_COLOR))
    return image
