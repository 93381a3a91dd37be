"""Protocols: the settings of an extraction, the feature catalogue and column names.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""
