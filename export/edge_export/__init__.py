"""Checkpoint to bundle: ONNX, FP16, INT8 and the accuracy gate."""
