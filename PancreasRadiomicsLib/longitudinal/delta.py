"""Delta features: the change per year of a protocol's features between two visits."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from ..errors import InputError
from ..features.extraction import extract_case, extract_variants
from ..images.case import Case
from ..images.lesions import get_lesion_regions, select_lesions
from ..perturbation.case_analysis import compute_case_stability
from ..perturbation.result import CaseStability
from ..perturbation.variants import UNPERTURBED, build_variants
from ..protocol.settings import Protocol
from ..results import Features
from .result import DAYS_PER_YEAR, FollowUp, LesionObservation, VisitSummary

DELTA_PREFIX = "delta_"

#: A visit, with the lesion to measure at it if the protocol measures one.
type DeltaEndpoint = LesionObservation | VisitSummary


class CasePair(NamedTuple):
    """Two visits of one patient, loaded with the same protocol and restricted to the same lesion."""

    earlier: Case
    later: Case
    interval_days: int


def select_endpoints(follow_up: FollowUp, protocol: Protocol) -> tuple[DeltaEndpoint, DeltaEndpoint]:
    """Select the index lesion's first and last observation, or visit if `protocol` measures no lesion.

    The index lesion is the largest at the last visit among those that were also observed earlier.
    """
    if len(follow_up.visits) > 1 and not get_lesion_regions(protocol):
        return follow_up.visits[0], follow_up.visits[-1]
    candidates = [lesion for lesion in follow_up.lesions if lesion.diameter and lesion.status != "vanished"]
    if not candidates:
        subject = "a lesion that is present at the last visit and an earlier one"
        raise InputError(
            f"Delta features need {subject if len(follow_up.visits) > 1 else 'two visits'}",
            code="no_delta_features",
            remedy="add a visit, or correct the matches",
            parameter="cases",
        )
    observations = max(candidates, key=lambda lesion: lesion.observations[-1].volume_mm3).observations
    return observations[0], observations[-1]


def restrict_to_endpoint(case: Case, endpoint: DeltaEndpoint) -> Case:
    """Select the endpoint's lesion in `case`, which was loaded with the protocol of the delta features."""
    if isinstance(endpoint, VisitSummary):
        return case
    if len(endpoint.lesion_numbers) > 1:
        return select_lesions(case, [str(number) for number in endpoint.lesion_numbers])
    # Another protocol may measure on another grid, where lesions of nearly equal volume swap their numbers.
    nearest = min(case.lesions, key=lambda lesion: math.dist(lesion.centroid_mm, endpoint.centroid_mm))
    return select_lesions(case, [nearest.lesion_id])


def extract_delta_features(pair: CasePair, protocol: Protocol) -> Features:
    """Return (later - earlier) / years for each feature, under its column name prefixed with `delta_`."""
    earlier = extract_case(pair.earlier, protocol)
    return _subtract_features(earlier, extract_case(pair.later, protocol), pair.interval_days)


def compute_delta_stability(pair: CasePair, protocol: Protocol, seed: int) -> CaseStability:
    """Compute the delta features under each variant of `protocol`.

    A change of settings applies to both visits. Any other perturbation applies to the later visit only:
    errors of two scans are independent, and the same dilation of both masks would cancel and overstate the
    stability.
    """
    later = compute_case_stability(pair.later, protocol, seed)
    settings_families = {family.name for family in protocol.perturbations if family.changes_settings}
    variants = {
        (named.family, named.name): named.variant for named in build_variants(pair.earlier, protocol, seed)
    }
    earlier_variants = [
        variants[family, name if family in settings_families else UNPERTURBED]
        for family, name in later.variants
    ]
    earlier_values = [
        [features.feature_values.get(name, math.nan) for name in later.features]
        for features in extract_variants(pair.earlier, protocol, earlier_variants)
    ]
    features = _subtract_features(extract_case(pair.earlier, protocol), later.features, pair.interval_days)
    values = (later.values - np.array(earlier_values)) * (DAYS_PER_YEAR / pair.interval_days)
    return replace(later, features=features, values=values)


def _subtract_features(earlier: Features, later: Features, interval_days: int) -> Features:
    scale = DAYS_PER_YEAR / interval_days
    hashes = {f"earlier_{name}": digest for name, digest in earlier.input_hashes.items()}
    earlier_notes = [replace(note, message=f"Earlier visit: {note.message}") for note in earlier.notes]
    return replace(
        later,
        feature_values={
            DELTA_PREFIX + name: (value - earlier.get(name, math.nan)) * scale
            for name, value in later.items()
        },
        reasons={
            DELTA_PREFIX + name: reason for name, reason in {**earlier.reasons, **later.reasons}.items()
        },
        reason_codes={
            DELTA_PREFIX + name: code for name, code in {**earlier.reason_codes, **later.reason_codes}.items()
        },
        notes=(*earlier_notes, *later.notes),
        input_hashes=hashes | dict(later.input_hashes),
    )
