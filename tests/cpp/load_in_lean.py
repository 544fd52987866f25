"""Loads the library into mainline TensorRT, and creates a plugin from each node of a graph. Run as a script."""

import json
import sys

import numpy as np
import onnx
import tensorrt_lean_libs  # noqa: F401 (loads libnvinfer_lean for the bindings)

# isort: split
import tensorrt_lean_bindings as trt

library, graph = sys.argv[1:]
registry = trt.get_plugin_registry()
assert registry.load_library(library)
created = []
for node in (node for node in onnx.load(graph).graph.node if node.domain):
    values = {attribute.name: onnx.helper.get_attribute_value(attribute) for attribute in node.attribute}
    creator = registry.get_creator(node.op_type, values["plugin_version"].decode(), values["plugin_namespace"].decode())
    kinds = {field.name: field.type for field in creator.field_names}
    arrays = {
        n: np.array(values[n], np.float32 if k == trt.PluginFieldType.FLOAT32 else np.int32, ndmin=1)
        for n, k in kinds.items()
    }
    fields = trt.PluginFieldCollection([trt.PluginField(name, arrays[name], kind) for name, kind in kinds.items()])
    plugin = creator.create_plugin(node.name, fields, trt.TensorRTPhase.BUILD)
    created.append(plugin.get_capability_interface(trt.PluginCapabilityType.CORE).plugin_name)
print(json.dumps({"creators": [creator.name for creator in registry.all_creators], "created": created}))
