"""Swaps SK select for its plugin node, and ends the graph with the NMS plugin."""

import numpy as np
from onnx import ModelProto, NodeProto, TensorProto, helper

from edge_export.graph import Graph
from edge_export.trace import Traced
from edge_kernels import plugin_names as names
from edge_kernels.head import CODINGS, MAX_DETECTIONS


def with_plugins(traced: Traced, plain: ModelProto) -> ModelProto:
    """The raw maps stay outputs, so that a built engine can be held to the self-test and to the reference NMS."""
    graph, spec = Graph(plain), traced.spec
    steps = {name: [item for item in graph.nodes if traced.attention_of(item) == name] for name in traced.selects}
    nodes: list[NodeProto] = []
    constants: dict[str, np.ndarray] = {}
    for item in graph.nodes:
        name = traced.attention_of(item) or ""
        if name not in steps or item.op_type in ("QuantizeLinear", "DequantizeLinear"):
            nodes.append(item)
        elif item.output[0] == _blend(steps[name]).output[0]:
            branches = [step.input[0] for step in steps[name] if step.op_type == "GlobalAveragePool"]
            weights = {f"{name}/fp32/{key}": value.numpy() for key, value in traced.selects[name].state_dict().items()}
            constants |= weights
            nodes.append(_plugin(names.SK_SELECT, name, [*branches, *weights], list(item.output)))
    nodes.append(
        _plugin(
            names.DECODE_NMS,
            "nms",
            [names.THRESHOLDS, *graph.outputs],
            [names.COUNT, names.DETECTIONS],
            coding=CODINGS.index(spec.head.coding),
            classes=len(spec.classes),
            strides=list(spec.head.strides),
            priors=[float(side) for level in spec.head.priors for prior in level for side in prior],
        )
    )
    model = graph.rebuilt(nodes, constants)
    model.opset_import.append(helper.make_opsetid(names.DOMAIN, 1))
    model.graph.input.append(helper.make_tensor_value_info(names.THRESHOLDS, TensorProto.FLOAT, [2]))
    model.graph.output.append(helper.make_tensor_value_info(names.COUNT, TensorProto.INT32, ["batch", 1]))
    model.graph.output.append(
        helper.make_tensor_value_info(names.DETECTIONS, TensorProto.FLOAT, ["batch", MAX_DETECTIONS, 6])
    )
    return model


def _blend(step: list[NodeProto]) -> NodeProto:
    return [item for item in step if item.op_type == "Add"][-1]


def _plugin(op: str, name: str, inputs: list[str], outputs: list[str], **attributes: object) -> NodeProto:
    identity = {"plugin_version": names.VERSION, "plugin_namespace": ""}
    return helper.make_node(op, inputs, outputs, f"{name}/{op}", domain=names.DOMAIN, **identity, **attributes)  # type: ignore[arg-type]
