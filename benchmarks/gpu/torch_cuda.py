"""PyTorch on the same stream as the kernels, for the baselines."""

from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

import torch

from benchmarks.gpu.rehearsal import is_rehearsal
from benchmarks.gpu.timing import Skip, Work, time_alternately
from edge_kernels.driver import Gpu

_RUNS_BEFORE_CAPTURE = 3  # cuDNN chooses its kernels in the first runs


def require_cuda() -> None:
    if not torch.cuda.is_available():
        raise Skip("this PyTorch has no CUDA")


@contextmanager
def shared_stream() -> Iterator[Gpu]:
    """Inside, PyTorch queues its work on the GPU object's stream."""
    require_cuda()
    with closing(Gpu(0)) as gpu, gpu.current(), torch.cuda.stream(torch.cuda.ExternalStream(gpu.stream)):
        yield gpu
        gpu.synchronise()


def graphed(work: Work, repeats: int = 1) -> Work:
    """`work`, `repeats` times over, as one CUDA graph on the current stream."""
    graph = torch.cuda.CUDAGraph()
    for _ in range(_RUNS_BEFORE_CAPTURE):
        work()
    with torch.cuda.graph(graph, stream=torch.cuda.current_stream()):
        for _ in range(repeats):
            work()
    return graph.replay


def time_on_device(gpu: Gpu, contenders: Mapping[str, Work], repeats: int = 20) -> dict[str, float]:
    """Microseconds of GPU time: many calls in one graph leave little of the launch in each."""
    repeats = 1 if is_rehearsal() else repeats
    graphs = {name: graphed(work, repeats) for name, work in contenders.items()}
    return {name: time / repeats for name, time in time_alternately(graphs, gpu.synchronise).items()}
