"""The masks from which a case's radiographically inspired features are computed, for display over the CT."""

import numpy as np

from ...errors import InputError, Parameter
from ...images.case import Case
from ...images.geometry import Array, Box, Volume
from ...protocol.settings import Protocol
from ..preprocessing import PreparedRegion, prepare_region
from ..sample import RegionSample
from .rif_masks import RIF_THRESHOLDS, RifMasks, Runs, compute_rif_masks

#: The (region, feature class) pairs to display for a protocol that has no RiF class.
_DEFAULT_OVERLAYS = (("lesion", "rif"), ("parenchyma", "rifdark"))


def compute_rif_overlays(case: Case, protocol: Protocol) -> dict[str, Volume]:
    """Compute the boundary, the marked pixels and the largest filled component of each RiF class.

    Returns
    -------
    dict
        Boolean volumes on the measured grid, with keys such as `lesion rif boundary`, `lesion rif marked` and
        `lesion rif largest component`, prefixed by the phase if the protocol has several. Each slice has its
        own largest component, except in the class `rif3d`.
    """
    if not protocol.requires_image:
        raise InputError(
            f"The protocol '{protocol.name}' does not read the CT, so it has no RiFs",
            code="protocol_without_image",
            remedy=("choose another protocol with ", Parameter("protocol")),
            parameter="protocol",
            value=protocol.name,
        )
    overlays = {}
    for phase, case_phase in case.phases.items():
        protocol_overlays = [
            (region, class_name)
            for column_phase, region, _, class_name in protocol.column_groups
            if column_phase == phase and class_name in RIF_THRESHOLDS
        ]
        for region, class_name in dict.fromkeys(protocol_overlays) or _DEFAULT_OVERLAYS:
            prepared = prepare_region(case_phase, region, protocol, phase=phase)
            for name, volume in _compute_region_overlays(prepared, protocol, class_name).items():
                overlays[f"{phase} {region} {class_name} {name}".strip()] = volume
    if not overlays:
        raise InputError(
            "There is no region on which to compute RiFs",
            code="missing_input",
            remedy="segment a lesion or the pancreas, and assign its role",
            parameter="roles",
        )
    return overlays


def _compute_region_overlays(
    prepared: PreparedRegion | None, protocol: Protocol, class_name: str
) -> dict[str, Volume]:
    if prepared is None or prepared.image is None:
        return {}
    box = prepared.mask.box.pad(1)
    image = np.ascontiguousarray(prepared.image.take(box, "edge"), float)
    sample = RegionSample(
        image, prepared.mask.take(box), prepared.grid.spacing_mm, protocol, protocol.texture
    )
    if not np.isfinite(sample.summary.mean):
        return {}
    masks = compute_rif_masks(sample, RIF_THRESHOLDS[class_name])
    arrays = {
        "boundary": sample.mask & ~_rasterise_runs(masks.inside, box),
        "marked": _rasterise_runs(masks.marked, box),
        "largest component": _rasterise_runs(_select_largest_components(masks), box),
    }
    return {name: Volume(array, prepared.grid.crop(box)) for name, array in arrays.items()}


def _select_largest_components(masks: RifMasks) -> Runs:
    """Return the runs of each group's largest component. Of components of equal size, that is the first."""
    size_order = np.argsort(-masks.count_component_voxels(), kind="stable")
    largest_labels = size_order[np.unique(masks.find_component_groups()[size_order], return_index=True)[1]]
    return masks.filled[np.isin(masks.filled_labels, largest_labels)]


def _rasterise_runs(runs: Runs, box: Box) -> Array:
    lengths = np.diff(runs.ravel(), prepend=0, append=np.prod(box.shape))
    return np.repeat(np.arange(len(lengths)) % 2 == 1, lengths).reshape(box.shape)
