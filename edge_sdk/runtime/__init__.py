"""Frames to boxes, without torch."""
