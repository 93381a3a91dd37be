"""The slice spacing of a DICOM SEG.

Empty frames are omitted, so a gap between frames may be one slice or several. SpacingBetweenSlices is
optional and often copied from another series, and SliceThickness differs from the spacing in an overlapping
reconstruction. So the frames' positions decide wherever another field shows that two frames are adjacent.
"""

from collections.abc import Sequence
from typing import NamedTuple

from ....images.geometry import Array
from ...read_errors import FormatError, make_conflict_error
from ..datasets import compute_plane_gaps, find_plane_spacing, get_position_tolerance_mm, is_on_lattice


class SpacingEvidence(NamedTuple):
    """What is known about the spacing of one segment's frames. A length that is not stated is 0.

    Attributes
    ----------
    heights_mm, all_heights_mm
        The positions along the normal of the segment's non-empty frames, and of all frames of the SEG.
    stated_spacing_mm, thicknesses_mm
        SpacingBetweenSlices, and the SliceThickness of each of the segment's frames.
    image_spacing_mm, is_on_image_slices
        The image's spacing along the normal, and whether the frames coincide with its slices.
    """

    heights_mm: Array
    all_heights_mm: Array
    stated_spacing_mm: float
    thicknesses_mm: Sequence[float]
    image_spacing_mm: float
    is_on_image_slices: bool


def find_frame_spacing(evidence: SpacingEvidence) -> float:
    """Return the thickness of the slab that each of a segment's frames represents."""
    gaps_mm = compute_plane_gaps(evidence.heights_mm)
    has_uneven_gaps = gaps_mm.size and not _is_close(gaps_mm.min(), gaps_mm.max())
    if has_uneven_gaps and not _is_close(min(evidence.thicknesses_mm), max(evidence.thicknesses_mm)):
        raise _make_uneven_error()
    if gaps_mm.size and _is_close(gaps_mm.min(), evidence.image_spacing_mm):
        height_sets = [evidence.heights_mm]
    else:
        height_sets = [evidence.all_heights_mm, evidence.heights_mm]
    for heights_mm in height_sets:
        if spacing_mm := _find_adjacent_spacing(heights_mm, evidence):
            all_mm = evidence.all_heights_mm
            is_within_segment = (evidence.heights_mm.min() <= all_mm) & (all_mm <= evidence.heights_mm.max())
            _check_no_stripes(compute_plane_gaps(all_mm[is_within_segment]), spacing_mm, evidence)
            return spacing_mm
    return _find_isolated_spacing(gaps_mm, evidence)


def _is_close(length_mm: float, other_length_mm: float) -> bool:
    return abs(length_mm - other_length_mm) <= get_position_tolerance_mm(length_mm)


def _find_adjacent_spacing(heights_mm: Array, evidence: SpacingEvidence) -> float | None:
    """Return the smallest gap, if some field shows that the frames on either side of it touch."""
    gaps_mm = compute_plane_gaps(heights_mm)
    if not gaps_mm.size:
        return None
    gap_mm = gaps_mm.min()
    slab_mm = max(evidence.stated_spacing_mm, evidence.thicknesses_mm[0])
    if (
        gap_mm > slab_mm
        and not _is_close(gap_mm, slab_mm)
        and not _is_close(gap_mm, evidence.image_spacing_mm)
    ):
        return None
    candidates_mm = (evidence.stated_spacing_mm, evidence.image_spacing_mm)
    return find_plane_spacing(heights_mm, [value for value in candidates_mm if _is_close(gap_mm, value)])


def _find_isolated_spacing(gaps_mm: Array, evidence: SpacingEvidence) -> float:
    """Return the spacing of frames of which no two are known to be adjacent, from the stated lengths."""
    stated_mm = evidence.stated_spacing_mm
    thickness_mm = evidence.thicknesses_mm[0]
    image_mm = evidence.image_spacing_mm
    candidates_mm = [stated_mm, thickness_mm, image_mm]
    # Slices of one series overlap by at most half, so thicker frames come from a thicker series.
    is_from_image = _is_close(image_mm, thickness_mm) or (not stated_mm and thickness_mm <= 2.01 * image_mm)
    if evidence.is_on_image_slices and is_from_image:
        candidates_mm.insert(0, image_mm)
    spacing_mm = find_plane_spacing(
        evidence.heights_mm, candidates_mm if gaps_mm.size else [*candidates_mm, 1.0]
    )
    if spacing_mm is None:
        raise _make_uneven_error()
    _check_no_stripes(gaps_mm, spacing_mm, evidence)
    return spacing_mm


def _check_no_stripes(gaps_mm: Array, spacing_mm: float, evidence: SpacingEvidence) -> None:
    """Reject evenly spaced frames with room between all of them, unless the image has slices there."""
    if len(gaps_mm) < 2 or _is_close(spacing_mm, evidence.image_spacing_mm):
        return
    if not _is_close(gaps_mm.min(), spacing_mm) and is_on_lattice(gaps_mm, gaps_mm.min()):
        raise make_conflict_error(
            f"frames at a spacing of {gaps_mm.min():.3g} mm",
            f"its SpacingBetweenSlices {evidence.stated_spacing_mm:g} and SliceThickness "
            f"{evidence.thicknesses_mm[0]:g}",
            "give the image that it was made on, or correct those attributes",
        )


def _make_uneven_error() -> FormatError:
    return FormatError(
        "has unevenly spaced frames within a segment", "missing_slices", "segment an evenly spaced series"
    )
