"""Variants that replace the masks.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace

from ..features.variant import Variant
from ..images.case import CasePhase
from ..images.geometry import Patch

#: Takes a phase in LPS order, in which `array[k]` is an axial slice, and returns new masks for it.
type MaskFunction = Callable[[CasePhase], Mapping[str, Patch]]


@dataclass(frozen=True, eq=False)
class CachedMaskPerturbation:
    """A `features.variant.MaskPerturbation` for one case. It caches its masks, for notes and thumbnails."""

    perturb: MaskFunction
    _cache: dict[str, tuple[CasePhase, dict[str, Patch]]] = field(default_factory=dict, repr=False)

    def __call__(self, phase: str, case_phase: CasePhase) -> dict[str, Patch]:
        if phase not in self._cache or self._cache[phase][0] is not case_phase:
            self._cache[phase] = case_phase, apply_in_lps_order(self.perturb, case_phase)
        return self._cache[phase][1]

    def get_original_and_perturbed(self, phase: str, case_phase: CasePhase) -> tuple[CasePhase, CasePhase]:
        """Return the phase in LPS order, with the original and the perturbed masks.

        The phase of the last call is used if there was one, and otherwise `case_phase`.
        """
        original = self._cache[phase][0] if phase in self._cache else case_phase
        perturbed = replace(original, masks=self(phase, original))
        return original.to_lps_order(), perturbed.to_lps_order()


def make_mask_variant(perturb: MaskFunction) -> Variant:
    """Return the variant whose masks are those that `perturb` returns."""
    return Variant(perturb_masks=CachedMaskPerturbation(perturb))


def apply_in_lps_order(perturb: MaskFunction, case_phase: CasePhase) -> dict[str, Patch]:
    """Call `perturb` on the phase in LPS order, and return the masks in the phase's own order."""
    inverse_order = case_phase.grid.get_lps_order().invert()
    lps_phase = case_phase.to_lps_order()
    return {
        role: lps_phase.grid.reorder_patch(mask, inverse_order) if mask.array.size else mask.crop_to_nonzero()
        for role, mask in perturb(lps_phase).items()
    }
