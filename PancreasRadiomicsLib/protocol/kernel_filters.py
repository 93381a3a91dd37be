"""Settings of the filters that follow IBSI 2.

Kernels, bands and Riesz orders are named along x, then y, then z. A 2D filter works within each axial slice.
"""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Annotated, Literal

from ..errors import InputError, make_unknown_name_error
from .filter_base import Filter
from .schema import Between

#: The boundary condition: symmetric, nearest-value, zero or periodic padding.
Edge = Literal["mirror", "nearest", "zero", "wrap"]
#: How the responses to a kernel's rotations are combined.
Pooling = Literal["none", "max", "average"]
Dimensions = Annotated[int, Between(2, 3)]
LengthMm = Annotated[float, Between(0.01, 50)]
CutoffSigmas = Annotated[float, Between(1, 10)]
#: The order of a Riesz transform along x, y and, in 3D, z. Empty for no transform.
RieszOrders = tuple[Annotated[int, Between(0, 4)], ...]

LAWS_KERNELS = {
    "L3": (1, 2, 1),
    "E3": (-1, 0, 1),
    "S3": (-1, 2, -1),
    "L5": (1, 4, 6, 4, 1),
    "E5": (-1, -2, 0, 2, 1),
    "S5": (-1, 0, 2, 0, -1),
    "R5": (1, -4, 6, -4, 1),
    "W5": (-1, 2, 0, -2, 1),
}
#: Tabulated because Slicer has no PyWavelets.
_WAVELET_TAP_COUNTS = {
    "haar": 2,
    **{f"db{order}": 2 * order for order in range(1, 11)},
    **{f"sym{order}": 2 * order for order in range(2, 11)},
    **{f"coif{order}": 6 * order for order in range(1, 6)},
}


