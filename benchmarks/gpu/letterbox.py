"""A 1080p frame to the network's input, against OpenCV's letterbox, an upload and normalising.

An engine normalises inside its first layer. Here both sides end with the same PyTorch operators for that.
"""

import json
from functools import partial
from itertools import cycle
from typing import Any

import numpy as np

from benchmarks.gpu.timing import compared, graphed, shared_stream, turn_about
from edge_kernels.driver import Gpu
from edge_kernels.geometry import Size, place
from edge_kernels.launchers import FrameArgs, Kernels
from edge_sdk.evaluation.speed import generated_frames
from edge_sdk.runtime.cuda.upload import Uploader
from edge_sdk.runtime.frames import as_frame
from edge_sdk.spec import DEFAULT_SIZES


def measure(gpu: Gpu, kernels: Kernels) -> dict[str, Any]:
    import torch

    from benchmarks.gpu.baselines import host_letterbox, normalised

    ordinary, placement = generated_frames(Size(1920, 1080)), place(Size(1920, 1080), DEFAULT_SIZES)
    pinned = [gpu.pinned(frame.size).reshape(frame.shape) for frame in ordinary]
    for copy, frame in zip(pinned, ordinary, strict=True):
        copy[:] = frame
    canvas = torch.empty_like(host_letterbox(ordinary[0], placement), device="cuda")
    uploader, request = Uploader(gpu), gpu.pinned(len(bytes(FrameArgs())))
    request[:], described = 0, gpu.allocate(request.size)

    def after_upload() -> None:
        gpu.upload(described, request)
        kernels.letterbox(described, canvas.data_ptr(), placement.canvas, 1)
        normalised(canvas)

    replay = graphed(after_upload)

    def ours(frames: Any) -> None:
        request[:] = np.frombuffer(uploader.send(as_frame(next(frames)), placement), np.uint8)
        replay()

    def theirs(frames: Any) -> None:
        normalised(host_letterbox(next(frames), placement).cuda())

    ours(iter(pinned))
    torch.testing.assert_close(canvas.cpu(), host_letterbox(ordinary[0], placement), atol=1, rtol=0)
    contenders = {"ordinary": (ours, ordinary), "pinned": (ours, pinned), "baseline": (theirs, ordinary)}
    times = turn_about(
        {name: partial(work, cycle(frames)) for name, (work, frames) in contenders.items()}, gpu.synchronise
    )
    return {name: compared(times[name], times["baseline"], target) for name, target in (("ordinary", 2), ("pinned", 5))}


if __name__ == "__main__":
    with shared_stream() as opened:
        print(json.dumps(measure(*opened)))
