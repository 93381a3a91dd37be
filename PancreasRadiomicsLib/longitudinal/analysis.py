"""One patient's follow-up: register the visits, track the lesions, and fit their growth."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from datetime import date
from itertools import islice, pairwise

import numpy as np
from scipy.cluster.hierarchy import DisjointSet

from ..errors import InputError, Parameter
from ..features.pancreas.diameters import measure_diameters
from ..images.geometry import Array, Grid, Patch, Vector
from ..images.masks import merge_patches, to_mask_volume, transform_mask
from ..notes import MASK_REVIEW_CODES, Note
from .diameter_estimation import estimate_longest_diameter
from .matching import LesionShape, link_lesions
from .paired_diameter import estimate_paired_diameter
from .rates import fit_diameter_change, fit_doubling_time, fit_length_change
from .registration import Anatomy, make_translation, register_visits
from .result import (
    DAYS_PER_YEAR,
    FollowUp,
    LesionGrowth,
    LesionObservation,
    LesionStatus,
    RegistrationMethod,
    VisitSummary,
)
from .thumbnails import create_lesion_thumbnail
from .visits import DEFAULT_CONTOUR_SD_MM, MAX_VISIT_COUNT, MatchCorrections, Visit, check_contour_sd

#: The recent change is measured over at least this interval, which includes an early six-month visit.
MIN_RECENT_INTERVAL_DAYS = 150
#: Over a shorter follow-up, a rate per year multiplies any error of the contours by more than 4.
_SHORT_INTERVAL_DAYS = 90
#: A longer follow-up is a mistyped year, or a date of birth, and would dilute any growth.
_MAX_INTERVAL_YEARS = 35
_MAX_THUMBNAILS_PER_VISIT = 8
#: On slices up to this thickness, a visit's own contours determine a diameter to about 0.1 mm.
_MAX_THIN_SLICE_MM = 2.1

#: The index of a visit in chronological order, and the number of a lesion within that visit.
type _LesionKey = tuple[int, int]


@dataclass(eq=False)
class _ReducedVisit:
    """A visit without its full-resolution CT, so that memory does not grow with the number of visits."""

    case_id: str
    scan_date: date
    notes: tuple[Note, ...]
    grid: Grid = field(default_factory=lambda: Grid((0, 0, 0)))
    anatomy: Anatomy | None = None
    masks: dict[int, Patch] = field(default_factory=dict)
    locations: dict[int, str] = field(default_factory=dict)
    centroids_mm: dict[int, Vector] = field(default_factory=dict)
    thumbnails: dict[int, str] = field(default_factory=dict)
    duct_calibre_mm: float = math.nan
    registration: RegistrationMethod = "reference"
    to_first: Array = field(default_factory=lambda: np.eye(4))

    @property
    def slice_mm(self) -> float:
        return max(self.grid.spacing_mm)

    def get_shape(self, lesion_number: int) -> LesionShape:
        """Return a lesion in the first visit's frame of reference."""
        return LesionShape(
            transform_mask(to_mask_volume(self.masks[lesion_number], self.grid), self.to_first)
        )


