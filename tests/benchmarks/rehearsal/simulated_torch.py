"""A double of PyTorch's CUDA side, over the simulated driver.

A "GPU" tensor is host memory with a mark on its storage. As on a GPU, an operator may not mix marked and unmarked
tensors, a CUDA graph replays on fixed addresses, and nothing may wait for the GPU during a capture.
"""

import ctypes
import math
import threading
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass

import torch
from cuda.bindings import driver as cu
from torch import Tensor
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from edge_kernels.driver import Gpu, call

aten = torch.ops.aten

GPU = torch.device("cuda", 0)
DTYPES = {"|u1": torch.uint8, "<f4": torch.float32}
MAY_MIX_DEVICES = (aten.copy_.default, aten.index.Tensor)
WAITING_TAGS = {torch.Tag.dynamic_output_shape, torch.Tag.data_dependent_output}

driver = ctypes.CDLL("libcuda.so.1")
streams = [0]  # the last is the current one; 0 is the default stream, whose work is done at once
captures = []  # the graph that is being captured, if any
run_thread = threading.Thread.run


def on_gpu(tensor):
    return getattr(tensor.untyped_storage(), "on_gpu", False)


def mark(tensor, gpu=True):
    tensor.untyped_storage().on_gpu = gpu
    return tensor


def tensors_in(values):
    return [value for value in tree_leaves(values) if isinstance(value, Tensor)]


def moved(tensor, gpu):
    if on_gpu(tensor) == gpu:
        return tensor
    assert not captures, "a copy between host and GPU cannot be captured"
    return mark(tensor.clone(), gpu)


class Devices(TorchFunctionMode):
    """Handles the functions that name a device."""

    def __torch_function__(self, function, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        if function == Tensor.device.__get__ and on_gpu(*args):
            return GPU
        if function is Tensor.numpy:
            assert not on_gpu(*args), "a GPU tensor has no NumPy view"
        if function in (Tensor.cuda, Tensor.cpu):
            return moved(*args, gpu=function is Tensor.cuda)
        if function is Tensor.to:
            tensor, *options = args
            device, dtype, _, layout = torch._C._nn._parse_to(*options, **kwargs)
            if device is not None:
                return moved(tensor, device.type == "cuda").to(dtype=dtype, memory_format=layout)
        if str(kwargs.get("device")).startswith("cuda"):
            if function is torch.as_tensor:
                return mark(view_of(*args))
            return mark(function(*args, **(kwargs | {"device": "cpu"})))
        return function(*args, **kwargs)


def view_of(array):
    interface = array.__cuda_array_interface__
    address, _ = interface["data"]
    dtype = DTYPES[interface["typestr"]]
    memory = (ctypes.c_uint8 * (math.prod(interface["shape"]) * dtype.itemsize)).from_address(address)
    return torch.frombuffer(memory, dtype=dtype).view(interface["shape"])


def array_interface(tensor):
    """The runtime takes only memory that the driver knows, so it is given a copy there."""
    if not on_gpu(tensor):
        raise AttributeError("a host tensor has no CUDA array interface")
    storage = tensor.untyped_storage()
    storage.owner = Gpu(0)
    with storage.owner.current():
        address = storage.owner.allocate(storage.nbytes())
    ctypes.memmove(address, storage.data_ptr(), storage.nbytes())
    assert tensor.dtype == torch.uint8
    data = (address + tensor.storage_offset(), False)
    return {"data": data, "shape": tuple(tensor.shape), "strides": tensor.stride(), "typestr": "|u1", "version": 2}


class Operators(TorchDispatchMode):
    """Puts each operator on GPU tensors in order with the kernels on the current stream."""

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        inputs = tensors_in([args, kwargs])
        if operator.is_view or not any(map(on_gpu, inputs)):
            return operator(*args, **kwargs)
        all_on_gpu = all(on_gpu(tensor) for tensor in inputs if tensor.ndim)
        assert all_on_gpu or operator in MAY_MIX_DEVICES, f"{operator} has tensors on both devices"
        if captures:
            assert all_on_gpu and not WAITING_TAGS & set(operator.tags), f"{operator} cannot be captured"
        elif streams[-1]:
            call(cu.cuStreamSynchronize, streams[-1])
        result = compute(operator, args, kwargs)
        if captures:
            captures[-1].record(operator, args, kwargs, result)
        if operator is not aten.copy_.default:
            for output in tensors_in(result):
                mark(output)
        return result


def compute(operator, args, kwargs):
    """Most CPUs have no FP16 arithmetic, so a convolution is done in FP32 and rounded, as on tensor cores."""
    if operator.overloadpacket in (aten.convolution, aten._convolution):
        image, *_ = args
        assert all(tensor.dtype == image.dtype for tensor in tensors_in(args))
        return operator(*(value.float() if isinstance(value, Tensor) else value for value in args)).to(image.dtype)
    return operator(*args, **kwargs)


@dataclass
class Stream:
    cuda_stream: int
    device: object = GPU


@contextmanager
def on_stream(stream):
    streams.append(stream.cuda_stream)
    try:
        yield
    finally:
        streams.pop()


class Graph:
    def __init__(self):
        self.callbacks = []
        self.executable = None

    def record(self, operator, args, kwargs, result):
        def run_again():
            with torch._C.DisableTorchFunction(), torch._C._DisableTorchDispatch():
                fresh = compute(operator, args, kwargs)
                for output, value in zip(tensors_in(result), tensors_in(fresh), strict=True):
                    output.copy_(value)

        self.callbacks.append(ctypes.CFUNCTYPE(None)(run_again))
        assert driver.simulator_queue(ctypes.c_void_p(streams[-1]), self.callbacks[-1]) == 0

    def replay(self):
        call(cu.cuGraphLaunch, self.executable, streams[-1])

    def reset(self):
        call(cu.cuGraphExecDestroy, self.executable)


@contextmanager
def capturing(graph, stream, capture_error_mode="global"):
    handle = stream.cuda_stream
    call(cu.cuStreamSynchronize, handle)
    call(cu.cuStreamBeginCapture, handle, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_GLOBAL)
    captures.append(graph)
    try:
        with on_stream(stream):
            yield
    finally:
        captures.pop()
        graph.executable = call(cu.cuGraphInstantiate, call(cu.cuStreamEndCapture, handle), 0)


def run_thread_with_modes(thread):
    with Devices(), Operators():
        run_thread(thread)


def install():
    threading.Thread.run = run_thread_with_modes
    Tensor.__cuda_array_interface__ = property(array_interface)
    torch.cuda.is_available = lambda: True
    torch.cuda.synchronize = lambda device=None: None
    torch.cuda.device = nullcontext
    torch.cuda.ExternalStream = Stream
    torch.cuda.stream = on_stream
    torch.cuda.current_stream = lambda: Stream(streams[-1])
    torch.cuda.CUDAGraph = Graph
    torch.cuda.graph = capturing
    Devices().__enter__()
    Operators().__enter__()
