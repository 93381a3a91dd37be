"""Correspondence of lesions between visits."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.optimize import linear_sum_assignment
from scipy.spatial.distance import cdist

from ..images.geometry import Array, Volume
from .registration import transform_points

#: The score of a pair with the same position and size. Squared standard scores are subtracted from it, so a
#: pair is rejected beyond 3 standard deviations.
_MAX_PAIR_SCORE = 9.0
#: The standard deviation of a centroid's displacement: this constant, plus a fraction of the sum of the
#: radii.
_POSITION_SD_MM = 3.5
_POSITION_SD_PER_RADIUS = 0.15
_LOG_RADIUS_SD = 0.5
#: The standard deviation of a displacement common to all lesions, after registration and without it.
_REGISTERED_SHIFT_SD_MM = 4.0
_UNREGISTERED_SHIFT_SD_MM = 11.0
#: Common displacements are proposed by this many of each visit's largest lesions.
_ANCHOR_COUNT = 6
#: A lesion has merged into another, or split from it, if this fraction of its volume lies inside the other.
_MIN_CONTAINED_FRACTION = 0.4
_MAX_SAMPLE_POINTS = 500


@dataclass(frozen=True, eq=False)
class LesionShape:
    """The non-empty mask of a lesion, on a grid in the frame of reference in which it is compared."""

    mask: Volume

    @cached_property
    def _voxel_indices(self) -> Array:
        return np.argwhere(self.mask.array)

    @cached_property
    def centroid_mm(self) -> Array:
        return self.mask.grid.to_patient(self._voxel_indices.mean(axis=0))

    @cached_property
    def radius_mm(self) -> float:
        """The radius of a sphere of the same volume."""
        return math.cbrt(0.75 * len(self._voxel_indices) * math.prod(self.mask.grid.spacing_mm) / math.pi)

    def compute_contained_fraction(self, container: "LesionShape", shift_mm: Array) -> float:
        """Return the fraction of this lesion that lies inside `container` once shifted by `shift_mm`."""
        indices = self._voxel_indices[:: 1 + len(self._voxel_indices) // _MAX_SAMPLE_POINTS]
        to_container = np.linalg.inv(container.mask.grid.affine)
        positions_mm = self.mask.grid.to_patient(indices) + shift_mm
        container_indices = np.rint(transform_points(to_container, positions_mm)).astype(int)
        is_in_box = ((container_indices >= 0) & (container_indices < container.mask.array.shape)).all(axis=1)
        return np.count_nonzero(container.mask.array[tuple(container_indices[is_in_box].T)]) / len(indices)


class LesionLinks(NamedTuple):
    """Pairs of (earlier index, later index), and the displacement that the matched lesions have in common."""

    pairs: list[tuple[int, int]]
    shift_mm: Array


def link_lesions(
    earlier: Sequence[LesionShape], later: Sequence[LesionShape], *, is_registered: bool
) -> LesionLinks:
    """Match lesions one to one by position and size, and link the rest to lesions that contain them.

    A displacement of all the lesions together is estimated first, since the gland moves against its
    surroundings. Without registration it may have any size if at least two pairs agree on it.
    """
    if not earlier or not later:
        return LesionLinks([], np.zeros(3))
    assignments = []
    for shift_mm in _propose_shifts(earlier, later):
        scores = _score_pairs(earlier, later, shift_mm)
        rows, columns = linear_sum_assignment(scores, maximize=True)
        pairs = [
            (int(row), int(column)) for row, column in zip(rows, columns, strict=True) if scores[row, column]
        ]
        total = scores[rows, columns].sum() - _compute_shift_penalty(shift_mm, is_registered)
        assignments.append((total, LesionLinks(pairs, shift_mm)))
    links = max(assignments, key=lambda assignment: assignment[0])[1]
    # A shift that rests on one pair may only reflect that a merge has moved that lesion's centroid.
    shifts_mm = [links.shift_mm] if len(links.pairs) > 1 else [links.shift_mm, np.zeros(3)]
    pairs = list(links.pairs)
    for row in set(range(len(earlier))) - {row for row, _ in links.pairs}:
        pairs += [(row, column) for column in _find_container(earlier[row], later, shifts_mm)]
    for column in set(range(len(later))) - {column for _, column in links.pairs}:
        inverse_shifts_mm = [-shift_mm for shift_mm in shifts_mm]
        pairs += [(row, column) for row in _find_container(later[column], earlier, inverse_shifts_mm)]
    return LesionLinks(sorted(set(pairs)), links.shift_mm)


def _propose_shifts(earlier: Sequence[LesionShape], later: Sequence[LesionShape]) -> list[Array]:
    earlier_anchors, later_anchors = (
        sorted(lesions, key=lambda lesion: -lesion.radius_mm)[:_ANCHOR_COUNT] for lesions in (earlier, later)
    )
    shifts_mm = [
        target.centroid_mm - source.centroid_mm for source in earlier_anchors for target in later_anchors
    ]
    return [np.zeros(3), *shifts_mm]


def _compute_shift_penalty(shift_mm: Array, is_registered: bool) -> float:
    distance_mm = float(np.linalg.norm(shift_mm))
    if is_registered:
        return (distance_mm / _REGISTERED_SHIFT_SD_MM) ** 2
    return min((distance_mm / _UNREGISTERED_SHIFT_SD_MM) ** 2, _MAX_PAIR_SCORE + 1)


def _score_pairs(earlier: Sequence[LesionShape], later: Sequence[LesionShape], shift_mm: Array) -> Array:
    """Return the score of each pair, shape (earlier, later). It is 0 for a pair that cannot be one lesion."""
    distances_mm = cdist(
        [lesion.centroid_mm + shift_mm for lesion in earlier], [lesion.centroid_mm for lesion in later]
    )
    earlier_radii_mm = np.array([[lesion.radius_mm] for lesion in earlier])
    later_radii_mm = np.array([lesion.radius_mm for lesion in later])
    position_sds_mm = _POSITION_SD_MM + _POSITION_SD_PER_RADIUS * (earlier_radii_mm + later_radii_mm)
    size_scores = np.log(later_radii_mm / earlier_radii_mm) / _LOG_RADIUS_SD
    return np.maximum(_MAX_PAIR_SCORE - (distances_mm / position_sds_mm) ** 2 - size_scores**2, 0)


def _find_container(
    lesion: LesionShape, candidates: Sequence[LesionShape], shifts_mm: Sequence[Array]
) -> list[int]:
    """Return the index of the candidate that contains most of `lesion`, or [] if none contains enough."""
    fractions = [
        max(lesion.compute_contained_fraction(candidate, shift_mm) for shift_mm in shifts_mm)
        for candidate in candidates
    ]
    return [int(np.argmax(fractions))] if max(fractions) >= _MIN_CONTAINED_FRACTION else []
