"""The cloth of a fitted mask: a real one from the photos, which is sometimes dyed or printed."""

import cv2
import numpy as np
from numpy.random import Generator

from edge_kernels.arrays import Pixels
from edge_sdk.training.augment.chance import choose
from edge_sdk.training.augment.cutouts import SIZE

_TREATMENTS = {
    "as_photographed": 0.72,
    "surgical": 0.08,
    "white": 0.08,
    "dark": 0.03,
    "dyed": 0.03,
    "printed": 0.02,
    "mottled": 0.04,
}
_SURGICAL_COLOURS = ((240, 238, 236), (235, 210, 170), (225, 180, 125), (205, 215, 160))  # BGR: white, blues, green
_MID_GREY = 128
_MOTTLES_ACROSS = (6, 40)
_FOLD_CONTRAST = 0.8  # of dyed cloth, beside that of the cloth in the photo


def random_fabric(cutouts: list[Pixels], rng: Generator) -> Pixels:
    """Of SIZE. If the photos have no large masks, it is plain."""
    cloth = cutouts[rng.integers(len(cutouts))] if cutouts else _plain(rng.choice(_SURGICAL_COLOURS))
    treatment = choose(_TREATMENTS, rng)
    if treatment == "surgical":
        cloth = _dyed(cloth, _plain(rng.choice(_SURGICAL_COLOURS) + rng.normal(0, 7, 3)))
    elif treatment == "white":
        cloth = _dyed(cloth, _plain(rng.uniform(215, 255) + rng.normal(0, 3, 3)))
    elif treatment == "mottled":
        cloth = _dyed(cloth, _mottled(rng))
    elif treatment == "dark":
        cloth = _dyed(cloth, _plain(rng.uniform(12, 60) + rng.normal(0, 5, 3)))
    elif treatment == "dyed":
        cloth = _dyed(cloth, _plain(rng.uniform(70, 220) + rng.normal(0, 40, 3)))
    elif treatment == "printed":
        cloth = _dyed(cloth, cv2.resize(random_print(rng), SIZE, interpolation=cv2.INTER_AREA))
    return cloth


def random_print(rng: Generator) -> Pixels:
    """Checks or stripes in four related colours, perhaps with lettering."""
    side = 96
    colours = (rng.uniform(0, 255, (4, 1)) + rng.normal(0, 45, (4, 3))).clip(0, 255).astype(np.uint8)
    motif = colours[rng.integers(len(colours), size=rng.integers(1, 7, 2).tolist())]
    repeated = np.tile(motif, (*rng.integers(1, 4, 2), 1))
    interpolation = int(rng.choice([cv2.INTER_NEAREST, cv2.INTER_CUBIC]))
    printed = cv2.resize(repeated, (side, side), interpolation=interpolation)
    for _ in range(rng.integers(0, 4)):
        text = "".join(map(chr, rng.integers(ord("#"), ord("z"), rng.integers(1, 6))))
        origin = rng.integers([0, side // 4], [side // 2, side]).tolist()
        ink = colours[rng.integers(len(colours))].tolist()
        cv2.putText(printed, text, origin, cv2.FONT_HERSHEY_SIMPLEX, rng.uniform(0.5, 2), ink, int(rng.integers(1, 5)))
    return np.asarray(printed, np.uint8)


def _mottled(rng: Generator) -> Pixels:
    """Blots of two colours on a third, as in flowers, spots or camouflage."""
    colours = (rng.uniform(0, 255, (3, 1)) + rng.normal(0, 35, (3, 3))).clip(0, 255).astype(np.uint8)
    cells = rng.integers(*_MOTTLES_ACROSS)
    field = cv2.resize(rng.normal(0, 1, (cells, cells)), SIZE, interpolation=cv2.INTER_CUBIC)
    borders = np.array([-1, 1]) * rng.uniform(0.2, 1.3, 2)
    return colours[np.digitize(field, borders)]


def _plain(colour: np.ndarray) -> Pixels:
    return np.full((SIZE.height, SIZE.width, 3), colour.clip(0, 255), np.uint8)


def _dyed(cloth: Pixels, dye: np.ndarray) -> Pixels:
    """The same folds in other colours."""
    folds = cv2.cvtColor(cv2.cvtColor(cloth, cv2.COLOR_BGR2GRAY), cv2.COLOR_GRAY2BGR)
    softened = cv2.addWeighted(folds, _FOLD_CONTRAST, folds, 0, _MID_GREY - _FOLD_CONTRAST * float(folds.mean()))
    return np.asarray(cv2.multiply(dye, softened, scale=1 / _MID_GREY), np.uint8)
