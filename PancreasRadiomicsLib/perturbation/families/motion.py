"""Rigid motions of the image and the masks together, in the axial plane."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Literal, override

from ...errors import InputError
from ...features.variant import Variant
from ...protocol.perturbations import Perturbation
from ...protocol.schema import Between
from ...protocol.settings import Protocol

MAX_SHIFT_VALUES = 20


@dataclass(frozen=True)
class Shift(Perturbation):
    """Translations by every pair (x, y) of these fractions of a voxel."""

    title = "Shift"

    type: Literal["shift"] = "shift"
    voxels: tuple[Annotated[float, Between(-1, 1)], ...] = (0.25, 0.5, 0.75)

    def __post_init__(self) -> None:
        if len(self.voxels) > MAX_SHIFT_VALUES:
            raise InputError(
                f"The setting 'voxels' of a shift has {len(self.voxels)} values, and the limit is "
                f"{MAX_SHIFT_VALUES}",
                code="limit_exceeded",
                remedy="give fewer, since every pair of them is a variant",
                parameter="protocol",
                value=len(self.voxels),
            )

    @override
    def build_variants(self, protocol: Protocol, seed: tuple[int, ...]) -> Iterator[tuple[str, Variant]]:
        for x, y in product(self.voxels, repeat=2):
            yield f"shift x {x:g} y {y:g}", Variant(shift_voxels=(x, y))


@dataclass(frozen=True)
class Rotation(Perturbation):
    """Rotations about the centre of the region's bounding box."""

    title = "Rotation"

    type: Literal["rotation"] = "rotation"
    degrees: tuple[Annotated[float, Between(-180, 180)], ...] = (-9.0, -6.0, -3.0, 3.0, 6.0, 9.0)

    @property
    def largest_rotation_degrees(self) -> float:
        return max(map(abs, self.degrees), default=0.0)

    @override
    def build_variants(self, protocol: Protocol, seed: tuple[int, ...]) -> Iterator[tuple[str, Variant]]:
        for degrees in self.degrees:
            yield f"rotate {degrees:g}", Variant(rotation_degrees=degrees)
