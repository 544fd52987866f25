"""A double of the TensorRT API that the SDK uses. Its engines run in ONNX Runtime, on the simulated driver's stream.

`test_tensorrt_double.py` holds its names to NVIDIA's own bindings.
"""

import ctypes
import enum
import json
import os
from types import SimpleNamespace

import numpy as np
from reference_plugins import ReferenceEngine

__version__ = "10.3.0"

float32 = np.float32
NetworkDefinitionCreationFlag = enum.IntEnum("NetworkDefinitionCreationFlag", {"STRONGLY_TYPED": 1})
ProfilingVerbosity = enum.Enum("ProfilingVerbosity", "DETAILED")
LayerInformationFormat = enum.Enum("LayerInformationFormat", "JSON")
ExecutionContextAllocationStrategy = enum.Enum("ExecutionContextAllocationStrategy", "USER_MANAGED")

_faults = set()  # what a test wants to go wrong
_builds = []
_driver = ctypes.CDLL("libcuda.so.1")


class ILogger:
    Severity = enum.IntEnum("Severity", "INTERNAL_ERROR ERROR WARNING INFO VERBOSE", start=0)


class IPluginRegistry:
    def load_library(self, path):
        return None

    def get_creator(self, name, version, namespace):
        return None if "library" in _faults else name


def get_plugin_registry():
    return IPluginRegistry()


class INetworkDefinition:
    num_inputs = 1

    def __init__(self):
        self._frames = SimpleNamespace(name="frames", shape=None)

    def get_input(self, index):
        return self._frames


class OnnxParser:
    def __init__(self, network, logger):
        self._network = network

    def parse(self, model):
        self._network._graph = model
        return True


class Builder:
    def __init__(self, logger):
        self._logger = logger

    def create_network(self, flags):
        assert flags == 2
        return INetworkDefinition()

    def create_builder_config(self):
        return SimpleNamespace()

    def build_serialized_network(self, network, config):
        if "build" in _faults:
            self._logger.log(ILogger.Severity.ERROR, "no tactic fits")
            return None
        _builds.append(network._frames.shape)
        return (
            json.dumps([os.environ.get("SIMULATE_PLAN", ""), network._frames.shape]).encode() + b"\n" + network._graph
        )


class Runtime:
    def __init__(self, logger):
        if "runtime" in _faults:
            logger.log(ILogger.Severity.ERROR, "CUDA initialization failure with error: 35")
            raise TypeError("pybind11::init(): factory function returned nullptr")

    def deserialize_cuda_engine(self, plan):
        header, graph = plan.split(b"\n", 1)
        maker, shape = json.loads(header)
        return ICudaEngine(graph, shape) if maker == os.environ.get("SIMULATE_PLAN", "") else None


class ICudaEngine:
    device_memory_size_v2 = 1024

    def __init__(self, graph, shape):
        self._engine, self._shape = ReferenceEngine(graph), shape

    def get_tensor_shape(self, name):
        batch, height, width, _ = self._shape
        (channels,) = (value.shape[1] for value in self._engine.session.get_outputs() if value.name == name)
        stride = int(name.removeprefix("stride"))
        return batch, channels, height // stride, width // stride

    def get_tensor_dtype(self, name):
        return float32

    def create_engine_inspector(self):
        layers = [] if "inlined" in _faults else self._engine.plugins
        return SimpleNamespace(get_engine_information=lambda _format: json.dumps(layers))

    def create_execution_context(self, strategy):
        return IExecutionContext(self)


class IExecutionContext:
    def __init__(self, engine):
        self._engine, self._shape, self._addresses, self._runs = engine._engine, engine._shape, {}, 0
        self._callback = ctypes.CFUNCTYPE(None)(self._run)
        self._memory, self._last = None, (None, None)

    def set_device_memory(self, memory, size):
        self._memory = memory

    def set_tensor_address(self, name, memory):
        self._addresses[name] = memory
        return memory % 256 == 0 and name in (*self._engine.inputs, *self._engine.outputs)

    def execute_async_v3(self, stream_handle):
        self._runs += 1
        if "capture" in _faults and self._runs == 2:
            return False
        complete = self._memory and set(self._addresses) == {*self._engine.inputs, *self._engine.outputs}
        return complete and _driver.simulator_queue(ctypes.c_void_p(stream_handle), self._callback) == 0

    def _run(self):
        frames = ctypes.string_at(self._addresses["frames"], int(np.prod(self._shape)))
        thresholds = ctypes.string_at(self._addresses["thresholds"], 8) if self._engine.nms else b""
        if self._last[0] != (frames, thresholds):  # timing loops repeat one frame
            pixels = np.frombuffer(frames, np.uint8).reshape(self._shape)
            outputs = self._engine.run({"frames": pixels, "thresholds": np.frombuffer(thresholds, np.float32)})
            self._last = (frames, thresholds), outputs
        kind = "plugin" if self._engine.nms else "plain"
        for name, value in self._last[1].items():
            if name.startswith("stride"):
                value = value * np.float32(np.nan if "nan" in _faults else 0.5 if f"{kind} maps" in _faults else 1)
            elif name == "detections" and "boxes" in _faults:
                value = value[..., [1, 0, 3, 2, 4, 5]]
            ctypes.memmove(self._addresses[name], value.tobytes(), value.nbytes)