def analyse_visits(
    visits: Iterable[Visit],
    *,
    patient_id: str = "",
    matches: MatchCorrections | None = None,
    contour_sd_mm: float = DEFAULT_CONTOUR_SD_MM,
) -> FollowUp:
    """Match the lesions of one patient's visits, and measure their growth.

    Parameters
    ----------
    visits
        In any order. An iterator is consumed one visit at a time.
    matches
        The `lesion_id` to assign to each (case_id, lesion number). Lesions with the same `lesion_id` are one
        lesion. Those that are not listed keep their automatic `lesion_id`.
    contour_sd_mm
        The standard deviation of a segmented surface's position, from which the intervals are computed.
    """
    check_contour_sd(contour_sd_mm)
    reduced = sorted(
        map(_reduce_visit, islice(visits, MAX_VISIT_COUNT + 1)), key=lambda visit: visit.scan_date
    )
    _check_visits(reduced)
    lesion_ids = _apply_corrections(_track_lesions(reduced), reduced, matches or {})
    tracks: dict[int, dict[int, list[int]]] = defaultdict(lambda: defaultdict(list))
    for (visit_index, lesion_number), lesion_id in sorted(lesion_ids.items()):
        tracks[lesion_id][visit_index].append(lesion_number)
    lesions = tuple(_measure_growth(key, tracks[key], reduced, contour_sd_mm) for key in sorted(tracks))
    summaries = tuple(
        VisitSummary(
            visit.case_id,
            (visit.scan_date - reduced[0].scan_date).days,
            visit.registration,
            tuple(map(tuple, visit.to_first.tolist())),
            visit.duct_calibre_mm,
        )
        for visit in reduced
    )
    duct_indices = [index for index, visit in enumerate(reduced) if not math.isnan(visit.duct_calibre_mm)]
    duct = fit_length_change(
        [summaries[index].days for index in duct_indices],
        [reduced[index].duct_calibre_mm for index in duct_indices],
        [reduced[index].slice_mm for index in duct_indices],
        contour_sd_mm,
    )
    return FollowUp(
        patient_id, summaries, lesions, duct, tuple(_collect_notes(reduced, lesions)), contour_sd_mm
    )


def _reduce_visit(visit: Visit) -> _ReducedVisit:
    reduced = _ReducedVisit(visit.case_id, visit.scan_date, visit.case.notes)
    if visit.case.phases:
        case_phase = list(visit.case.phases.values())[-1].to_lps_order()
        reduced.grid = case_phase.grid
        reduced.anatomy = Anatomy.from_phase(case_phase)
        reduced.masks = {int(lesion_id): mask for lesion_id, mask in case_phase.lesion_masks.items()}
        reduced.centroids_mm = {int(lesion.lesion_id): lesion.centroid_mm for lesion in visit.case.lesions}
        reduced.locations = {int(lesion.lesion_id): lesion.location for lesion in visit.case.lesions}
        for number in sorted(reduced.masks)[:_MAX_THUMBNAILS_PER_VISIT]:
            reduced.thumbnails[number] = create_lesion_thumbnail(case_phase, reduced.masks[number])
        duct = case_phase.masks.get("duct")
        if visit.duct_calibre_mm is None and duct is not None and duct.array.size:
            from ..features.pancreas.calibre import compute_calibre_profile  # It imports numba.

            reduced.duct_calibre_mm = float(
                compute_calibre_profile(duct, reduced.grid.spacing_mm).calibres_mm.max()
            )
    if visit.duct_calibre_mm:
        reduced.duct_calibre_mm = visit.duct_calibre_mm
    return reduced


def _check_visits(visits: Sequence[_ReducedVisit]) -> None:
    if not 1 <= len(visits) <= MAX_VISIT_COUNT:
        raise InputError(
            f"A patient must have from 1 to {MAX_VISIT_COUNT} visits",
            code="limit_exceeded",
            remedy="check that each patient has a different patient_id",
            parameter="cases",
        )
    if (years := (visits[-1].scan_date - visits[0].scan_date).days / DAYS_PER_YEAR) > _MAX_INTERVAL_YEARS:
        raise InputError(
            f"The visits {visits[0].case_id} and {visits[-1].case_id} are {years:.0f} years apart, over the "
            f"limit of {_MAX_INTERVAL_YEARS}",
            code="invalid_date",
            remedy="correct the year of the scan date",
            parameter="cases",
            value=visits[-1].case_id,
        )
    for earlier, later in pairwise(visits):
        if earlier.scan_date == later.scan_date:
            raise InputError(
                f"The visits {earlier.case_id} and {later.case_id} have the same scan date",
                code="duplicate_scan_date",
                remedy="correct the date, or keep only one of them",
                parameter="cases",
                value=later.case_id,
            )


