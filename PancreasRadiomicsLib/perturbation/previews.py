"""Perturbed images and masks, and refined masks, for display in Slicer."""

from dataclasses import replace

from ..errors import make_unknown_name_error
from ..images.case import Case, CasePhase
from ..images.geometry import Volume
from ..images.masks import to_mask_volume
from ..images.regions import build_region_mask
from ..protocol.settings import Protocol
from .families.dilation import GrowShrink, RandomContour
from .variants import add_case_readers, build_variants


def compute_variant_volumes(
    case: Case, protocol: Protocol, family: str, variant: str, seed: int = 0, phase: str | None = None
) -> tuple[Volume | None, dict[str, Volume]]:
    """Return the voxels that one variant measures: the image around its largest region, and each mask."""
    from ..features.preprocessing import prepare_region

    named_variants = build_variants(case, add_case_readers(case, protocol), seed)
    variants = {f"{named.family}: {named.name}": named.variant for named in named_variants}
    label = f"{family}: {variant}"
    if label not in variants:
        raise make_unknown_name_error("variant", label, variants, "variant")
    phase, case_phase = _select_phase(case, phase)
    regions = {
        region: prepared
        for region in protocol.group_sets_by_region(phase)
        if (prepared := prepare_region(case_phase, region, protocol, variants[label], phase)) is not None
    }
    images = [
        Volume(prepared.image.array, prepared.grid.crop(prepared.image.box))
        for prepared in regions.values()
        if prepared.image is not None
    ]
    masks = {region: to_mask_volume(prepared.mask, prepared.grid) for region, prepared in regions.items()}
    return max(images, key=lambda image: image.array.size, default=None), masks


def compute_perturbed_masks(
    case: Case, protocol: Protocol, seed: int = 0, phase: str | None = None
) -> dict[str, Volume]:
    """Return each region under each of the protocol's mask variants, with keys such as "lesion: grow 1 px".

    If none applies to the case, the default `grow-shrink` and `random-contour` families are used.
    """
    fallback_protocol = replace(protocol, perturbations=(GrowShrink(), RandomContour()))
    masks = _compute_variant_masks(case, add_case_readers(case, protocol), seed, phase)
    return masks or _compute_variant_masks(case, fallback_protocol, seed, phase)


def compute_refined_mask(case: Case, role: str = "lesion", phase: str | None = None) -> Volume:
    """Move the mask of `role` to the edge in the image. See `segmentation.active_contour.refine_mask`."""
    from ..segmentation.active_contour import refine_mask

    case_phase = _select_phase(case, phase)[1].to_lps_order()
    return to_mask_volume(refine_mask(case_phase, role), case_phase.grid)


def _compute_variant_masks(case: Case, protocol: Protocol, seed: int, phase: str | None) -> dict[str, Volume]:
    phase, case_phase = _select_phase(case, phase)
    volumes = {}
    for named in build_variants(case, protocol, seed):
        masks = named.variant.perturb_masks(phase, case_phase) if named.variant.perturb_masks else {}
        for region in protocol.group_sets_by_region(phase):
            if (mask := build_region_mask(region, masks, case_phase.grid)) is not None:
                volumes[f"{region}: {named.name}"] = to_mask_volume(mask, case_phase.grid)
    return volumes


def _select_phase(case: Case, phase: str | None) -> tuple[str, CasePhase]:
    """Return `phase` if the case has it, and otherwise the last phase, which usually shows a lesion best."""
    key = phase if phase is not None and phase in case.phases else list(case.phases)[-1]
    return key, case.phases[key]
