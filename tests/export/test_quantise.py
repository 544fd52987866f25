"""The quantised graphs follow each backend's rules."""

from dataclasses import replace

import numpy as np
import onnx
import onnxruntime as ort
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from edge_export.graph import Graph, attributes_of
from edge_export.quantise import int8_graphs, int8_share, quantisable, quantise
from edge_export.validate import GraphModel
from edge_kernels.geometry import Size
from edge_sdk.media import drawn_people
from edge_sdk.runtime import self_test
from edge_sdk.runtime.onnx_runner import OnnxRunner


@pytest.fixture(scope="module")
def graphs(traced, recipe):
    return {target: Graph(model) for target, model in int8_graphs(traced, recipe).items()}


def test_tensorrt_gets_symmetric_int8_with_fp16_scales(graphs):
    graph = graphs["gpu"]
    for node in graph.nodes_of("QuantizeLinear", "DequantizeLinear"):
        scale, zero_point = (graph.constants[name] for name in node.input[1:])
        assert scale.dtype == np.float16
        assert (scale > 0).all()
        assert zero_point.dtype == np.int8
        assert not zero_point.any()
    for node in graph.nodes_of("Conv"):
        assert "kernel_shape" in attributes_of(node)
        assert all(graph.constants[bias].dtype == np.float16 for bias in node.input[2:])


def test_nothing_stands_in_the_way_of_tensorrt_s_fusions(graphs):
    graph = graphs["gpu"]
    for node in graph.nodes_of("Relu"):
        assert graph.producer[node.input[0]].op_type == "Conv"
    for node in graph.nodes_of("Add"):
        if node.name.startswith("backbone"):
            assert sorted(graph.producer[name].op_type for name in node.input) == ["Conv", "DequantizeLinear"]
    for node in graph.nodes_of("Resize"):
        neighbours = [graph.producer[node.input[0]], *graph.consumers[node.output[0]]]
        scales = {float(graph.constants[neighbour.input[1]]) for neighbour in neighbours}
        assert len(scales) == 1


def test_onnx_runtime_runs_in_int8_exactly_the_layers_that_were_chosen(traced, recipe, tmp_path):
    model = quantise(traced, replace(recipe, float_layers=["backbone.stride8.1.conv/Conv"]), "cpu")
    options = ort.SessionOptions()
    options.optimized_model_filepath = str(tmp_path / "run.onnx")
    options.log_severity_level = 3
    ort.InferenceSession(model.SerializeToString(), options, disabled_optimizers=["WeightBiasQuantization"])
    operators = [node.op_type for node in onnx.load(tmp_path / "run.onnx").graph.node]
    layers = [operator for operator in operators if operator.endswith("Conv") or "MatMul" in operator]
    assert layers.count("QLinearConv") == 42
    assert layers.count("MatMulIntegerToFloat") == 4
    assert len(layers) == 51
    assert int8_share(model) == 46 / 51


def test_a_float_layer_can_be_int8_on_the_cpu_alone(traced, recipe):
    layers = ["backbone.stride8.1.conv/Conv"]
    in_float = int8_graphs(traced, replace(recipe, float_layers=layers, int8_on_cpu=()))
    exempt = int8_graphs(traced, replace(recipe, float_layers=layers, int8_on_cpu=layers))
    assert exempt["gpu"] == in_float["gpu"]
    assert exempt["cpu"] == quantise(traced, replace(recipe, float_layers=()), "cpu") != in_float["cpu"]


@settings(max_examples=6)
@given(seed=st.integers(0, 1000), share=st.sampled_from([0.25, 0.5, 1]))
def test_any_choice_of_float_layers_stays_close_to_fp32(traced, recipe, seed, share):
    def outputs(model, target):
        maps = GraphModel(traced.spec, model, target).runner()(drawn_people.picture(Size(320, 192))[None])
        return self_test.flatten([level[0] for level in maps])

    layers = np.random.default_rng(seed).permutation([layer.name for layer in quantisable(traced)])
    float_layers = layers[: int(share * len(layers))].tolist()
    expected = outputs(traced.model, "cpu")
    for target, model in int8_graphs(traced, replace(recipe, float_layers=float_layers)).items():
        assert self_test.drift(outputs(model, target), expected) < 0.15


@pytest.mark.parametrize("shape", [(1, 64, 96, 3), (2, 128, 32, 3)])
def test_the_cpu_s_layout_changes_no_output(graphs, traced, recipe, monkeypatch, shape):
    frames = np.random.default_rng(0).integers(0, 256, shape, np.uint8)
    assert not graphs["cpu"].nodes_of("Resize", "DepthToSpace")
    monkeypatch.setattr("edge_export.quantise.with_cpu_layout", lambda model, _: model)
    actual = OnnxRunner(graphs["cpu"].model.SerializeToString())(frames)
    expected = OnnxRunner(quantise(traced, recipe, "cpu").SerializeToString())(frames)
    for actual_map, expected_map in zip(actual, expected, strict=True):
        np.testing.assert_allclose(actual_map, expected_map, atol=1e-4)


@pytest.mark.parametrize("target", ["cpu", "gpu"])
def test_boxes_and_scores_never_share_an_int8_scale(graphs, target):
    graph = graphs[target]
    for output in graph.outputs:
        node = graph.producer[output]
        while node.op_type not in ("Conv", "MatMul"):
            assert node.op_type != "DequantizeLinear"
            node = graph.producer[node.input[0]]


def test_no_pair_of_cpu_products_can_saturate_16_bits(graphs):
    weights = [value for name, value in graphs["cpu"].constants.items() if name.endswith("/weight/q")]
    not_depthwise = [weight for weight in weights if weight.shape[1] > 1]
    largest = max(int(np.abs(weight).max()) for weight in not_depthwise)
    assert 2 * 255 * largest < 2**15
