"""Frames to boxes on a GPU, around whatever runs the network."""
