"""Dilation and erosion of the masks' axial contours."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Annotated, Literal, override

from ...features.variant import Variant
from ...protocol.perturbations import Perturbation, RepeatCount
from ...protocol.schema import Between
from ...protocol.settings import Protocol
from ..contours import dilate_masks, dilate_masks_randomly
from ..mask_variants import make_mask_variant

_RadiusPixels = Annotated[int, Between(1, 10)]


@dataclass(frozen=True)
class GrowShrink(Perturbation):
    """Every axial contour dilated, and eroded, by a disc of each radius."""

    title = "Dilation and erosion"

    type: Literal["grow-shrink"] = "grow-shrink"
    pixels: tuple[_RadiusPixels, ...] = (1,)

    perturbs_masks = True

    @override
    def build_variants(self, protocol: Protocol, seed: tuple[int, ...]) -> Iterator[tuple[str, Variant]]:
        for radius in self.pixels:
            yield f"grow {radius} px", make_mask_variant(partial(dilate_masks, pixels=radius))
            yield f"shrink {radius} px", make_mask_variant(partial(dilate_masks, pixels=-radius))


@dataclass(frozen=True)
class RandomContour(Perturbation):
    """Each axial contour dilated, eroded or left unchanged at random, by 1 to `max_pixels` pixels."""

    title = "Random contour"

    type: Literal["random-contour"] = "random-contour"
    max_pixels: _RadiusPixels = 4
    repeats: RepeatCount = 2

    perturbs_masks = True

    @override
    def build_variants(self, protocol: Protocol, seed: tuple[int, ...]) -> Iterator[tuple[str, Variant]]:
        for repeat in range(1, self.repeats + 1):
            perturb = partial(dilate_masks_randomly, max_pixels=self.max_pixels, seed=(*seed, repeat))
            yield f"random {repeat}", make_mask_variant(perturb)
