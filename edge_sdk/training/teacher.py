"""Distils DINOv2 into the backbone, which then learns what every part of a photo is, and not only where faces are.

The teacher looks at each photo once. Its features follow the photo's pixels into every scene that is made from it.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

import cv2
import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.nn.functional import normalize

from edge_kernels.geometry import Size
from edge_sdk.networks import pretrained
from edge_sdk.networks.blocks import Network, upsample
from edge_sdk.progress import track
from edge_sdk.training.array_file import mapped_arrays
from edge_sdk.training.device import mixed_precision
from edge_sdk.training.photos import Photo

TEACHER = "vit_small_patch14_dinov2.lvd142m"
LOSS_WEIGHT = 2.0  # beside detection's

_PATCH = 14  # pixels for each token
_TOKENS_PER_PHOTO = (196, 900)
_TOKENS_ACROSS_A_FACE = 5
_PCA_PHOTOS = 128
_COMPONENTS = 96  # principal components of a token that are kept
_WHITENING = 0.25  # the power of a component's variance that it is divided by; 0.5 would whiten fully
_LEAST_VARIANCE = 1e-6
# Nothing of cuDNN's is used, since it would prepare anew for each photo's shape.
_ATTENTION_KERNELS = [SDPBackend.FLASH_ATTENTION, SDPBackend.EFFICIENT_ATTENTION, SDPBackend.MATH]
_HIDDEN_CHANNELS = 192  # between the backbone and its guess


def with_teacher_features(photos: Sequence[Photo], key: str, cache_folder: Path, device: torch.device) -> list[Photo]:
    """`key` identifies the photos."""
    features = mapped_arrays(cache_folder, f"{TEACHER} {key}", lambda: _look_at(photos, device))
    return [replace(photo, teacher_features=grid) for photo, grid in zip(photos, features, strict=True)]


def _token_grid(photo: Photo) -> Size:
    """A few tokens across the photo's usual face."""
    width, height = photo.size
    face = np.median(photo.boxes.sizes.max(axis=1)) if len(photo.boxes) else np.inf
    least, most = np.sqrt(np.divide(_TOKENS_PER_PHOTO, width * height))
    per_pixel = np.clip(_TOKENS_ACROSS_A_FACE / face, least, most)
    return Size(max(1, round(width * per_pixel)), max(1, round(height * per_pixel)))


@torch.no_grad()
def _look_at(photos: Sequence[Photo], device: torch.device) -> Iterator[np.ndarray]:
    """For each photo, (rows, columns, _COMPONENTS) in FP16: each token's main components, at unit length."""
    precision = mixed_precision(device)
    model = pretrained.download(TEACHER, dynamic_img_size=True).eval().to(device, precision)
    mean, deviation = (each.to(device) for each in pretrained.pixel_statistics(model))

    def tokens(photo: Photo) -> Tensor:
        columns, rows = _token_grid(photo)
        resized = cv2.resize(photo.image, (_PATCH * columns, _PATCH * rows), interpolation=cv2.INTER_CUBIC)
        rgb = torch.from_numpy(resized).to(device).permute(2, 0, 1).flip(0)
        with torch.backends.cudnn.flags(enabled=False), sdpa_kernel(_ATTENTION_KERNELS):
            outputs = model.forward_features(((rgb - mean) / deviation).to(precision))  # type: ignore[operator]
        return outputs[0, 1:].float().unflatten(0, (rows, columns))  # less the class token

    spread = np.linspace(0, len(photos) - 1, _PCA_PHOTOS).astype(int)
    seen = {index: tokens(photos[index]) for index in track(np.unique(spread).tolist(), "Fitting to the teacher")}
    examples = torch.cat([grid.flatten(0, 1) for grid in seen.values()])
    centre = examples.mean(0)
    variances, axes = torch.linalg.eigh(examples.T.cov())
    projection = axes[:, -_COMPONENTS:] / variances[-_COMPONENTS:].clamp(min=_LEAST_VARIANCE) ** _WHITENING
    for index, photo in enumerate(track(photos, "Running the teacher")):
        grid = seen.pop(index) if index in seen else tokens(photo)
        yield normalize((grid - centre) @ projection, dim=2).half().cpu().numpy()


class Student(nn.Module):
    """A network that also gives, after its maps, a guess at the teacher's features for each cell at stride 16."""

    def __init__(self, network: Network) -> None:
        super().__init__()
        blank = torch.zeros(1, 3, 32, 32, device=next(network.parameters()).device)
        with torch.no_grad():
            *_, stride16, stride32 = network.backbone.eval()(blank)
        self.network = network.train()
        self.guess = nn.ModuleList(
            [
                nn.Conv2d(stride16.shape[1], _HIDDEN_CHANNELS, 1),
                nn.Conv2d(stride32.shape[1], _HIDDEN_CHANNELS, 1),
                nn.Conv2d(_HIDDEN_CHANNELS, _COMPONENTS, 1),
            ]
        )

    def forward(self, frames: Tensor) -> list[Tensor]:
        features: list[Tensor] = []
        with self.network.backbone.register_forward_hook(lambda _module, _inputs, levels: features.extend(levels)):
            maps = self.network(frames)
        *_, stride16, stride32 = features
        from_stride16, from_stride32, output = self.guess
        hidden = torch.relu(from_stride16(stride16) + upsample(from_stride32(stride32)))
        return [*maps, output(hidden)]


def distillation_loss(guess: Tensor, teacher_features: Tensor) -> Tensor:
    """The mean cosine distance, over the cells where the teacher's features are not zero."""
    known = teacher_features.any(dim=3)
    similarity = (normalize(guess.permute(0, 2, 3, 1).float(), dim=3) * teacher_features).sum(3)
    return LOSS_WEIGHT * ((1 - similarity) * known).sum() / known.sum().clamp(min=1)
