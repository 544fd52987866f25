"""What can be checked of TensorRT with no GPU: real plans from TensorRT-RTX, and our double against the real API."""

import ast
import io
import logging
import re
import signal
import sys
from importlib.util import find_spec

import pytest
from rich.console import Console
from tiny_bundle import LANDSCAPE, tiny_graph
from toolchain import TESTS, execute

from edge_kernels.geometry import Size
from edge_sdk import EdgeSdkError
from edge_sdk.bundle import Bundle
from edge_sdk.runtime.cache import Entry
from edge_sdk.runtime.tensorrt.builder import build_plan
from edge_sdk.runtime.tensorrt.library import installed_module, load_tensorrt
from edge_sdk.shipped import SHIPPED_BUNDLE

SMALL_WORKSPACE = 448 << 20  # an eighth of what a 4 GB Jetson reports, or less
BUILDER_CLASSES = ("Builder", "IBuilderConfig", "INetworkDefinition", "IProgressMonitor", "ITimingCache", "OnnxParser")

needs_rtx = pytest.mark.skipif(installed_module() != "tensorrt_rtx", reason="needs TensorRT-RTX: the [rtx] extra")


@needs_rtx
def test_rtx_gives_every_quantised_convolution_int8_inputs(caplog):
    bundle = Bundle.load(SHIPPED_BUNDLE)
    with caplog.at_level(1, "edge_sdk"):
        assert (
            len(
                build_plan(
                    load_tensorrt(), bundle.gpu_graph("int8"), Size(384, 640), batch=4, workspace_bytes=SMALL_WORKSPACE
                )
            )
            > 1e6
        )
    inputs = re.findall(r"LayerType: correlation, Inputs: \[[^}]*?Datatype: (\w+)", caplog.text)
    assert inputs.count("Int8") >= 0.7 * 51  # `edge3` has 51 convolutions
    assert not [record for record in caplog.records if record.levelno > logging.DEBUG]


@needs_rtx
def test_a_graph_that_does_not_parse_is_a_clear_error():
    with pytest.raises(EdgeSdkError, match="cannot read the graph"):
        build_plan(load_tensorrt(), b"not a graph", Size(64, 64), batch=1)


@needs_rtx
def test_a_terminal_sees_the_builder_s_phases(monkeypatch):
    terminal = io.StringIO()
    monkeypatch.setattr("edge_sdk.progress.stderr", Console(file=terminal, force_terminal=True, _environ={}))
    build_plan(load_tensorrt(), tiny_graph("fp16"), LANDSCAPE, batch=1)
    assert re.search(r"Building engine.*\d+%", terminal.getvalue())


@needs_rtx
def test_ctrl_c_during_a_real_build_is_not_swallowed(monkeypatch):
    monkeypatch.setattr("rich.progress.Progress.update", lambda *_, **__: signal.raise_signal(signal.SIGINT))
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    with pytest.raises(KeyboardInterrupt):
        build_plan(load_tensorrt(), tiny_graph("fp16"), LANDSCAPE, batch=1)
    signal.signal(signal.SIGINT, previous)


@needs_rtx
@pytest.mark.filterwarnings("ignore:.*Timing cache operations:DeprecationWarning")
def test_real_bindings_accept_the_timing_cache_calls(monkeypatch):
    """TensorRT-RTX still has them, though the SDK makes them only on mainline TensorRT."""
    monkeypatch.setattr(load_tensorrt(), "rtx", False)
    timings = Entry("timing", ["test"])
    timings.write(b"from no TensorRT at all")
    assert build_plan(load_tensorrt(), tiny_graph("fp16"), LANDSCAPE, batch=1, timings=timings)
    assert timings.read() != b"from no TensorRT at all"


@pytest.mark.parametrize("package", ["tensorrt_rtx", "tensorrt_lean"])
def test_the_double_has_only_names_that_nvidia_s_bindings_have(package):
    if not find_spec(f"{package}_bindings"):
        pytest.skip(f"needs {package}")
    tree = ast.parse((TESTS / "simulator" / "modules" / "tensorrt.py").read_text())
    classes = {node.name: node for node in tree.body if isinstance(node, ast.ClassDef) and is_public(node.name)}
    has_builder = package == "tensorrt_rtx"
    names = ["ExecutionContextAllocationStrategy.USER_MANAGED", "get_plugin_registry", "float32"]
    if has_builder:
        names += ["EngineInspector.get_engine_information", "LayerInformationFormat.JSON", "MemoryPoolType.WORKSPACE"]
    for class_name, node in classes.items():
        if has_builder or class_name not in BUILDER_CLASSES:
            names += [f"{class_name}.{name}" for name in map(member_name, node.body) if is_public(name)]
    attributes = ", ".join(f"trt.{name}" for name in names)
    script = f"import {package}_libs, {package}_bindings as trt; print(len([{attributes}]))"
    assert int(execute(sys.executable, "-c", script)) == len(names) > 10


def is_public(name):
    return not name.startswith("_")


def member_name(node):
    return node.name if isinstance(node, ast.FunctionDef) else node.targets[0].id
