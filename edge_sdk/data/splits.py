"""Which images are for training, validation and testing, as a data set's own files and folders say."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from edge_sdk.data.descriptions import YAML_SUFFIXES, read_description
from edge_sdk.data.folder import folder_words
from edge_sdk.data.parsing import folded_name, path_parts
from edge_sdk.files import MAX_FILE_BYTES, read_text

log = logging.getLogger(__name__)

_SPLIT = re.compile(r"(?:obj )?(train|val|test)(?:ing|id|idation)? ?\d*(?: data| set)?")
_DESCRIPTIONS = ("data.yaml", "data.yml", "dataset.yaml")


def find_splits(root: Path, files: list[Path], images: Sequence[Path], description: Path | None) -> dict[Path, str]:
    """The split of each image that has one: by a `data.yaml` or `obj.data`, else by folder, else by lists."""
    finder = _Finder(files, images)
    candidates = (path for path in files if path.name in _DESCRIPTIONS or path.suffix == ".data")
    for path in [description] if description else candidates:
        if not description and path.suffix not in YAML_SUFFIXES and path.stat().st_size > 4096:
            continue  # some other program's
        splits = _merged({key: finder.described(root, path, value) for key, value in read_description(path).items()})
        if {"train", "val"} <= set(splits.values()):
            return splits
    by_folder = {folder: _split_of(folder.relative_to(root).parts) for folder in {image.parent for image in images}}
    if set(by_folder.values()) <= {"", "train"}:
        lists: dict[str, list[Path]] = defaultdict(list)
        for path in (path for path in files if path.suffix == ".txt" and _split_of([path.stem])):
            lists[path.stem] += finder.listed(path)
        if "train" in (splits := _merged(lists)).values() and len(set(splits.values())) > 1:
            return splits
    return {image: by_folder[image.parent] for image in images}


def _split_of(names: Sequence[str]) -> str:
    matches = (_SPLIT.fullmatch(" ".join(folder_words(name))) for name in names)
    return next((match[1] for match in matches if match), "")


def _merged(named: Mapping[str, Iterable[Path]]) -> dict[Path, str]:
    """An image that is named for training and for another split goes to the other, and so is never learnt from."""
    order = ("train", "test", "val")
    return {image: split for split in order for name in named if _split_of([name]) == split for image in named[name]}


class _Finder:
    """Finds what a path stands for by its last parts, since it was usually written on another machine."""

    def __init__(self, files: list[Path], images: Sequence[Path]) -> None:
        self._files, self._images = files, images
        self._by_name = defaultdict(list)
        for image in images:
            for name in {folded_name(image.name), folded_name(image.stem)}:
                self._by_name[name].append(image)

    def described(self, root: Path, description: Path, value: object) -> Iterator[Path]:
        """The images in the folders and lists that one key names."""
        bases = (description.parent, root) if description.is_relative_to(root) else (root,)
        for entry in value if isinstance(value, list) else [value]:
            parts = path_parts(entry) if isinstance(entry, str) else ()
            for place in (base.joinpath(*parts[start:]) for start in range(len(parts)) for base in bases):
                if place.suffix == ".txt" and place in self._files:
                    yield from self.listed(place)
                    break
                if inside := [image for image in self._images if image.is_relative_to(place)]:
                    yield from inside
                    break

    def listed(self, path: Path) -> list[Path]:
        """The images that a file names, one to a line, by path or by stem."""
        found, lost = [], []
        for line in filter(None, map(path_parts, read_text(path, MAX_FILE_BYTES).splitlines())):
            matches, depth = self._by_name[folded_name(line[-1])], 1
            while len(matches) > 1 and (depth := depth + 1) <= len(line):
                matches = [image for image in matches if image.parts[-depth:-1] == line[-depth:-1]]
            if len(matches) == 1:
                found += matches
            else:
                lost.append("/".join(line))
        if lost:
            log.warning("%d lines of %s, such as %r, name no one image", len(lost), path, lost[0])
        return found
