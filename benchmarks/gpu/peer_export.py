"""The half of `benchmarks.gpu.peer` that runs in the peers' environment."""

from operator import attrgetter

import torch
from safetensors.torch import save_file
from torch import Tensor, nn
from torch.fx.experimental.proxy_tensor import make_fx

from benchmarks.gpu import peer
from edge_sdk.spec import INPUT_NAME

_OPSET = 19
_FRAMES = torch.zeros(1, peer.INPUT_SIZE.height, peer.INPUT_SIZE.width, 3, dtype=torch.uint8)


class WithOurInput(nn.Module):
    """uint8 BGR in, as ours takes; FP16 inside; (1, 4 + classes, candidates) out, with boxes as centre and size."""

    def __init__(self, network: nn.Module) -> None:
        super().__init__()
        self.network = network.half()

    def forward(self, frames: Tensor) -> Tensor:
        predictions, _ = self.network(frames.half().permute(0, 3, 1, 2) / 255)
        return predictions.float()


def prepared(network: nn.Module) -> nn.Module:
    module = WithOurInput(network).eval().requires_grad_(False)
    module(_FRAMES)  # so that its grid is a constant, and not rebuilt in every frame
    return module


def write_traced(module: nn.Module) -> None:
    """As Python source that calls PyTorch's operators, and its tensors: the GPU's machine may have another version."""
    traced = make_fx(module, pre_dispatch=True)(_FRAMES)
    names = [node.target for node in traced.graph.nodes if node.op == "get_attr"]
    peer.TRACED.parent.mkdir(exist_ok=True)
    peer.TRACED.write_text(f"import torch\n{traced.code}")
    save_file({name: attrgetter(name)(traced).contiguous() for name in names}, peer.TRACED.with_suffix(".safetensors"))


def main() -> None:
    from ultralytics.nn.tasks import DetectionModel

    torch.manual_seed(0)
    module = prepared(DetectionModel("yolo11n.yaml", nc=peer.CLASSES, verbose=False).eval().fuse(verbose=False))
    write_traced(module)
    names = {"input_names": [INPUT_NAME], "output_names": [peer.OUTPUT_NAME]}
    torch.onnx.export(module, (_FRAMES,), peer.GRAPH, opset_version=_OPSET, external_data=False, verbose=False, **names)


if __name__ == "__main__":
    main()
