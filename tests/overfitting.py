"""Trains a network on a few samples alone, just as a detector would be shown them."""

from dataclasses import replace

import numpy as np
import torch
from drawings import LABELS

from edge_kernels.geometry import Size, place
from edge_kernels.reference import letterbox
from edge_sdk.networks.checkpoint import Checkpoint
from edge_sdk.training.boxes import Boxes
from edge_sdk.training.loader import Batch
from edge_sdk.training.losses.detection import DetectionLoss
from edge_sdk.training.losses.targets import Targets
from edge_sdk.training.setup import Start, new_state


def overfit(arch, samples, steps, size, width):
    state = new_state(Start(arch, width), LABELS, samples, torch.device("cpu"), crop=size.width, lr=6e-3)
    pictures = []
    boxes = []
    for sample in samples:
        image, truth = sample.load(LABELS)
        placement = place(Size(image.shape[1], image.shape[0]), [size])
        scale = np.float32(placement.inner.width / placement.frame.width)
        pictures.append(letterbox(image, placement))
        boxes.append(Boxes(truth.xyxy * scale, truth.class_ids).moved(np.array([placement.left, placement.top])))
    batch = Batch(torch.from_numpy(np.stack(pictures)), Targets.of(boxes))
    loss = DetectionLoss(state.spec.head, state.network.box_loss, LABELS, torch.ones(len(LABELS)))
    for step in range(steps):
        state.step(state.network, batch, loss, step / steps)
    return Checkpoint(replace(state.spec, sizes=(size,)), state.average)
