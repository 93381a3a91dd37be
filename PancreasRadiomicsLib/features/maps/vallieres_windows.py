"""Maps of the classes that follow Vallieres' toolbox."""

from collections.abc import Iterator

import numpy as np

from ...images.geometry import Array
from ..texture.size_matrices import GLRLM_FEATURES, GLSZM_FEATURES
from ..texture.vallieres import compute_toolbox_variances, get_level_count, quantise_sample, rename_features
from .firstorder_windows import compute_firstorder_windows
from .glcm_windows import compute_glcm_windows
from .neighbour_windows import (
    MatrixCounter,
    compute_ngtdm_windows,
    describe_size_matrices,
    get_run_capacity,
    make_run_counter,
    make_zone_counter,
)
from .windows import Windows, WindowValues


def compute_vhist_windows(windows: Windows) -> Iterator[WindowValues]:
    """Map the class `vhist`."""
    return compute_firstorder_windows(_quantise_windows(windows))


def compute_vglcm_windows(windows: Windows) -> Iterator[WindowValues]:
    """Map the class `vglcm`."""
    return compute_glcm_windows(_quantise_windows(windows))


def compute_vngtdm_windows(windows: Windows) -> Iterator[WindowValues]:
    """Map the class `vngtdm`."""
    return compute_ngtdm_windows(_quantise_windows(windows))


def compute_vglrlm_windows(windows: Windows) -> Iterator[WindowValues]:
    """Map the class `vglrlm`."""
    quantised = _quantise_windows(windows)
    level_count = get_level_count(windows.sample)
    return _map_with_variances("vglrlm", GLRLM_FEATURES, quantised, make_run_counter(quantised), level_count)


def compute_vglszm_windows(windows: Windows) -> Iterator[WindowValues]:
    """Map the class `vglszm`."""
    quantised = _quantise_windows(windows)
    level_count = get_level_count(windows.sample)
    return _map_with_variances("vglszm", GLSZM_FEATURES, quantised, make_zone_counter(quantised), level_count)


def _quantise_windows(windows: Windows) -> Windows:
    return windows.with_sample(quantise_sample(windows.sample))


def _map_with_variances(
    class_name: str, names: tuple[str, ...], windows: Windows, count_matrices: MatrixCounter, level_count: int
) -> Iterator[WindowValues]:
    def describe_batch(centres: Array) -> WindowValues:
        matrices = count_matrices(centres)
        is_defined = matrices.cell_counts > 0
        variances = np.full((2, centres.size), np.nan)
        variances[:, is_defined] = compute_toolbox_variances(matrices.select(is_defined), level_count)
        values = describe_size_matrices(windows, names, matrices, centres.size)
        return rename_features(class_name, values, list(variances))

    return windows.map_batches(describe_batch, get_run_capacity(windows))
