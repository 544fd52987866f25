"""Face-mask detection for edge devices: `Detector()(frame)` gives boxes, scores and labels."""

from edge_sdk.detections import Detections
from edge_sdk.errors import EdgeSdkError, InferenceError
from edge_sdk.runtime.detector import Detector
from edge_sdk.runtime.frames import Nv12

__all__ = ["Detections", "Detector", "EdgeSdkError", "InferenceError", "Nv12"]
