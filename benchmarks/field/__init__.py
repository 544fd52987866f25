"""The comparison with Ultralytics, and timings of every interface: `python -m benchmarks.field`."""
