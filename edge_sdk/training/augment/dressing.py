"""Decides what each face in a window is given to wear, and changes its label to match."""

from numpy.random import Generator

from edge_sdk.data.class_names import MASK_LABELS
from edge_sdk.training.augment import masks, occluders
from edge_sdk.training.augment.chance import choose, happens
from edge_sdk.training.augment.cutouts import cut_out_masks
from edge_sdk.training.augment.fabric import random_fabric
from edge_sdk.training.augment.face_mesh import FaceMesh
from edge_sdk.training.augment.overlay import FaceFrame
from edge_sdk.training.boxes import IGNORED
from edge_sdk.training.photos import Photo, PhotoSampler

MASK = MASK_LABELS.index("mask")
NO_MASK = MASK_LABELS.index("no_mask")

_SMALLEST_FACE = 14  # pixels high; smaller faces are left as they are
_SMALLEST_OCCLUDED_FACE = 32

# For a bare face that has landmarks.
_MASK_CHANCE = 0.6
_FITS = {
    masks.WORN_RIGHTLY: 0.25,
    masks.JUST_OVER_THE_NOSE_TIP: 0.11,
    masks.JUST_UNDER_THE_NOSE_TIP: 0.22,
    masks.UNDER_THE_NOSE: 0.22,
    masks.ON_THE_CHIN: 0.12,
    masks.OVER_THE_NOSE_ONLY: 0.04,
    masks.OVER_THE_EYES: 0.04,
}
_BEARD_CHANCE = 0.1

# For a face that is still bare.
_OCCLUDER_CHANCE = 0.2
_OCCLUDERS = {occluders.add_hand: 0.45, occluders.add_paper: 0.25, occluders.add_phone: 0.15, occluders.add_cup: 0.15}

# For any face, so that a hand alone does not mean a bare one.
_HAND_BESIDE_CHANCE = 0.05


class Dresser:
    """For a model whose first classes are MASK_LABELS."""

    def __init__(self, sampler: PhotoSampler) -> None:
        faces = zip(sampler.faces, sampler.class_ids, strict=True)
        masked_faces = [face for face, class_id in faces if class_id == MASK]
        can_fit_masks = any(photo.landmarks for photo in sampler.photos)
        self._cutouts = cut_out_masks(masked_faces) if can_fit_masks else []  # it takes seconds

    def dress(self, window: Photo, enlarged: float, upright: bool, rng: Generator) -> None:
        """Changes the window's image and classes. `enlarged` is its scale; `upright` means barely rotated."""
        enlarged = max(enlarged, 1)
        boxes = window.boxes
        for index, (_, height) in enumerate(boxes.sizes.tolist()):
            if height < _SMALLEST_FACE or boxes.class_ids[index] == IGNORED:
                continue
            if index in window.landmarks:
                frame = FaceFrame.of_landmarks(window.landmarks[index], enlarged)
                if boxes.class_ids[index] == NO_MASK:
                    mesh = FaceMesh(window.landmarks[index], frame)
                    boxes.class_ids[index] = self._dress_bare_face(window, frame, mesh, rng)
            elif upright:
                frame = FaceFrame.of_box(boxes.xyxy[index], enlarged)
            else:
                continue
            if height < _SMALLEST_OCCLUDED_FACE:
                continue
            if boxes.class_ids[index] == NO_MASK and happens(_OCCLUDER_CHANCE, rng):
                choose(_OCCLUDERS, rng)(window.image, frame, rng)
            elif happens(_HAND_BESIDE_CHANCE, rng):
                occluders.add_hand_beside(window.image, frame, rng)

    def _dress_bare_face(self, window: Photo, frame: FaceFrame, mesh: FaceMesh, rng: Generator) -> int:
        """Returns its class."""
        if happens(_BEARD_CHANCE, rng):
            occluders.add_beard(window.image, frame, mesh, rng)
        if not happens(_MASK_CHANCE, rng):
            return NO_MASK
        fit = choose(_FITS, rng)
        masks.fit_mask(window.image, frame, mesh, fit, random_fabric(self._cutouts, rng), rng)
        return MASK_LABELS.index(fit.label)
