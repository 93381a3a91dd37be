"""The decorators that compile kernels with numba, on first use, through the disk cache.

Prefer the kinds that cannot allocate: the caller passes in the output and scratch arrays. They compile in
about half the time and have less call overhead, because numba generates no reference counting for them.
"""

from collections.abc import Callable
from typing import Any

import numba
import numpy as np

from .cache import KernelCache

#: A numba dispatcher. Its arguments and results have numba's types, which Python's cannot describe.
type Kernel = Any

# glibc returns freed arrays to the system until it has seen a larger one freed, and faulting their pages in
# again takes a quarter of an extraction. This array is never written to, so it costs nothing.
np.empty(31 * 2**20, np.uint8)


def jit_kernel(function: Callable[..., object]) -> Kernel:
    """Compile a kernel that may allocate arrays. It releases the GIL."""
    return _make_cached_kernel(function, nogil=True)


def jit_inplace_kernel(function: Callable[..., object]) -> Kernel:
    """Compile a kernel that allocates nothing. It releases the GIL."""
    return _make_cached_kernel(function, nogil=True, _nrt=False)


def jit_short_kernel(function: Callable[..., object]) -> Kernel:
    """Compile a kernel that allocates nothing and holds the GIL: reacquiring it would take longer."""
    return _make_cached_kernel(function, _nrt=False)


def jit_reduction_kernel(function: Callable[..., object]) -> Kernel:
    """Compile like `jit_short_kernel`, and allow sums to be reassociated so that they vectorise."""
    return _make_cached_kernel(function, _nrt=False, fastmath={"reassoc", "nsz"})


def jit_helper(function: Callable[..., object]) -> Kernel:
    """Compile a function that allocates nothing and that only kernels call. It is cached within them."""
    options = {"no_cpython_wrapper": True, "no_cfunc_wrapper": True, "_nrt": False}
    return numba.njit(error_model="numpy", **options)(function)


def _make_cached_kernel(function: Callable[..., object], **options: object) -> Kernel:
    kernel = numba.njit(error_model="numpy", no_cfunc_wrapper=True, **options)(function)
    # numba has no public way to replace a dispatcher's cache.
    kernel._cache = KernelCache(function)
    return kernel
