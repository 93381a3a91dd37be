"""Training recipes. A module of this package registers a recipe by defining `RECIPE`.

Imported by Slicer's process: the modules import numba, pandas and scikit-learn only inside their functions.
"""
