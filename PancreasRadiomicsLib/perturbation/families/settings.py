"""Perturbations of the protocol's settings: bin width and voxel spacing."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product
from typing import Annotated, Literal, override

from ...features.variant import Variant
from ...protocol.perturbations import Perturbation, Spacing
from ...protocol.schema import Between
from ...protocol.settings import Protocol


@dataclass(frozen=True)
class BinWidth(Perturbation):
    """Each bin width at the protocol's spacing and, if `spacing_mm` is set, at that spacing too."""

    title = "Bin width"

    type: Literal["bin-width"] = "bin-width"
    widths: tuple[Annotated[float, Between(1e-12, 1e12)], ...] = (5.0, 10.0, 25.0, 50.0, 75.0)

    changes_settings = True

    @override
    def build_variants(self, protocol: Protocol, seed: tuple[int, ...]) -> Iterator[tuple[str, Variant]]:
        textures = {feature_set.texture or protocol.texture for feature_set in protocol.features}
        # The protocol's own width is represented by None, so that it is extracted only once.
        widths: list[float | None] = [
            width
            for width in self.widths
            if any(texture.bin_count is not None or texture.bin_width != width for texture in textures)
        ]
        if len(widths) < len(self.widths) or not self.widths:
            widths.insert(0, None)
        return _combine_settings(protocol, self.spacing_mm, widths)


@dataclass(frozen=True)
class Resampling(Perturbation):
    """The protocol's spacing against `spacing_mm`."""

    title = "Resampling"

    type: Literal["resampling"] = "resampling"
    spacing_mm: Spacing = (1.0, 1.0, 1.0)

    changes_settings = True

    @override
    def build_variants(self, protocol: Protocol, seed: tuple[int, ...]) -> Iterator[tuple[str, Variant]]:
        return _combine_settings(protocol, self.spacing_mm, [None])


def _combine_settings(
    protocol: Protocol, spacing_mm: Spacing | None, widths: list[float | None]
) -> Iterator[tuple[str, Variant]]:
    """Yield each bin width at the protocol's spacing and at `spacing_mm`. None is the protocol's value."""
    spacings = [None] if spacing_mm in (None, protocol.preprocessing.spacing_mm) else [None, spacing_mm]
    for spacing, width in product(spacings, widths):
        name_parts = [f"bin width {width:g}"] if width else []
        name_parts += [" x ".join(f"{step:g}" for step in spacing) + " mm"] if spacing else []
        yield " at ".join(name_parts), Variant(bin_width=width, spacing_mm=spacing)
