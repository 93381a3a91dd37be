"""Settings of the filters that follow PyRadiomics' definitions. Importing it registers every filter."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Literal

from . import kernel_filters  # noqa: F401  (registers the IBSI filters)
from .filter_base import Filter
from .schema import Between, get_tagged_subclasses


def get_filter_classes() -> dict[str, type[Filter]]:
    """Map the `type` of every registered filter to its settings class."""
    return get_tagged_subclasses(Filter)


@dataclass(frozen=True)
class OriginalFilter(Filter):
    """The unfiltered image."""

    title = "Original image"

    type: str = "original"

    @property
    def is_local(self) -> bool:
        return True


@dataclass(frozen=True)
class LogFilter(Filter):
    """ITK's recursive Laplacian of Gaussian, multiplied by sigma squared."""

    title = "Laplacian of Gaussian"

    type: str = "log"
    sigma_mm: tuple[Annotated[float, Between(0.01, 50)], ...] = (1.0,)
    #: Name sigma 2 `log-sigma-2-mm-3D`, as PyRadiomics does when its file has `2` rather than `2.0`.
    bare_whole_numbers: bool = False

    def get_image_names(self) -> tuple[str, ...]:
        sigmas = (str(sigma).removesuffix(".0" * self.bare_whole_numbers) for sigma in self.sigma_mm)
        return tuple(f"log-sigma-{sigma.replace('.', '-')}-mm-3D" for sigma in sigmas)

    def get_margin_voxels(self, spacing_mm: Sequence[float]) -> tuple[int, ...]:
        return self.get_kernel_radii(max(self.sigma_mm, default=0), spacing_mm)

    @staticmethod
    def get_kernel_radii(sigma_mm: float, spacing_mm: Sequence[float]) -> tuple[int, ...]:
        """Return 12 sigma in voxels. The response decays by e^-1.39 per sigma, to below float32 rounding."""
        return tuple(math.ceil(12 * sigma_mm / step) for step in spacing_mm)

    @property
    def is_local(self) -> bool:
        return True


@dataclass(frozen=True)
class WaveletFilter(Filter):
    """PyRadiomics' undecimated wavelet bands. The first letter of a band is the filter along x."""

    title = "Wavelet"

    type: str = "wavelet"
    wavelet: str = "coif1"
    levels: Annotated[int, Between(1, 4)] = 1
    start_level: Annotated[int, Between(0, 4)] = 0
    #: An array axis to leave unfiltered, which gives 4 bands instead of 8.
    skip_axis: Annotated[int, Between(0, 2)] | None = None
    #: `wrap` is periodic padding, as in PyRadiomics.
    edge: Literal["mirror", "wrap"] = "mirror"

    def get_image_names(self) -> tuple[str, ...]:
        approximation, *details = map("".join, product("LH", repeat=3 if self.skip_axis is None else 2))
        prefixes = ["wavelet", *(f"wavelet{level}" for level in range(2, self.levels + 1))]
        detail_names = [f"{prefix}-{band}" for prefix in prefixes for band in details]
        return (*detail_names, f"{prefixes[-1]}-{approximation}")

    def get_margin_voxels(self, spacing_mm: Sequence[float]) -> tuple[int, ...]:
        # Slicer has no PyWavelets, so every wavelet but the default gets the radius of the longest one.
        radius = 3 if self.wavelet == "coif1" else 51
        return (radius * (self.levels + self.start_level),) * len(spacing_mm)

    @property
    def is_local(self) -> bool:
        return not self.requires_full_image


@dataclass(frozen=True)
class PointwiseFilter(Filter):
    """One of PyRadiomics' intensity transforms, which are scaled by the full image's largest magnitude."""

    title = "Intensity transform"
    image_prefixes = ("square", "squareroot", "logarithm", "exponential")

    type: str = "pointwise"
    function: Literal["square", "squareroot", "logarithm", "exponential"] = "square"

    def get_image_names(self) -> tuple[str, ...]:
        return (self.function,)

    @property
    def requires_full_image(self) -> bool:
        return True


@dataclass(frozen=True)
class GradientFilter(Filter):
    """The magnitude of the central-difference gradient."""

    title = "Gradient magnitude"

    type: str = "gradient"
    per_mm: bool = True

    def get_margin_voxels(self, spacing_mm: Sequence[float]) -> tuple[int, ...]:
        return (1,) * len(spacing_mm)


@dataclass(frozen=True)
class Lbp2dFilter(Filter):
    """PyRadiomics' LBP2D image: scikit-image's local binary pattern code of each pixel, slice by slice."""

    title = "Local binary pattern"
    image_prefixes = ("lbp",)

    type: str = "lbp2d"
    radius: Annotated[float, Between(0.1, 20)] = 1.0
    samples: Annotated[int, Between(1, 32)] = 8
    method: Literal["default", "ror", "uniform", "nri_uniform", "var"] = "uniform"
    slice_axis: Annotated[int, Between(0, 2)] = 0

    def get_image_names(self) -> tuple[str, ...]:
        return ("lbp-2D",)

    def get_margin_voxels(self, spacing_mm: Sequence[float]) -> tuple[int, ...]:
        return (math.ceil(self.radius) + 1,) * len(spacing_mm)
