"""SK select in FP16, against the same in PyTorch replayed as a CUDA graph, and against a plain copy's bandwidth."""

import json
from typing import Any

from benchmarks.gpu.timing import compared, on_device, shared_stream
from edge_kernels.driver import Gpu
from edge_kernels.launchers import Kernels, SkArgs

# The shipped network's largest map, a wide network's, and one far larger than any GPU's L2 cache.
SHAPES = ((1, 64, 48, 80), (1, 256, 52, 52), (8, 256, 160, 160))
PASSES, BANDWIDTH_TARGET = 5, 0.7


def measure(gpu: Gpu, kernels: Kernels, shape: tuple[int, int, int, int], channel_last: bool) -> dict[str, Any]:
    import torch

    from benchmarks.gpu.baselines import sk_select

    batch, channels, rows, columns = shape
    layout, hidden = torch.channels_last if channel_last else torch.contiguous_format, 16
    a, b, out = (torch.randn(shape, device="cuda").half().contiguous(memory_format=layout) for _ in range(3))
    weights = [
        torch.randn(size, device="cuda") / 4
        for size in ((hidden, channels), (hidden,), (channels, hidden), (channels,))
    ]
    args = SkArgs(*(tensor.data_ptr() for tensor in (a, b, out, *weights)))
    args.channels, args.pixels, args.hidden, args.half = channels, rows * columns, hidden, True
    args.pixel_pitch, args.workspace = channels if channel_last else 0, gpu.allocate(args.workspace_bytes(batch))
    halves = [weight.half() for weight in weights]
    ours, theirs = lambda: kernels.sk_select(args, batch), lambda: sk_select(a, b, *halves)

    ours()
    torch.testing.assert_close(out, theirs(), atol=2e-2, rtol=2e-2)
    times = on_device(gpu, {"ours": ours, "baseline": theirs, "copy": lambda: out.copy_(a)}, 20 if batch == 1 else 2)
    share = (PASSES / times["ours"]) / (2 / times["copy"])
    bandwidth = {"share_of_copy_bandwidth": share, "bandwidth_met": share >= BANDWIDTH_TARGET if batch > 1 else None}
    return {"shape": shape, "channel_last": channel_last, **compared(times["ours"], times["baseline"], 2), **bandwidth}


if __name__ == "__main__":
    with shared_stream() as opened:
        print(json.dumps({"maps": [measure(*opened, shape, last) for shape in SHAPES for last in (False, True)]}))
