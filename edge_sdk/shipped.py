"""Where the model that ships with the package is."""

from pathlib import Path

SHIPPED_BUNDLE = Path(__file__).parent / "models" / "edge.edge"
SHIPPED_CHECKPOINT = SHIPPED_BUNDLE.with_suffix(".safetensors")
