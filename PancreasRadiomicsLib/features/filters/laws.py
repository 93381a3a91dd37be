"""IBSI's Laws filters: responses, pooling over rotations, and texture energy."""

from collections.abc import Iterator
from math import hypot
from textwrap import wrap

import numpy as np

from ...images.geometry import Array, Box, Patch, Vector
from ...protocol.kernel_filters import LAWS_KERNELS, LawsFilter
from .sampled_kernels import convolve_cascade, convolve_pooled, get_input_box, make_box_kernel


def filter_box(image: Patch, box: Box, _spacing_mm: Vector, settings: LawsFilter) -> Iterator[Array]:
    """Yield each kernel's response or energy. Kernels are normalised to unit length."""
    for name in settings.kernels:
        kernel = tuple(LAWS_KERNELS[part] for part in reversed(wrap(name, 2)))
        norm = np.prod([hypot(*taps) for taps in kernel])
        if settings.energy_voxels is None:
            yield convolve_pooled(image, box, [kernel], settings.edge, settings.pooling) / norm
            continue
        window_size = 2 * settings.energy_voxels + 1
        window = make_box_kernel(window_size, len(kernel))
        input_box = get_input_box(window, image, box, settings.edge)
        response = np.abs(convolve_pooled(image, input_box, [kernel], settings.edge, settings.pooling))
        sums = convolve_cascade(Patch(response, input_box.start), box, [window], settings.edge)
        yield sums / (norm * window_size ** len(kernel))
