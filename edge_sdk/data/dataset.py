"""A folder of labelled images, with its class names resolved and its splits told apart."""

import hashlib
import logging
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from edge_sdk.data.class_names import ordered, resolve_names
from edge_sdk.data.folder import read_folder
from edge_sdk.data.sample import Sample
from edge_sdk.errors import EdgeSdkError

log = logging.getLogger(__name__)

_SPLIT = re.compile(r"(train|val|test)(?:ing|id|idation)?\d*", re.IGNORECASE)
_HELD_OUT = 5  # a folder with no splits keeps one image in this many for validation


@dataclass(frozen=True)
class Dataset:
    root: Path
    classes: tuple[str, ...]
    splits: Mapping[str, Sequence[Sample]]  # by "train", "val" and "test"; "" for images in none of these

    @classmethod
    def load(cls, root: Path, class_map: Mapping[str, str] | None = None) -> "Dataset":
        samples = read_folder(root)
        labels = resolve_names((box.name for sample in samples for box in sample.boxes), class_map or {})
        splits: dict[str, list[Sample]] = {}
        for sample in samples:
            folders = sample.path.parent.relative_to(root).parts
            split = next((match[1].lower() for match in map(_SPLIT.fullmatch, folders) if match), "")
            boxes = tuple(box._replace(name=labels[box.name]) for box in sample.boxes)
            splits.setdefault(split, []).append(replace(sample, boxes=boxes))
        if "" in splits and len(splits) > 1:
            log.warning("%d images in %s are outside train/, val/ and test/, and go unused", len(splits[""]), root)
        return cls(root, ordered(labels.values()), splits)

    def for_evaluation(self) -> Sequence[Sample]:
        """`val/`, or all of a folder that has no splits."""
        return self.splits[""] if set(self.splits) == {""} else self._split("val")

    def for_training(self) -> tuple[Sequence[Sample], Sequence[Sample]]:
        """The images to train or calibrate on, and those to validate on."""
        if len(self.splits) > 1 or "val" in self.splits or "test" in self.splits:
            return self._split("train"), self._split("val")
        (samples,) = self.splits.values()
        if len(samples) < 2:
            raise EdgeSdkError(f"{self.root} needs at least two images: one to learn from and one to validate on")
        # Ordered by a hash of the name, so that every command holds out the same images.
        shuffled = sorted(samples, key=lambda sample: hashlib.sha256(bytes(Path(sample.path.name))).digest())
        held = max(1, len(samples) // _HELD_OUT)
        log.info("%s has no val/, so %d of its %d images are held out for validation", self.root, held, len(samples))
        return shuffled[held:], shuffled[:held]

    def _split(self, name: str) -> Sequence[Sample]:
        if name not in self.splits:
            raise EdgeSdkError(f"{self.root} has no {name}/ folder with images")
        return self.splits[name]


def require_classes(samples: Sequence[Sample], classes: Sequence[str]) -> None:
    """Refuse labels that a model with these `classes` could never give, and images with no labels at all."""
    names = {box.name for sample in samples for box in sample.boxes if not box.crowd}
    if not names:
        raise EdgeSdkError(f"the {len(samples)} image(s) from {samples[0].path} on have no labelled boxes")
    if unknown := sorted({box.name for sample in samples for box in sample.boxes} - set(classes)):
        raise EdgeSdkError(f"the data has the classes {unknown}, but the model has {list(classes)}; see --class-map")