@dataclass(frozen=True)
class MeanFilter(Filter):
    """The mean over a square or cube with sides of `size_voxels`."""

    title = "Mean filter"

    type: str = "mean"
    size_voxels: Annotated[int, Between(1, 99)] = 3
    dimensions: Dimensions = 3
    edge: Edge = "mirror"

    def __post_init__(self) -> None:
        if self.size_voxels % 2 == 0:
            raise InputError(
                f"The mean filter has no centre with size_voxels = {self.size_voxels}",
                code="invalid_value",
                remedy="use an odd size",
                value=self.size_voxels,
            )

    def get_image_names(self) -> tuple[str, ...]:
        return (f"mean-{self.size_voxels}-{self.dimensions}D",)

    def get_margin_voxels(self, spacing_mm: Sequence[float]) -> tuple[int, ...]:
        return (self.size_voxels // 2,) * len(spacing_mm)


@dataclass(frozen=True)
class IbsiLogFilter(Filter):
    """IBSI's Laplacian of Gaussian: per squared voxel, and not multiplied by sigma squared as `log` is."""

    title = "Laplacian of Gaussian (IBSI)"
    image_prefixes = ("log-ibsi",)

    type: str = "ibsi_log"
    sigma_mm: tuple[LengthMm, ...] = (1.0,)
    cutoff_sigmas: CutoffSigmas = 4.0
    dimensions: Dimensions = 3
    edge: Edge = "mirror"
    riesz: RieszOrders = ()

    def __post_init__(self) -> None:
        _check_riesz_orders(self.riesz, self.dimensions)

    def get_image_names(self) -> tuple[str, ...]:
        suffix = f"{self.dimensions}D{_format_riesz_orders(self.riesz)}"
        return tuple(f"log-ibsi-sigma-{_format_number(sigma)}-mm-{suffix}" for sigma in self.sigma_mm)

    def get_kernel_radius(self, sigma_voxels: float) -> int:
        """Return the number of taps on each side of the centre of the Laplacian of Gaussian."""
        return math.floor(self.cutoff_sigmas * sigma_voxels + 0.5)

    def get_margin_voxels(self, spacing_mm: Sequence[float]) -> tuple[int, ...]:
        # A Riesz transform gives the kernel polynomial tails, which are kept to twice the radius.
        factor = 2 if self.riesz else 1
        sigma_mm = max(self.sigma_mm, default=0)
        return tuple(factor * self.get_kernel_radius(sigma_mm / step) for step in spacing_mm)


@dataclass(frozen=True)
class LawsFilter(Filter):
    """Responses to products of Laws' kernels: two, such as `L5E5`, in 2D, or three in 3D."""

    title = "Laws filter"

    type: str = "laws"
    kernels: tuple[str, ...] = ("L5E5",)
    pooling: Pooling = "none"
    #: If set, the image is the texture energy: the mean absolute response within this many voxels.
    energy_voxels: Annotated[int, Between(0, 49)] | None = None
    edge: Edge = "mirror"

    def __post_init__(self) -> None:
        for name in self.kernels:
            if not re.fullmatch(f"({'|'.join(LAWS_KERNELS)}){{2,3}}", name):
                raise InputError(
                    f"Unknown Laws kernel {name[:20]!r}",
                    code="unknown_name",
                    remedy=f"join two or three of {', '.join(LAWS_KERNELS)}, as in L5E5",
                    value=name[:20],
                )

    def get_image_names(self) -> tuple[str, ...]:
        energy = "" if self.energy_voxels is None else f"-energy{self.energy_voxels}"
        return tuple(f"laws-{name}{_format_pooling(self.pooling)}{energy}" for name in self.kernels)

    def get_margin_voxels(self, spacing_mm: Sequence[float]) -> tuple[int, ...]:
        return (2 + (self.energy_voxels or 0),) * len(spacing_mm)


@dataclass(frozen=True)
class IbsiWaveletFilter(Filter):
    """IBSI's undecimated wavelet bands at one level: two letters, such as `LH`, in 2D, or three in 3D."""

    title = "Wavelet (IBSI)"
    image_prefixes = ("wavelet-ibsi",)

    type: str = "ibsi_wavelet"
    wavelet: str = "coif1"
    bands: tuple[str, ...] = ("LLL", "LLH", "LHL", "LHH", "HLL", "HLH", "HHL", "HHH")
    level: Annotated[int, Between(1, 4)] = 1
    pooling: Pooling = "none"
    edge: Edge = "mirror"

    def __post_init__(self) -> None:
        if self.wavelet not in _WAVELET_TAP_COUNTS:
            raise make_unknown_name_error("wavelet", self.wavelet, _WAVELET_TAP_COUNTS)
        for band in self.bands:
            if not re.fullmatch("[LH]{2,3}", band):
                raise InputError(
                    f"Unknown wavelet band {band[:20]!r}",
                    code="unknown_name",
                    remedy="join two or three of L and H, as in LHL",
                    value=band[:20],
                )

    def get_image_names(self) -> tuple[str, ...]:
        prefix = f"wavelet-ibsi-{self.wavelet}-level{self.level}"
        return tuple(f"{prefix}-{band}{_format_pooling(self.pooling)}" for band in self.bands)

    def get_margin_voxels(self, spacing_mm: Sequence[float]) -> tuple[int, ...]:
        return (_WAVELET_TAP_COUNTS[self.wavelet] // 2 * (2**self.level - 1),) * len(spacing_mm)


@dataclass(frozen=True)
class GaborFilter(Filter):
    """The modulus of the response to a complex 2D Gabor kernel."""

    title = "Gabor filter"

    type: str = "gabor"
    sigma_mm: LengthMm = 5.0
    wavelength_mm: LengthMm = 4.0
    #: IBSI's gamma: the envelope's width along the wave's direction, divided by its width across it.
    aspect_ratio: Annotated[float, Between(0.1, 10)] = 1.0
    #: The wave's direction, from x towards y. With `pooling`, the first direction.
    angle_degrees: Annotated[float, Between(0, 360)] = 0.0
    pooling: Pooling = "none"
    #: With `pooling`, the number of directions, evenly spaced over 180 degrees.
    angle_count: Annotated[int, Between(1, 36)] = 4
    #: Average the responses in the axial, coronal and sagittal planes.
    orthogonal_planes: bool = False
    cutoff_sigmas: CutoffSigmas = 4.0
    edge: Edge = "mirror"

    def get_image_names(self) -> tuple[str, ...]:
        parts = [
            f"gabor-sigma-{_format_number(self.sigma_mm)}-mm",
            f"lambda-{_format_number(self.wavelength_mm)}-mm",
            f"gamma-{_format_number(self.aspect_ratio)}",
            f"theta-{_format_number(self.angle_degrees)}",
        ]
        if self.pooling != "none":
            parts.append(f"{self.pooling}{self.angle_count}")
        return ("-".join([*parts, "3D" if self.orthogonal_planes else "2D"]),)

    def get_margin_voxels(self, spacing_mm: Sequence[float]) -> tuple[int, ...]:
        radius_mm = self.cutoff_sigmas * self.sigma_mm / min(self.aspect_ratio, 1)
        radii = [math.floor(radius_mm / step + 0.5) for step in spacing_mm]
        return (radii[0] if self.orthogonal_planes else 0, *radii[1:])


@dataclass(frozen=True)
class SimoncelliFilter(Filter):
    """The band-pass images of Simoncelli's isotropic, non-separable wavelet."""

    title = "Simoncelli wavelet"

    type: str = "simoncelli"
    levels: tuple[Annotated[int, Between(1, 4)], ...] = (1,)
    dimensions: Dimensions = 3
    edge: Edge = "mirror"
    riesz: RieszOrders = ()

    def __post_init__(self) -> None:
        _check_riesz_orders(self.riesz, self.dimensions)

    def get_image_names(self) -> tuple[str, ...]:
        suffix = f"{self.dimensions}D{_format_riesz_orders(self.riesz)}"
        return tuple(f"simoncelli-level{level}-{suffix}" for level in self.levels)

    def get_kernel_radius(self, level: int) -> int:
        """Return the radius at which the kernel is truncated: 1.75 times the band's longest wavelength."""
        return 14 * 2 ** (level - 1)

    def get_margin_voxels(self, spacing_mm: Sequence[float]) -> tuple[int, ...]:  # noqa: ARG002
        radius = self.get_kernel_radius(max(self.levels, default=1))
        return (radius if self.dimensions == 3 else 0, radius, radius)

    @property
    def transforms_full_image(self) -> bool:
        return self.edge == "wrap"


def _check_riesz_orders(orders: RieszOrders, dimensions: int) -> None:
    if orders and (len(orders) != dimensions or not any(orders)):
        raise InputError(
            f"The setting 'riesz' is {list(orders[:4])} for a {dimensions}D filter",
            code="invalid_value",
            remedy=f"give {dimensions} orders that are not all 0, as in {[1, 0, 0][:dimensions]}",
            value=list(orders[:4]),
        )


def _format_number(value: float) -> str:
    return str(float(value)).replace(".", "-")


def _format_pooling(pooling: Pooling) -> str:
    return "" if pooling == "none" else f"-{pooling}"


def _format_riesz_orders(orders: RieszOrders) -> str:
    return f"-riesz{''.join(map(str, orders))}" if orders else ""
