"""The files that describe a YOLO or Darknet data set: `data.yaml`, `obj.data` and class lists."""

from pathlib import Path
from typing import Any

import yaml

from edge_sdk.errors import EdgeSdkError
from edge_sdk.files import read_text

YAML_SUFFIXES = (".yaml", ".yml")
_NAME_FILES = ("data.yaml", "data.yml", "dataset.yaml", "classes.txt", "classes.names", "obj.names", "_darknet.labels")


def read_description(path: Path) -> dict[str, Any]:
    """The keys of a YAML file, or of Darknet's `key = value` lines."""
    if path.suffix.lower() not in YAML_SUFFIXES:
        pairs = (line.partition("=") for line in read_text(path).splitlines())
        return {key.strip(): value.strip() for key, _, value in pairs}
    try:
        # BaseLoader builds only strings, lists and dicts, so a class called `no` stays a name.
        content = yaml.load(read_text(path), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise EdgeSdkError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    return content if isinstance(content, dict) else {}


def read_class_names(path: Path) -> list[str]:
    if path.suffix.lower() not in YAML_SUFFIXES:
        names = [line.strip() for line in read_text(path).strip().splitlines()]
        if "" in names:
            raise EdgeSdkError(f"{path} has a blank line between its names, so their numbers are unclear")
        return names
    try:
        listed = read_description(path)["names"]
        listed = [listed[str(index)] for index in range(len(listed))] if isinstance(listed, dict) else listed
        if not isinstance(listed, list):
            raise TypeError("not a list")
        return [name.strip() for name in listed]
    except (AttributeError, KeyError, TypeError) as error:
        raise EdgeSdkError(f"{path} needs `names:`, a list of classes or a map from 0, 1, ... ({error})") from error


def find_class_names(root: Path, label: Path) -> Path:
    """The class list beside a label file or above it, up to the folder that holds `root`."""
    inside = [root / folder for folder in label.relative_to(root).parents]
    for folder in (*inside, root.absolute().parent):
        for name in _NAME_FILES:
            if (folder / name).is_file():
                return folder / name
    for folder in inside:  # under a name of its own, and the only one
        described = (path for path in folder.glob("[!.]*.y*ml") if "names" in read_description(path))
        if len(others := [*folder.glob("[!.]*.names"), *described]) == 1:
            return others[0]
    raise EdgeSdkError(f"YOLO labels such as {label} need class names: add classes.txt or data.yaml to {root}")