def _track_lesions(visits: Sequence[_ReducedVisit]) -> dict[_LesionKey, int]:
    """Register each visit with the preceding one, link their lesions, and number the linked sets."""
    tracks = DisjointSet()
    # A lesion that is missing at one visit stays a candidate at the next ones.
    candidates: dict[_LesionKey, LesionShape] = {}
    previous = None
    for visit_index, visit in enumerate(visits):
        if visit_index:
            visit.registration = "position"
        if previous is not None and previous.anatomy is not None and visit.anatomy is not None:
            matrix, visit.registration = register_visits(previous.anatomy, visit.anatomy)
            visit.to_first = previous.to_first @ np.linalg.inv(matrix)
        keys = [(visit_index, number) for number in sorted(visit.masks)]
        is_registered = visit.registration != "position"
        shapes = [visit.get_shape(number) for _, number in keys]
        links = link_lesions(list(candidates.values()), shapes, is_registered=is_registered)
        if not is_registered:
            visit.to_first = make_translation(-links.shift_mm) @ visit.to_first
        for key in keys:
            tracks.add(key)
        candidate_keys = list(candidates)
        for candidate_index, index in links.pairs:
            tracks.merge(candidate_keys[candidate_index], keys[index])
            candidates.pop(candidate_keys[candidate_index], None)
        candidates |= {key: visit.get_shape(key[1]) for key in keys}
        if visit.anatomy is not None and visit.anatomy.masks:
            previous = visit
    return {
        key: lesion_id
        for lesion_id, track in enumerate(sorted(tracks.subsets(), key=min), 1)
        for key in track
    }


def _apply_corrections(
    lesion_ids: dict[_LesionKey, int], visits: Sequence[_ReducedVisit], matches: MatchCorrections
) -> dict[_LesionKey, int]:
    visit_indices = {visit.case_id: index for index, visit in enumerate(visits)}
    corrected = dict(lesion_ids)
    for (case_id, lesion_number), lesion_id in matches.items():
        key = (visit_indices.get(case_id, -1), lesion_number)
        if key not in lesion_ids:
            raise InputError(
                f"A corrected match names lesion {lesion_number} of visit {case_id}, which does not exist",
                code="unknown_lesion",
                remedy=("correct or remove that entry of ", Parameter("matches")),
                parameter="matches",
                value=case_id,
            )
        corrected[key] = lesion_id
    return corrected


def _measure_growth(
    lesion_id: int, track: dict[int, list[int]], visits: Sequence[_ReducedVisit], contour_sd_mm: float
) -> LesionGrowth:
    """Measure one lesion, given its lesion numbers at the index of each visit at which it is present."""
    observations = [
        _observe_lesion(visits[index], numbers, visits[0].scan_date) for index, numbers in track.items()
    ]
    observations = _correct_diameters(observations, [visits[index] for index in track])
    days = [observation.days for observation in observations]
    diameters_mm = [observation.diameter_mm for observation in observations]
    volumes_mm3 = [observation.volume_mm3 for observation in observations]
    slices_mm = [visits[index].slice_mm for index in track]
    recent = max(
        (index for index, day in enumerate(days) if days[-1] - day >= MIN_RECENT_INTERVAL_DAYS), default=0
    )
    locations = [visits[index].locations[numbers[0]] for index, numbers in track.items()]
    return LesionGrowth(
        lesion_id,
        _classify_track(track, len(visits)),
        next(filter(None, reversed(locations)), ""),
        tuple(observations),
        fit_diameter_change(days, diameters_mm, slices_mm, contour_sd_mm),
        fit_diameter_change(days[recent:], diameters_mm[recent:], slices_mm[recent:], contour_sd_mm),
        fit_doubling_time(days, volumes_mm3, slices_mm, contour_sd_mm),
    )


