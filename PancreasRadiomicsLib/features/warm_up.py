"""Compile kernels into the disk cache before they are needed, by running them on a tiny synthetic case.

A task is `<kind>:<name>`: a feature `class`, a `filter` type, a class's `map`, a `resample` interpolator or
an image `dtype`. Run as a module, this performs the tasks in its arguments.
"""

import gc
import sys
from collections.abc import Mapping

import numpy as np

from ..images.case import Case, CasePhase
from ..images.geometry import Grid, Patch
from ..protocol.catalogue import get_feature_class, list_feature_class_names
from ..protocol.settings import Protocol
from ..results import ProgressCallback
from .extraction import extract_case
from .filters import apply_filter
from .kernels.compile_pool import compile_in_background
from .kernels.threads import limit_threads

_GRID = Grid((14, 16, 32), (2.0, 1.0, 1.0))


def compile_kernels(progress: ProgressCallback | None = None) -> None:
    """Compile the kernels of every feature class, filter and map, on all cores. Cached ones only load."""
    class_names = list_feature_class_names()
    tasks = [f"class:{name}" for name in class_names]
    tasks += ["filter:log", "filter:wavelet", "resample:bspline", "dtype:float32", "dtype:float64"]
    tasks += [f"map:{name}" for name in class_names if get_feature_class(name).map_function]
    with compile_in_background(lambda: tasks), limit_threads(1):
        for index, task in enumerate(tasks):
            if progress:
                progress(index, len(tasks), "compiling")
            run_task(task)
    if progress:
        progress(len(tasks), len(tasks), "")


def run_task(task: str) -> None:
    """Run the part of the engine that `task` names."""
    kind, name = task.split(":")
    case = _make_case(name if kind == "dtype" else "int16")
    if kind == "class":
        extract_case(case, _make_protocol(name))
    elif kind == "map":
        from .maps.generation import compute_feature_maps

        protocol = _make_protocol(name)
        compute_feature_maps(case, protocol, list(protocol.columns)[:1])
    elif kind == "filter":
        (settings,) = _make_protocol("firstorder", filter_type=name).filters
        image = case.phases[""].image
        assert image is not None
        list(apply_filter(image, image.box, (1.0, 1.0, 1.0), settings))
    else:
        preprocessing = {"spacing_mm": [1.5] * 3, "interpolator": name} if kind == "resample" else {}
        extract_case(case, _make_protocol("firstorder", preprocessing=preprocessing))


def _make_case(dtype: str) -> Case:
    """Return an ellipsoidal gland of noise, with a straight duct."""
    image = np.random.default_rng(0).normal(60, 40, _GRID.shape).astype(dtype)
    k, j, i = np.ogrid[-1:1:14j, -1:1:16j, -1:1:32j]
    masks = {"pancreas": k * k + j * j + i * i < 0.8, "duct": (k * k + j * j < 0.05) & (abs(i) < 0.8)}
    patches = {role: Patch(mask).crop_to_nonzero() for role, mask in masks.items()}
    return Case({"": CasePhase(_GRID, Patch(image), patches)})


def _make_protocol(
    class_name: str, filter_type: str = "original", preprocessing: Mapping[str, object] | None = None
) -> Protocol:
    feature_set = {"regions": ["gland"], "classes": {class_name: []}, "filters": [{"type": filter_type}]}
    return Protocol.from_dict({"features": [feature_set], "preprocessing": preprocessing or {}})


if __name__ == "__main__":
    gc.set_threshold(100_000)  # The compiler allocates many objects, and few of them are garbage.
    for argument in sys.argv[1:]:
        run_task(argument)
