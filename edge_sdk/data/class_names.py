"""Classes match by name. A name that could be misread is refused."""

import re
from collections.abc import Iterable, Mapping

from edge_sdk.errors import EdgeSdkError

MASK_LABELS = ("mask", "no_mask", "incorrect_mask")

_SPELLINGS = {
    "mask": "mask masks masked withmask havemask hasmask facemask facewithmask maskedface maskon wearingmask"
    " correctmask maskcorrect maskwearedcorrect withcorrectmask",
    "no_mask": "nomask withoutmask unmasked nofacemask facenomask facewithoutmask unmaskedface maskoff notwearingmask",
    "incorrect_mask": "incorrectmask maskwearedincorrect withincorrectmask maskincorrect maskwornincorrectly"
    " facewithmaskincorrect incorrectlywornmask impropermask wrongmask",
}
_LABELS = {spelling: label for label, spellings in _SPELLINGS.items() for spelling in spellings.split()}
# Beside a mask class, public data sets use each of these for more than one thing.
_AMBIGUOUS = frozenset({"face", "faces", "good", "bad", "none", "yes", "no", "with", "without", "correct", "incorrect"})


def resolve_names(names: Iterable[str], class_map: Mapping[str, str]) -> dict[str, str]:
    """The label for each name in a data set. `class_map` has the last word."""
    names = sorted(set(names))
    if unused := sorted(set(class_map) - set(names)):
        raise EdgeSdkError(f"--class-map names {unused}, but the data's classes are {names}")
    labels = {name: _LABELS.get(_letters(class_map.get(name, name)), class_map.get(name, name)) for name in names}
    about_masks = any(label in MASK_LABELS for label in labels.values())
    for name, label in labels.items():
        letters = _letters(name)
        unclear = "mask" in letters or (about_masks and letters in _AMBIGUOUS)
        if unclear and label not in MASK_LABELS and name not in class_map:
            raise EdgeSdkError(
                f"the class name {name!r} could be misread. Say what it means with --class-map '{name}=LABEL', "
                f"where LABEL is {', '.join(MASK_LABELS)} or a class of your own"
            )
    return labels


def ordered(labels: Iterable[str]) -> tuple[str, ...]:
    """The mask labels in their usual order, then any others in alphabetical order."""
    present = set(labels)
    return (*(label for label in MASK_LABELS if label in present), *sorted(present - set(MASK_LABELS)))


def _letters(name: str) -> str:
    return re.sub(r"[\s_-]", "", name).casefold()
