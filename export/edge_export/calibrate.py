"""Measures, on training images, each tensor's range and the layers that INT8 hurts."""

import logging
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
from onnx import ModelProto, TensorProto, helper

from edge_export.float_graph import FloatGraph
from edge_export.graph import make_node
from edge_export.quantise import Recipe, quantisable, quantise, quantise_one_layer
from edge_kernels.arrays import Floats, Pixels
from edge_kernels.geometry import place
from edge_kernels.reference import letterbox, sigmoid
from edge_sdk.data.sample import Sample
from edge_sdk.errors import EdgeSdkError
from edge_sdk.images import read_image
from edge_sdk.progress import track
from edge_sdk.runtime import self_test
from edge_sdk.runtime.frames import Frame
from edge_sdk.runtime.onnx_runner import OnnxRunner

log = logging.getLogger(__name__)

IMAGES = 256  # for ranges
PROBES = 16  # of those, for comparing one quantisation with another
MIN_INT8_SHARE = 0.75
MAX_LAYER_ERROR = 0.01  # a layer that alone moves a face's outputs by more, on a scale of 0 to 1, stays in float

# The clipping levels: the share of images whose most extreme value fits in a range. The first is the starting point.
_COVERAGES = (0.9, 1.0, 0.5)
_SECTIONS = 8  # of the network; each gets its own clipping level
_NEGLIGIBLE_GROWTH = 0.03  # of the whole graph's error
_BLANK_DEVIATION = 1  # in grey levels
_BLANK_SAMPLING_STEP = 4  # in pixels
_MIN_CELL_WEIGHT = 1e-12


@dataclass(frozen=True)
class Calibration:
    recipe: Recipe
    worst_layers: list[str]  # all the layers that can be quantised, from the one that INT8 hurts most


@dataclass(frozen=True)
class _Statistics:
    """`lows` and `highs` are (pictures, tensors): the extremes of each tensor in each picture."""

    tensors: list[str]
    lows: Floats
    highs: Floats
    means: dict[str, list[float]]  # of each channel, for the tensors that convolutions read

    def ranges(self, coverage: float) -> np.ndarray:
        """(tensors, 2): ranges that hold the extremes of this share of the pictures."""
        low = np.quantile(self.lows, 1 - coverage, axis=0)
        high = np.quantile(self.highs, coverage, axis=0)
        return np.stack([low, high], axis=1)

    def recipe(self, ranges: np.ndarray) -> Recipe:
        return Recipe(dict(zip(self.tensors, map(tuple, ranges.tolist()), strict=True)), self.means)


def calibrate(graph: FloatGraph, samples: Sequence[Sample]) -> Calibration:
    pictures = _read_pictures(graph, samples)
    large_probe = _Probe(graph, pictures[: 2 * PROBES])
    recipe = _choose_clipping(graph, _measure(graph, pictures), large_probe)

    errors = _layer_errors(graph, recipe, _Probe(graph, pictures[:PROBES]))
    max_float_layers = max(0, int(len(errors) - MIN_INT8_SHARE * len(graph.nodes_of("Conv"))))
    worst_layers = list(errors)
    float_layers = [name for name in worst_layers[:max_float_layers] if errors[name] > MAX_LAYER_ERROR]
    recipe = _without_needless_float(graph, replace(recipe, float_layers=float_layers), large_probe)
    return Calibration(recipe, worst_layers)


def _read_pictures(graph: FloatGraph, samples: Sequence[Sample]) -> list[Pixels]:
    """A seeded choice, letterboxed into batches of one. Those with faces come first, since they make better probes."""
    indices = np.random.default_rng(0).permutation(len(samples))[:IMAGES].tolist()
    chosen = sorted((samples[index] for index in indices), key=lambda sample: not sample.boxes)
    pictures = []
    for sample in track(chosen, "Reading calibration images"):
        frame = Frame(read_image(sample.path))
        if not _is_blank(frame.host_bgr()):
            placement = place(frame.size, graph.spec.sizes)
            pictures.append(letterbox(frame.host_bgr(), placement, graph.spec.pad)[None])
    blank = len(chosen) - len(pictures)
    if blank > len(pictures):
        raise EdgeSdkError(f"{blank} of the {len(chosen)} calibration images are blank")
    return pictures


def _is_blank(image: Pixels) -> bool:
    sampled = image[::_BLANK_SAMPLING_STEP, ::_BLANK_SAMPLING_STEP]
    return bool(sampled.std(axis=(0, 1)).max() <= _BLANK_DEVIATION)


