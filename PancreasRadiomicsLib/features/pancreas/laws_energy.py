"""The means of Laws' 14 energy maps over a region, at three scales. `definitions/laws.toml` defines them.

The `laws` filter produces such maps as images. This class needs only their means, so it stores no map and
filters only the region's pixels.
"""

import numpy as np

from ...images.geometry import Array
from ...protocol.catalogue import get_feature_class
from ...protocol.kernel_filters import LAWS_KERNELS
from ..kernels.jit import jit_helper, jit_kernel
from ..preprocessing import PreparedRegion
from ..sample import FeatureValues

#: For each scale, the outer weight of the 3-tap kernel that averages over that many pixels.
_SIDE_WEIGHTS = {1: 0.0, 2: 1 / 4, 3: 1 / 3}
_KERNEL_NORMS = np.linalg.norm([LAWS_KERNELS[f"{letter}5"] for letter in "LESRW"], axis=1)


def compute_laws_energy_features(prepared: PreparedRegion) -> FeatureValues:
    """Compute Laws-1 to Laws-14 at each scale, from the axial slices of the unfiltered image."""
    assert prepared.image is not None
    feature_class = get_feature_class("laws")
    margin = feature_class.reach_voxels
    mask = prepared.mask.array
    image = prepared.image.take(prepared.mask.box.pad((0, margin, margin)), "edge")
    totals = np.zeros((len(_SIDE_WEIGHTS), 5, 5))
    row_extents = _compute_slice_extents(mask, projection_axis=2)
    column_extents = _compute_slice_extents(mask, projection_axis=1)
    for k in np.flatnonzero(mask.any(axis=(1, 2))):
        top, bottom = row_extents[k]
        left, right = column_extents[k]
        slice_image = image[k, top : bottom + 2 * margin, left : right + 2 * margin].astype(float, order="C")
        slice_mask = mask[k, top:bottom, left:right].copy()
        for total, (scale, side_weight) in zip(totals, _SIDE_WEIGHTS.items(), strict=True):
            smoothed = _smooth_slice(slice_image, side_weight) if side_weight else slice_image
            _add_energies(smoothed, slice_mask, margin, scale, total)
    denominators = 2 * np.outer(_KERNEL_NORMS, _KERNEL_NORMS) * np.count_nonzero(mask)
    means = (totals + totals.transpose(0, 2, 1)) / denominators
    rows, columns = np.triu_indices(5)
    return dict(zip(feature_class.features, means[:, rows[1:], columns[1:]].ravel().tolist(), strict=True))


def _compute_slice_extents(mask: Array, projection_axis: int) -> list[list[int]]:
    """Return the start and stop index of each slice's projection along `projection_axis`."""
    projection = np.asarray(mask.any(axis=projection_axis))
    starts = projection.argmax(axis=1)
    stops = projection.shape[1] - projection[:, ::-1].argmax(axis=1)
    return np.column_stack([starts, stops]).tolist()


@jit_kernel
def _smooth_slice(image: Array, side_weight: float) -> Array:
    """Filter both axes with (w, 1 - 2 w, w), where w is `side_weight`. Border pixels are uninitialised."""
    row_count, column_count = image.shape
    centre_weight = 1 - 2 * side_weight
    smoothed = np.empty((row_count, column_count))
    line = np.empty(column_count)
    for row in range(row_count - 2):
        for x in range(column_count):
            line[x] = side_weight * (image[row, x] + image[row + 2, x]) + centre_weight * image[row + 1, x]
        for x in range(column_count - 2):
            smoothed[row + 1, x + 1] = side_weight * (line[x] + line[x + 2]) + centre_weight * line[x + 1]
    return smoothed


@jit_kernel
def _add_energies(image: Array, mask: Array, margin: int, step: int, totals: Array) -> None:
    """Add to `totals` each region pixel's absolute responses to the 25 kernels, whose taps are `step` apart.

    For each row, the 5 vertical responses of a column are computed once and shared by the pixels that read
    it.
    """
    vertical_responses = np.empty((image.shape[1], 5))
    for row in range(mask.shape[0]):
        top = row + margin - 2 * step
        next_column = 0
        for column in range(mask.shape[1]):
            if not mask[row, column]:
                continue
            left = column + margin - 2 * step
            for x in range(max(next_column, left), left + 4 * step + 1):
                responses = _apply_kernels(image, top, x, step)
                for vertical in range(5):
                    vertical_responses[x, vertical] = responses[vertical]
            next_column = left + 4 * step + 1
            for vertical in range(5):
                responses = _apply_kernels(vertical_responses, left, vertical, step)
                for horizontal in range(5):
                    totals[vertical, horizontal] += abs(responses[horizontal])


@jit_helper
def _apply_kernels(array: Array, row: int, column: int, step: int) -> tuple[float, ...]:
    """Apply L5, E5, S5, R5 and W5 along axis 0. Each is even or odd, so they share sums and differences."""
    x0 = array[row, column]
    x1 = array[row + step, column]
    x2 = array[row + 2 * step, column]
    x3 = array[row + 3 * step, column]
    x4 = array[row + 4 * step, column]
    even_sum = x0 + x4 + 6 * x2
    odd_sum = 4 * (x1 + x3)
    outer_difference = x4 - x0
    inner_difference = 2 * (x3 - x1)
    return (
        even_sum + odd_sum,
        outer_difference + inner_difference,
        2 * x2 - (x0 + x4),
        even_sum - odd_sum,
        outer_difference - inner_difference,
    )
