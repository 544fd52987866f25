"""Measurements that are not installed with the package. Run them from the checkout, with `python -m`."""
