"""Distils DINOv2 into the backbone, which then learns what every part of a photo is, and not only where faces are.

The teacher looks at each photo once. Its tokens follow the photo's pixels into every scene that is made from it.
"""

import hashlib
from collections.abc import Sequence
from pathlib import Path

import cv2
import numpy as np
import safetensors.torch
import torch
from torch import Tensor, nn
from torch.nn.functional import normalize

from edge_sdk.networks import pretrained
from edge_sdk.networks.blocks import Network, upsample
from edge_sdk.progress import track
from edge_sdk.runtime.cache import cached
from edge_sdk.training.photos import Photo, Photos

TEACHER = "vit_small_patch14_dinov2.lvd142m"
WEIGHT = 2.0  # of the loss, beside detection's
_PATCH, _TOKENS, _ACROSS_A_FACE = 14, (400, 1500), 5
_MOST_PHOTOS, _FITTED_ON = 4000, 128
_KEPT, _HIDDEN = 96, 192  # principal components; channels between the backbone and its guess at them


def teach(photos: Photos, folder: Path, device: torch.device, precision: torch.dtype | None) -> Tensor:
    """Give the photos in memory their `tokens`, and return the table that those number. Row 0 stands for none."""
    chosen = dict(list(photos.in_memory.items())[:_MOST_PHOTOS])
    first = 1
    for index, photo in chosen.items():
        rows, columns = _grid(photo)
        tokens = np.arange(first, first := first + rows * columns, dtype=np.float32).reshape(rows, columns)
        photos.in_memory[index] = photo._replace(tokens=tokens)

    def look() -> bytes:
        return safetensors.torch.save({"table": _table(list(chosen.values()), device, precision)})

    key = [TEACHER, *(f"{hashlib.sha256(photo.image.data).hexdigest()} {_grid(photo)}" for photo in chosen.values())]
    return safetensors.torch.load(cached("teacher", key, look, folder=folder))["table"].to(device)


def _grid(photo: Photo) -> tuple[int, int]:
    """Rows and columns of tokens: a few across the photo's usual face."""
    height, width = photo.image.shape[:2]
    face = np.median((photo.rows[:, 2:4] - photo.rows[:, :2]).max(axis=1)) if len(photo.rows) else np.inf
    density = np.clip(_ACROSS_A_FACE / face, *np.sqrt(np.divide(_TOKENS, height * width)))
    return max(1, round(height * density)), max(1, round(width * density))


@torch.no_grad()
def _table(photos: Sequence[Photo], device: torch.device, precision: torch.dtype | None) -> Tensor:
    """Every token's main components, half whitened and at unit length."""
    model = pretrained.download(TEACHER, dynamic_img_size=True).eval().to(device, precision)
    mean, deviation = pretrained.pixel_statistics(model)

    def tokens(photo: Photo) -> Tensor:
        size = [_PATCH * side for side in _grid(photo)[::-1]]
        resized = cv2.resize(photo.image, size, interpolation=cv2.INTER_CUBIC)
        pixels = (torch.from_numpy(resized).permute(2, 0, 1).flip(0) - mean) / deviation
        return model.forward_features(pixels.to(device, precision))[0, 1:].float()  # type: ignore[operator]

    looks = map(tokens, track(photos, "Asking the teacher"))
    fitted = torch.cat([next(looks) for _ in photos[:_FITTED_ON]])
    centre, (variances, axes) = fitted.mean(0), torch.linalg.eigh(fitted.T.cov())
    projection = axes[:, -_KEPT:] / variances[-_KEPT:].clamp(min=1e-6) ** 0.25
    rows = [normalize((each - centre) @ projection).half().cpu() for part in ([fitted], looks) for each in part]
    return torch.cat([torch.zeros_like(rows[0][:1]), *rows])


class Student(nn.Module):
    """A network that also gives, after its maps, a guess at the teacher's token for each cell at stride 16."""

    table: Tensor  # from `teach`

    def __init__(self, network: Network) -> None:
        super().__init__()
        with torch.no_grad():
            features = network.backbone.eval()(torch.zeros(1, 3, 32, 32, device=next(network.parameters()).device))
        self.network = network.train()
        self.guess = nn.ModuleList(
            [*(nn.Conv2d(level.shape[1], _HIDDEN, 1) for level in features[-2:]), nn.Conv2d(_HIDDEN, _KEPT, 1)]
        )

    def forward(self, frames: Tensor) -> list[Tensor]:
        features: list[Tensor] = []
        with self.network.backbone.register_forward_hook(lambda _module, _inputs, levels: features.extend(levels)):
            maps = self.network(frames)
        fine, coarse, last = self.guess
        return [*maps, last(torch.relu(fine(features[-2]) + upsample(coarse(features[-1]))))]

    def loss(self, guess: Tensor, tokens: Tensor) -> Tensor:
        """The mean cosine distance, over the cells that have a token."""
        likeness = (normalize(guess.permute(0, 2, 3, 1).float(), dim=3) * self.table[tokens.long()]).sum(3)
        return WEIGHT * ((1 - likeness) * (tokens > 0)).sum() / (tokens > 0).sum().clamp(min=1)
