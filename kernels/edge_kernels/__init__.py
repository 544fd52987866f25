"""CUDA device code, its NumPy references and launchers, and the TensorRT plugins over it."""
