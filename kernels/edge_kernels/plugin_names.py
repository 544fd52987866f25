"""The names by which a graph, an engine and the plugin library know each other. Bundles store them."""

LIBRARY = "libedge_sdk_plugins.so"
DOMAIN, VERSION = "edge_sdk", "1"
SK_SELECT, DECODE_NMS = "EdgeSkSelect", "EdgeDecodeNms"
THRESHOLDS, COUNT, DETECTIONS = "thresholds", "count", "detections"
