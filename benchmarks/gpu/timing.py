"""What the timed parts share: a GPU that both PyTorch and the kernels use, and the clocks."""

import json
import sys
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from importlib.util import find_spec
from statistics import median
from time import perf_counter
from typing import Any

from edge_kernels.driver import Gpu
from edge_kernels.launchers import Kernels
from edge_sdk.runtime.cuda.pipeline import load_kernels

Work = Callable[[], object]

_ROUNDS, _CALLS = 5, 40


def skip(reason: str) -> None:
    print(json.dumps({"status": "skipped", "reason": reason}))
    sys.exit(0)


def require_torch() -> None:
    if not (find_spec("torch") and find_spec("torchvision")):
        skip("the baseline needs torch and torchvision")
    import torch

    if not torch.cuda.is_available():
        skip("the baseline needs a PyTorch with CUDA")


@contextmanager
def shared_stream() -> Iterator[tuple[Gpu, Kernels]]:
    """Inside, PyTorch queues its work on the kernels' stream."""
    require_torch()
    import torch

    with closing(Gpu(0)) as gpu, gpu.current(), torch.cuda.stream(torch.cuda.ExternalStream(gpu.stream)):
        yield gpu, load_kernels(gpu)
        gpu.synchronise()


def turn_about(contenders: dict[str, Work], wait: Work = lambda: None) -> dict[str, float]:
    """The median microseconds from each call until `wait` returns. Taking turns spreads any drift in clock speed."""
    times: dict[str, list[float]] = {name: [] for name in contenders}
    for number in range(1 + _ROUNDS):
        for name, work in contenders.items():
            for _ in range(_CALLS):
                start = perf_counter()
                work()
                wait()
                if number:  # the first round warms up
                    times[name].append(1e6 * (perf_counter() - start))
    return {name: median(values) for name, values in times.items()}


def graphed(work: Work, repeats: int = 1) -> Work:
    """`work`, `repeats` times over, as one CUDA graph on the current stream."""
    import torch

    graph = torch.cuda.CUDAGraph()
    for _ in range(3):
        work()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for _ in range(repeats):
            work()
    return graph.replay


def on_device(gpu: Gpu, contenders: dict[str, Work], repeats: int = 20) -> dict[str, float]:
    """Microseconds of GPU time: many calls in one graph leave little of the launch in each."""
    graphs = {name: graphed(work, repeats) for name, work in contenders.items()}
    return {name: time / repeats for name, time in turn_about(graphs, gpu.synchronise).items()}


def compared(ours: float, baseline: float, target: float) -> dict[str, Any]:
    return {
        "ours_us": ours,
        "baseline_us": baseline,
        "ratio": baseline / ours,
        "target": target,
        "met": baseline >= target * ours,
    }