def _measure(graph: FloatGraph, pictures: Sequence[Pixels]) -> _Statistics:
    """Runs a copy of the graph whose outputs are the statistics themselves."""
    tensors = [node.output[0] for node in graph.nodes if node.op_type != "Shape"]
    conv_inputs = list(dict.fromkeys(node.input[0] for node in graph.nodes_of("Conv")))
    reductions = [
        *(make_node("ReduceMin", [name], f"{name}/min", keepdims=0) for name in tensors),
        *(make_node("ReduceMax", [name], f"{name}/max", keepdims=0) for name in tensors),
        *(make_node("GlobalAveragePool", [name], f"{name}/mean") for name in conv_inputs),
    ]
    outputs = [node.name for node in reductions]
    model = graph.rebuilt([*graph.nodes, *reductions], {})
    del model.graph.output[:]
    model.graph.output.extend(helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs)
    run = OnnxRunner(model.SerializeToString())
    results = [dict(zip(outputs, run(picture), strict=True)) for picture in track(pictures, "Measuring ranges")]

    lows = np.array([[result[f"{name}/min"] for name in tensors] for result in results], np.float32)
    highs = np.array([[result[f"{name}/max"] for name in tensors] for result in results], np.float32)
    means = {}
    for name in conv_inputs:
        channel_means = np.mean([result[f"{name}/mean"] for result in results], axis=0)
        means[name] = [float(f"{value:.3g}") for value in channel_means.flat]  # three digits keep a checkpoint small
    return _Statistics(tensors, lows, highs, means)


def _choose_clipping(graph: FloatGraph, statistics: _Statistics, probe: "_Probe") -> Recipe:
    """The ranges that stay closest to FP32, chosen for one section of the network at a time.

    No single clipping level suits all layers: a backbone's extremes are outliers, and a head's extremes are the faces.
    """

    def error_with(ranges: np.ndarray) -> float:
        return probe.error(quantise(graph, statistics.recipe(ranges), "cpu"))

    best, *alternatives = map(statistics.ranges, _COVERAGES)
    best_error = error_with(best)
    sections = np.array_split(np.arange(len(statistics.tensors)), _SECTIONS)
    for section in track(sections, "Choosing ranges"):
        for alternative in alternatives:
            trial = best.copy()
            trial[section] = alternative[section]
            error = error_with(trial)
            if error < best_error:
                best = trial
                best_error = error
    log.debug("INT8 moves a face's outputs by %.4f", best_error)
    return statistics.recipe(best)


def _layer_errors(graph: FloatGraph, recipe: Recipe, probe: "_Probe") -> dict[str, float]:
    """The error that quantising each layer alone causes, from the largest to the smallest."""
    errors = {
        layer.name: probe.error(quantise_one_layer(graph, recipe, layer))
        for layer in track(quantisable(graph), "Finding the layers that INT8 hurts")
    }
    worst_first = sorted(errors, key=errors.__getitem__, reverse=True)
    log.debug("error by layer: %s", {name: round(errors[name], 4) for name in worst_first})
    return {name: errors[name] for name in worst_first}


def _without_needless_float(graph: FloatGraph, recipe: Recipe, probe: "_Probe") -> Recipe:
    """On a CPU, a float layer's neighbours quantise its input and output anyway, so it often only costs time."""
    if not recipe.float_layers:
        return recipe
    allowed_error = (1 + _NEGLIGIBLE_GROWTH) * probe.error(quantise(graph, recipe, "cpu"))
    for layer in track(list(recipe.float_layers), "Finding the layers that a CPU needs in float"):
        trial = replace(recipe, int8_on_cpu=[*recipe.int8_on_cpu, layer])
        if probe.error(quantise(graph, trial, "cpu")) <= allowed_error:
            recipe = trial
    return recipe


class _Probe:
    """Measures how far a graph's outputs are from FP32's, in the cells where either sees a face."""

    def __init__(self, graph: FloatGraph, pictures: Sequence[Pixels]) -> None:
        self._pictures = pictures
        self._anchors = len(graph.spec.head.priors[0])
        self._expected = self._outputs(graph.model)

    def error(self, model: ModelProto) -> float:
        """The root mean square, after a sigmoid."""
        actual = self._outputs(model)
        weights = self_test.face_weights(actual, self._expected) + _MIN_CELL_WEIGHT
        squared_error = np.square(sigmoid(actual) - sigmoid(self._expected)).mean(axis=0)
        return float(np.sqrt(np.average(squared_error, weights=weights)))

    def _outputs(self, model: ModelProto) -> Floats:
        """(channels of one anchor, cells), with the cells of all pictures, levels and anchors in one row."""
        run = OnnxRunner(model.SerializeToString())
        anchors: list[Floats] = []
        for picture in self._pictures:
            for level in run(picture):
                *_, rows, columns = level.shape
                anchors.extend(level.reshape(self._anchors, -1, rows * columns))
        return np.concatenate(anchors, axis=1)
