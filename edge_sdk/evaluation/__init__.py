"""Accuracy, by the COCO protocol, of exactly what a kiosk runs."""
