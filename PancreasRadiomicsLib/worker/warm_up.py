"""Runs the panel's common operations on small synthetic inputs, so that a user's first one is not slower.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import TYPE_CHECKING

import numpy as np

from ..images.geometry import Grid, Volume
from ..results import ProgressCallback

if TYPE_CHECKING:
    from ..images.phantoms import Phantom

_GRID = Grid((32, 48, 48), (1.5, 1.0, 1.0), (-24.0, -24.0, -24.0))


def prepare_kernels(progress: ProgressCallback | None = None) -> None:
    """Compile every kernel into the disk cache, so that no later job waits for the compiler."""
    from ..features.warm_up import compile_kernels
    from ..modelling.warm_up import compile_training_kernels

    compile_kernels(progress)
    compile_training_kernels()
    for name in WARM_UP_TASKS:
        run_warm_up_task(name)


def run_warm_up_task(name: str) -> None:
    """Import the modules and load the kernels of one of `WARM_UP_TASKS`."""
    WARM_UP_TASKS[name]()


@cache
def _make_phantom() -> "Phantom":
    from ..images.phantoms import make_phantom

    return make_phantom(phases=("venous",), spacing_mm=(3.0, 3.0, 3.0))


def _extract_phantom(protocol_name: str) -> None:
    from ..workflows.extraction.extract import extract

    extract(_make_phantom().image(), _make_phantom().segmentation(), protocol_name)


def _measure_phantom() -> None:
    from ..workflows.prediction.case_report import compute_key_measurements, load_report_case

    inputs = {"image": _make_phantom().image(), "segmentation": _make_phantom().segmentation()}
    compute_key_measurements(*load_report_case(inputs, None))


def _make_image(*, is_tube: bool) -> Volume:
    """Return enhancing tissue with a 6 mm duct along x, or a 24 mm cyst with a nodule, at the origin."""
    positions_mm = _GRID.to_patient(np.moveaxis(np.indices(_GRID.shape), 0, -1))
    if is_tube:
        is_fluid = np.linalg.norm(positions_mm[..., 1:], axis=-1) < 3
    else:
        is_nodule = np.linalg.norm(positions_mm - (9, 0, 0), axis=-1) < 4
        is_fluid = (np.linalg.norm(positions_mm, axis=-1) < 12) & ~is_nodule
    noise_hu = np.random.default_rng(0).normal(0, 8, _GRID.shape)
    return Volume((np.where(is_fluid, 10, 110) + noise_hu).astype(np.int16), _GRID)


def _segment_cyst() -> None:
    from ..segmentation.cyst import segment_cyst_volume

    segment_cyst_volume(_make_image(is_tube=False), (0.0, 0.0, 0.0))


def _trace_duct() -> None:
    from ..segmentation.duct import trace_duct_volume

    trace_duct_volume(_make_image(is_tube=True), (-12.0, 0.0, 0.0), (12.0, 0.0, 0.0))


#: In the order in which users need them. Each is a request of its own, so that a user's can run in between.
WARM_UP_TASKS: dict[str, Callable[[], None]] = {
    "key measurements": _measure_phantom,
    "cyst": _segment_cyst,
    "lesion features": partial(_extract_phantom, "ipmn-risk"),
    "gland features": partial(_extract_phantom, "whole-pancreas"),
    "duct": _trace_duct,
}
