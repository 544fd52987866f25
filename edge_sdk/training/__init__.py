"""Labelled images to a checkpoint."""
