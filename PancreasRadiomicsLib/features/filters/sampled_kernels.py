"""Separable convolution with IBSI's boundary conditions, and pooling over right-angle rotations."""

from collections import Counter
from collections.abc import Iterator, Sequence
from functools import reduce
from itertools import permutations, product

import numpy as np
from scipy.ndimage import convolve1d

from ...images.geometry import Array, Box, Padding, Patch
from ...protocol.kernel_filters import Edge, Pooling

#: Odd-length taps for each array axis or, in 2D, for the last two.
SeparableKernel = tuple[tuple[float, ...], ...]

PADDING_MODES: dict[Edge, Padding] = {
    "mirror": "symmetric",
    "nearest": "edge",
    "zero": "constant",
    "wrap": "wrap",
}


def convolve_cascade(image: Patch, box: Box, kernels: Sequence[SeparableKernel], edge: Edge) -> Array:
    """Apply the kernels in turn, each with the boundary condition, and return the result over `box`."""
    *previous_kernels, kernel = kernels
    if previous_kernels:
        input_box = get_input_box(kernel, image, box, edge)
        image = Patch(convolve_cascade(image, input_box, previous_kernels, edge), input_box.start)
    values = image.take(box.pad(_get_radii(kernel)), PADDING_MODES[edge])
    for axis, taps in enumerate(kernel, 3 - len(kernel)):
        valid = slice(len(taps) // 2, len(taps) // 2 + box.shape[axis])
        values = convolve1d(values, taps, axis, output=float)[(slice(None),) * axis + (valid,)]
    return np.ascontiguousarray(values)


def convolve_pooled(
    image: Patch, box: Box, kernels: Sequence[SeparableKernel], edge: Edge, pooling: Pooling
) -> Array:
    """Like `convolve_cascade`, pooled over the kernels' rotations. Equal rotations are computed once."""
    if pooling == "none":
        return convolve_cascade(image, box, kernels, edge)
    rotations = Counter(zip(*map(_iter_rotations, kernels), strict=True))
    responses = (convolve_cascade(image, box, rotation, edge) for rotation in rotations)
    if pooling == "max":
        return reduce(np.maximum, responses)
    weights = (count * (1 / rotations.total()) for count in rotations.values())
    return reduce(np.add, map(np.multiply, weights, responses))


def get_input_box(kernel: SeparableKernel, image: Patch, box: Box, edge: Edge) -> Box:
    """Return the voxels that `kernel` reads to fill `box`, except those that padding provides."""
    input_box = box.pad(_get_radii(kernel))
    return input_box if edge == "wrap" else input_box.intersect(image.box)


def make_box_kernel(size: int, dimensions: int) -> SeparableKernel:
    """Return the kernel that sums a square or cube."""
    return ((1.0,) * size,) * dimensions


def _get_radii(kernel: SeparableKernel) -> list[int]:
    return [0] * (3 - len(kernel)) + [len(taps) // 2 for taps in kernel]


def _iter_rotations(kernel: SeparableKernel) -> Iterator[SeparableKernel]:
    """Permute and reverse the axes in every way that is not a reflection."""
    for order, signs in product(permutations(range(len(kernel))), product((1, -1), repeat=len(kernel))):
        if np.linalg.det(np.diag(signs)[list(order)]) > 0:
            yield tuple(kernel[axis][:: signs[axis]] for axis in order)
