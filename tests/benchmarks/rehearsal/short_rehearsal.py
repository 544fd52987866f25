"""Runs the named parts in this one process, with a tiny network as the peer, and prints their figures as JSON."""

import json
import sys
import tempfile
from pathlib import Path

import simulated_torch
import torch

from benchmarks.gpu import nms, part, peer, peer_export


class TinyPeer(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.levels = torch.nn.ModuleList(torch.nn.Conv2d(3, 4 + peer.CLASSES, 1, stride) for stride in peer.STRIDES)

    def forward(self, pixels):
        maps = [level(pixels) for level in self.levels]
        return torch.cat([level.flatten(2) for level in maps], 2), maps


with tempfile.TemporaryDirectory() as folder:
    peer.TRACED = Path(folder, "peer.py")
    peer_export.write_traced(peer_export.prepared(TinyPeer()))
    nms.CANDIDATE_COUNTS = (10,)
    simulated_torch.install()
    print(json.dumps({name: part.figures_of(name) for name in sys.argv[1:]}))
