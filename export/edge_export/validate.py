"""Scores the graphs that will be deployed against FP32, through the code that a kiosk runs."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass, replace
from typing import Any

from onnx import ModelProto

from edge_export import gate
from edge_export.calibrate import calibrate
from edge_export.quantise import Recipe, Target, quantise
from edge_export.trace import Traced
from edge_sdk.data.dataset import require_classes
from edge_sdk.data.sample import Sample
from edge_sdk.evaluation.scoring import evaluate
from edge_sdk.networks.checkpoint import Checkpoint
from edge_sdk.runtime.backend import Backend, Options
from edge_sdk.runtime.cpu import CpuBackend
from edge_sdk.runtime.onnx_runner import OnnxRunner
from edge_sdk.spec import ModelSpec


@dataclass(frozen=True)
class GraphModel:
    """One ONNX graph, as a model that `Detector` runs on the CPU."""

    spec: ModelSpec
    model: ModelProto
    target: Target

    def runner(self, threads: int | None = None) -> OnnxRunner:
        return OnnxRunner(self.model.SerializeToString(), threads, simulate=self.target == "gpu")

    def open(self, options: Options) -> Backend:
        name = "onnxruntime cpu" + (", simulating the GPU graph" if self.target == "gpu" else "")
        return CpuBackend(name, options.spec, self.runner(options.threads))


def validate(graph: Traced, deployed: Mapping[Target, ModelProto], samples: Sequence[Sample]) -> dict[str, Any]:
    """The accuracy of "fp32" and of each deployed graph, and the gate's "failures"."""
    baseline = evaluate(GraphModel(graph.spec, graph.model, "cpu"), samples)
    report: dict[str, Any] = {"fp32": baseline.to_json(), "failures": []}
    for target, model in deployed.items():
        result = baseline if model is graph.model else evaluate(GraphModel(graph.spec, model, target), samples)
        report[target] = result.to_json()
        report["failures"] += [f"{target.upper()} graph: {failure}" for failure in gate.failures(baseline, result)]
    return report


def int8_graphs(graph: Traced, recipe: Recipe) -> dict[Target, ModelProto]:
    return {"cpu": quantise(graph, recipe, "cpu"), "gpu": quantise(graph, recipe, "gpu")}


def with_int8(
    checkpoint: Checkpoint, graph: Traced, training: Sequence[Sample], validation: Sequence[Sample]
) -> Checkpoint:
    """Calibrate on `training` and validate on `validation`. The checkpoint that comes back holds both results."""
    require_classes(validation, graph.spec.classes)
    recipe = calibrate(graph, training)
    accuracy = validate(graph, int8_graphs(graph, recipe), validation)
    return replace(checkpoint, int8={"recipe": asdict(recipe), "accuracy": accuracy})
