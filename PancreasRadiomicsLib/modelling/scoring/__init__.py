"""Apply a model to a case. Imported by Slicer's process: must not import numba, pandas or scikit-learn."""
