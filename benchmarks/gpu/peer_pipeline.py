"""YOLO11n as a careful user would run it: a host letterbox, the network as a CUDA graph, and torchvision's NMS."""

import runpy

import torch
import torchvision
from safetensors.torch import load_file
from torch import Tensor

from benchmarks.gpu import peer
from benchmarks.gpu.baselines import host_letterbox, suppressed
from benchmarks.gpu.timing import Work
from benchmarks.gpu.torch_cuda import graphed
from edge_kernels.arrays import Pixels
from edge_kernels.driver import Gpu
from edge_kernels.geometry import place
from edge_sdk.evaluation.speed import CAMERA
from edge_sdk.runtime.tensorrt.library import load_tensorrt, why_no_tensorrt
from edge_sdk.spec import INPUT_NAME

_CANDIDATES = 30  # an untrained network finds nobody, so as many cells are passed as three faces would give
_BOX_VALUES = 4
_IOU = 0.45
_LEAST_SCRATCH = 256  # bytes: CUDA refuses to allocate none


class PeerPipeline:
    """For 720p frames. It uses TensorRT where that is installed, and otherwise PyTorch."""

    def __init__(self, gpu: Gpu) -> None:
        width, height = peer.INPUT_SIZE
        cells = sum(width * height // stride**2 for stride in peer.STRIDES)
        self._placement = place(CAMERA, [peer.INPUT_SIZE])
        self._canvas = torch.zeros(1, height, width, 3, dtype=torch.uint8, device="cuda")
        self._predictions = torch.zeros(1, _BOX_VALUES + peer.CLASSES, cells, device="cuda")
        self._passing = (torch.randperm(cells) < _CANDIDATES).cuda()
        # This holds the weights, which the graph only points to.
        self._enqueue = self._in_torch() if why_no_tensorrt() else self._in_tensorrt(gpu)
        self._replay = graphed(self._enqueue)

    def __call__(self, frame: Pixels) -> Tensor:
        self._canvas.copy_(host_letterbox(frame, self._placement))
        self._replay()
        candidates = self._predictions[0].T[self._passing]
        boxes, class_scores = candidates.split([_BOX_VALUES, peer.CLASSES], dim=1)
        scores, class_ids = class_scores.max(1)
        return suppressed(torchvision.ops.box_convert(boxes, "cxcywh", "xyxy"), scores, class_ids, _IOU).cpu()

    def _in_torch(self) -> Work:
        forward = runpy.run_path(str(peer.TRACED))["forward"]
        network = torch.nn.Module()
        for name, tensor in load_file(peer.TRACED.with_suffix(".safetensors")).items():
            network.register_buffer(name, tensor.cuda())
        network.to(memory_format=torch.channels_last)
        return lambda: self._predictions.copy_(forward(network, self._canvas))

    def _in_tensorrt(self, gpu: Gpu) -> Work:
        trt = load_tensorrt()
        self._runtime = trt.start(trt.api.Runtime)  # it must outlive its engine
        engine = self._runtime.deserialize_cuda_engine(peer.plan(gpu))
        assert engine is not None, trt.errors()
        context = engine.create_execution_context(trt.api.ExecutionContextAllocationStrategy.USER_MANAGED)
        scratch = max(engine.device_memory_size_v2, _LEAST_SCRATCH)
        context.set_device_memory(gpu.allocate(scratch), scratch)
        for name, tensor in {INPUT_NAME: self._canvas, peer.OUTPUT_NAME: self._predictions}.items():
            accepted = context.set_tensor_address(name, tensor.data_ptr())
            assert accepted, trt.errors()

        def enqueue() -> None:
            queued = context.execute_async_v3(gpu.stream)
            assert queued, trt.errors()

        return enqueue
