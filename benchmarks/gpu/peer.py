"""Writes an untrained three-class YOLO11n to build/: `python -m benchmarks.gpu.peer`.

Ultralytics runs in the peers' own environment. The GPU check then needs only the files that this writes.
"""

import argparse
import subprocess
from pathlib import Path
from typing import TYPE_CHECKING

from benchmarks import peer_environment
from edge_sdk.runtime.cache import cached
from edge_sdk.runtime.tensorrt.builder import build_plan
from edge_sdk.runtime.tensorrt.library import load_tensorrt
from edge_sdk.spec import DEFAULT_SIZES

if TYPE_CHECKING:
    from edge_kernels.driver import Gpu

ROOT = Path(__file__).parents[2]
TRACED = ROOT / "build" / "yolo11n.py"
GRAPH = TRACED.with_suffix(".onnx")
MISSING = "`python -m benchmarks.gpu.peer` writes the peer"

INPUT_SIZE = DEFAULT_SIZES[0]
OUTPUT_NAME = "predictions"
CLASSES = 3
STRIDES = (8, 16, 32)


def plan(gpu: "Gpu") -> bytes:
    """TensorRT's plan for the peer, built as ours are."""
    trt = load_tensorrt()
    graph = GRAPH.read_bytes()
    return cached("plan", [graph, trt.version, repr(gpu.device)], lambda: build_plan(trt, graph, INPUT_SIZE, 1))


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks.gpu.peer", description=__doc__)
    parser.add_argument("--peers", type=Path, default=peer_environment.DEFAULT_FOLDER, help="the peers' environment")
    folder = parser.parse_args().peers
    command = [peer_environment.install(folder), "-m", "benchmarks.gpu.peer_export"]
    subprocess.run(command, cwd=ROOT, env=peer_environment.offline_variables(folder), check=True)
    print(f"Wrote {TRACED} and {GRAPH}")


if __name__ == "__main__":
    main()
