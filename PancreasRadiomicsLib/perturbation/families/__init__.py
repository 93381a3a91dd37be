"""The types of perturbation. A module here is registered by defining a subclass of `Perturbation`.

Every module is imported when a protocol is parsed, in Slicer's process too. So it must import SciPy,
SimpleITK and numba only inside functions.
"""