def _observe_lesion(
    visit: _ReducedVisit, lesion_numbers: Sequence[int], first_date: date
) -> LesionObservation:
    mask = merge_patches(visit.masks[number] for number in lesion_numbers)
    spacing_mm = visit.grid.spacing_mm
    diameters = measure_diameters(mask, spacing_mm)
    indices = np.argwhere(mask.array)
    return LesionObservation(
        visit.case_id,
        (visit.scan_date - first_date).days,
        tuple(lesion_numbers),
        tuple(visit.grid.to_patient(indices.mean(axis=0) + mask.start).tolist()),
        estimate_longest_diameter(mask.array, spacing_mm),
        diameters.axial.length_mm,
        diameters.coronal.length_mm,
        len(indices) * math.prod(spacing_mm),
        visit.thumbnails.get(lesion_numbers[0], ""),
        tuple(visit.centroids_mm[number] for number in lesion_numbers),
    )


def _correct_diameters(
    observations: Sequence[LesionObservation], visits: Sequence[_ReducedVisit]
) -> list[LesionObservation]:
    """Measure the diameter on thick slices against the lesion's shape at another of its `visits`.

    The reference is the nearest visit in time that has thin slices, or else the first with the thinnest.
    """
    corrected = list(observations)
    # The model is of one solid, not of the parts before a merge or after a split.
    indices = [
        index for index, observation in enumerate(observations) if len(observation.lesion_numbers) == 1
    ]
    masks = {index: visits[index].get_shape(observations[index].lesion_numbers[0]).mask for index in indices}
    thin_indices = [index for index in indices if visits[index].slice_mm <= _MAX_THIN_SLICE_MM]
    references = thin_indices or sorted(indices, key=lambda index: round(visits[index].slice_mm, 1))[:1]
    for index in set(indices) - set(references):
        observation = observations[index]
        reference = references[np.argmin([abs(observations[n].days - observation.days) for n in references])]
        diameter_mm = estimate_paired_diameter(
            masks[index], masks[reference], observation.diameter_mm, observations[reference].diameter_mm
        )
        corrected[index] = replace(observation, diameter_mm=diameter_mm)
    return corrected


def _classify_track(track: dict[int, list[int]], visit_count: int) -> LesionStatus:
    if visit_count == 1:
        return "single visit"
    if visit_count - 1 not in track:
        return "vanished"
    for earlier, later in reversed(list(pairwise(track.values()))):
        if len(earlier) != len(later):
            return "merged" if len(later) < len(earlier) else "split"
    return "matched" if 0 in track else "new"


def _collect_notes(visits: Sequence[_ReducedVisit], lesions: Sequence[LesionGrowth]) -> Iterator[Note]:
    for visit in visits:
        for note in visit.notes:
            if note.level == "warning" and note.code in MASK_REVIEW_CODES:
                yield replace(note, message=f"Visit {visit.case_id}: {note.message}")
    if 0 < (days := (visits[-1].scan_date - visits[0].scan_date).days) < _SHORT_INTERVAL_DAYS:
        message = (
            f"The visits span only {days} days, so a rate per year multiplies any error of the contours by "
            f"{DAYS_PER_YEAR / days:.0f}. Check the dates, and read the change in mm instead."
        )
        yield Note("short_interval", message)
    statuses = {lesion.status for lesion in lesions}
    if {"new", "vanished"} <= statuses:
        message = "One lesion has vanished and another is new. Check that they are not the same lesion."
        yield Note("unmatched_lesions", message)
    is_unambiguous = statuses <= {"matched"}
    for earlier, later in pairwise(visits):
        have_images = all(visit.anatomy and visit.anatomy.image is not None for visit in (earlier, later))
        if have_images and earlier.masks and later.registration != "image":
            source = "gland masks" if later.registration == "gland" else "positions of the lesions"
            yield Note(
                "registration_failed",
                f"The CT of visit {later.case_id} could not be registered with the preceding one, so the "
                f"{source} were used. Check that both show the same patient, and check the matches.",
            )
        elif later.registration == "position" and earlier.masks and later.masks:
            yield Note(
                "matched_by_position",
                f"Visit {later.case_id} and the preceding one do not both have a CT or a pancreas mask, so "
                "their lesions were matched by position and size alone. Check the matches.",
                "info" if is_unambiguous else "warning",
            )
