"""Puts FP16 in the graph itself, which is the only place that TensorRT 11 reads precision from."""

import numpy as np
from onnx import ModelProto, TensorProto

from edge_export.graph import Graph, node, rewired
from edge_sdk.errors import EdgeSdkError


def to_half(model: ModelProto) -> ModelProto:
    """Weights and activations become FP16. The input stays uint8, and the outputs FP32."""
    graph = Graph(model)
    nodes, constants = [], {}
    for item in graph.nodes:
        if item.op_type == "Cast":
            nodes.append(node("Cast", item.input, item.output[0], to=TensorProto.FLOAT16))
            continue
        data = item.input[:1] if item.op_type == "Resize" else item.input  # its scales are always FP32
        for name in data:
            value = graph.constants.get(name)
            if value is not None and value.dtype == np.float32:
                if np.abs(value).max() > np.finfo(np.float16).max:
                    raise EdgeSdkError(f"{name} holds values too large for FP16: export with --fp32")
                constants[name] = value.astype(np.float16)
        if (output := item.output[0]) in graph.outputs:
            nodes.append(rewired(item, item.input, [f"{output}/half"]))
            nodes.append(node("Cast", [f"{output}/half"], output, to=TensorProto.FLOAT))
        else:
            nodes.append(item)
    return graph.rebuilt(nodes, constants)
