"""Small tools for reading and rewriting an ONNX graph."""

from collections import defaultdict
from collections.abc import Iterable, Sequence

import numpy as np
import onnx
from onnx import ModelProto, NodeProto, helper, numpy_helper


class Graph:
    """A read-only index of a model, from which changed copies are made."""

    def __init__(self, model: ModelProto) -> None:
        self.model = model
        self.nodes: list[NodeProto] = list(model.graph.node)
        self.constants = {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}
        self.outputs = [value.name for value in model.graph.output]
        self.producer = {name: node for node in self.nodes for name in node.output}
        self.consumers: dict[str, list[NodeProto]] = defaultdict(list)
        for node in self.nodes:
            for name in node.input:
                self.consumers[name].append(node)

    def activations(self, node: NodeProto) -> list[str]:
        return [name for name in node.input if name and name not in self.constants]

    def rebuilt(self, nodes: Sequence[NodeProto], constants: dict[str, np.ndarray]) -> ModelProto:
        """A model with the same inputs and outputs, these nodes, and whichever old or new constants they use."""
        constants = self.constants | constants
        used = dict.fromkeys(name for node in nodes for name in node.input if name in constants)
        tensors = [numpy_helper.from_array(np.asarray(constants[name]), name) for name in used]
        graph = helper.make_graph(nodes, "detector", self.model.graph.input, self.model.graph.output, tensors)
        return helper.make_model(graph, opset_imports=self.model.opset_import, ir_version=self.model.ir_version)


def node(op: str, inputs: Iterable[str], output: str, **attributes: object) -> NodeProto:
    return helper.make_node(op, list(inputs), [output], output, **attributes)  # type: ignore[arg-type]


def rewired(original: NodeProto, inputs: Iterable[str], outputs: Iterable[str] | None = None) -> NodeProto:
    copy = onnx.NodeProto()
    copy.CopyFrom(original)
    copy.input[:] = list(inputs)
    copy.output[:] = list(original.output if outputs is None else outputs)
    return copy
