"""One perturbed repetition of an extraction."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass

from ..images.case import CasePhase
from ..images.geometry import Index, Patch

#: Takes the phase key, a float64 crop of the image and the first voxel of the unperturbed region's bounding
#: box, and returns the noisy crop. A voxel's noise must depend only on its offset from that first voxel.
#: A function whose attribute `is_pointwise` is true reads no other voxel, and may be given smaller crops.
NoiseFunction = Callable[[str, Patch, Index], Patch]
#: Takes the phase key and the phase, and returns the masks that replace `CasePhase.masks`.
MaskPerturbation = Callable[[str, CasePhase], Mapping[str, Patch]]


@dataclass(frozen=True)
class Variant:
    """How one extraction differs from the protocol's own. Equal variants are computed once.

    `add_noise` and `perturb_masks` receive the phase in the protocol's orientation, before resampling. Shift
    and rotation move the image and masks together in the axial plane, in the resampling's interpolation.
    """

    bin_width: float | None = None
    #: (x, y, z). Replaces the protocol's spacing.
    spacing_mm: tuple[float, float, float] | None = None
    #: (x, y), in voxels of the resampled grid.
    shift_voxels: tuple[float, float] = (0.0, 0.0)
    #: About the centre of the unperturbed region's bounding box.
    rotation_degrees: float = 0.0
    add_noise: NoiseFunction | None = None
    perturb_masks: MaskPerturbation | None = None
