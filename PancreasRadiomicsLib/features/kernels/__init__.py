"""Support for numba kernels: compilation, caching, SIMD vectors, threads and voxel layouts."""
