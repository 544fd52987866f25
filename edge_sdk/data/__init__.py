"""Labelled images in Pascal VOC, YOLO and COCO form."""
