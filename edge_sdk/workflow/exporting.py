"""`edge-sdk export`, as a function."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from numbers import Integral
from pathlib import Path
from typing import TYPE_CHECKING

from edge_export.result import ExportResult
from edge_kernels.geometry import Size
from edge_sdk.bundle import PLUGIN_CHOICES, PRECISIONS, SUFFIX, Bundle, Plugins, Precision
from edge_sdk.errors import EdgeSdkError, needs
from edge_sdk.files import PathLike
from edge_sdk.foreign_models import is_onnx
from edge_sdk.learnt import LearntImages
from edge_sdk.workflow.loading import load_model

if TYPE_CHECKING:
    from edge_sdk.networks.checkpoint import Checkpoint

__all__ = ["ExportResult", "export"]

_FILE_NAMES = {"edge2": "edge", "edge3": "edge"}  # by architecture; scripts expect a shipped model under this name


def export(
    model: "PathLike | Bundle | Checkpoint | None" = None,
    *,
    precision: Precision | None = None,
    data: PathLike | Sequence[PathLike] | None = None,
    class_map: Mapping[str, str] | None = None,
    classes: Sequence[str] | None = None,
    size: tuple[int, int] | None = None,
    plugins: Plugins | None = None,
    output: PathLike | None = None,
    triton: PathLike | None = None,
    deepstream: PathLike | None = None,
) -> ExportResult:
    """Writes a bundle, and a TensorRT plan beside it where one can be built. On any failure, nothing is written.

    Args:
        model: A checkpoint, a bundle or a YOLO's ONNX file. By default, the shipped bundle. Only a checkpoint needs
            torch.
        precision: "int8", "fp16" or "fp32". By default "int8", but "fp16" for a YOLO with no `data` to calibrate on.
        data: One labelled set or several, on which to calibrate and validate again. The images that the model learnt
            from are not validated on.
        class_map: New names for the classes of `data`, and of a YOLO.
        classes: A YOLO's class names in order, in place of those that its file records.
        size: One input (width, height), in place of the model's own sizes.
        plugins: Whether TensorRT uses the plugins: "auto", "on" or "off". By default, as a bundle says, or "auto".
        output: The bundle to write. By default ARCH-PRECISION.edge, where a YOLO's ARCH is its file's name.
        triton: A Triton model repository to add the bundle to.
        deepstream: A folder to write a DeepStream model into.
    """
    source_path = Path(model) if isinstance(model, str | os.PathLike) else None
    yolo_path = source_path if source_path and is_onnx(source_path) else None
    if precision is None:
        precision = "fp16" if yolo_path and not data else "int8"
    _require_choice("precision", precision, PRECISIONS)
    if plugins is not None:
        _require_choice("plugins", plugins, PLUGIN_CHOICES)
    if output and Path(output).suffix != SUFFIX:
        raise EdgeSdkError(f"a bundle's name ends in {SUFFIX}, and {output} does not")
    if class_map and not data and not yolo_path:
        raise EdgeSdkError("class_map goes with data")
    if classes is not None and (isinstance(classes, str) or not yolo_path):
        raise EdgeSdkError("classes is a list of names, for a YOLO's ONNX file")
    input_size = None if size is None else _as_size(size)
    with needs("deploy"):
        from edge_export import exporter
        from edge_export.convert import Conversion, convert
        from edge_export.yolo.model import Yolo
        from edge_sdk.data.dataset import Dataset, as_paths

    loaded: Bundle | Checkpoint | Yolo
    if yolo_path:
        loaded = Yolo.load(yolo_path, classes, class_map or {})
        if not data and (unused := sorted(set(class_map or ()) - set(loaded.names))):
            raise EdgeSdkError(f"--class-map names {unused}, but the model's classes are {list(loaded.names)}")
    elif model is None or isinstance(model, str | os.PathLike):
        loaded = load_model(source_path)
    else:
        loaded = model
    name = yolo_path.stem if yolo_path else _FILE_NAMES.get(loaded.spec.arch, loaded.spec.arch)
    destinations = exporter.Destinations(
        bundle=Path(output) if output else _default_output(name, precision, source_path),
        triton=Path(triton) if triton else None,
        deepstream=Path(deepstream) if deepstream else None,
    )
    dataset = None
    learnt = LearntImages.stored_in(loaded.facts)
    if data and precision == "int8":
        dataset = replace(Dataset.load_many(as_paths(data), class_map), learnt=learnt)
    elif data:
        dataset = Dataset.load_for_evaluation(as_paths(data), class_map, learnt)
    bundle = convert(loaded, Conversion(precision, dataset, input_size, plugins))
    return exporter.write(bundle, destinations)


def _default_output(name: str, precision: Precision, source: Path | None) -> Path:
    """In the working folder, even if a bundle's architecture has a slash in its name."""
    output = Path(Path(f"{name}-{precision}{SUFFIX}").name)
    if source and output.exists() and output.samefile(source):
        raise EdgeSdkError(f"the new bundle would replace {source}, which it is made from: name it with -o")
    return output


def _require_choice(name: str, value: object, choices: tuple[str, ...]) -> None:
    if value not in choices:
        raise EdgeSdkError(f"{name} is one of {', '.join(choices)}, not {value!r}")


def _as_size(size: object) -> Size:
    match size:
        case (Integral() as width, Integral() as height):
            return Size(int(width), int(height))
    raise EdgeSdkError(f"size is (width, height), such as (640, 384), not {size!r}")
