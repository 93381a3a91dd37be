"""Geometry, masks, regions, and the `Case` that features are computed from.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""
