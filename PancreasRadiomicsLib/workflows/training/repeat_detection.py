"""Signs that rows without a patient identifier are repeat scans of one patient.

Each function returns the indices of two such rows as an example, or None. `y` holds the rows' class indices.
"""

import re
from collections.abc import Sequence

import numpy as np
from scipy import stats
from sklearn.metrics import euclidean_distances

from ...io.tables.rows import normalize_column_name
from ...modelling.scoring.predictors import Array

type RowPair = tuple[int, int]

#: A key with fewer distinct values, or with more rows for each, is a site or a group rather than a patient.
_MIN_PATIENT_COUNT = 5
_MAX_ROWS_PER_PATIENT = 12
#: The fraction of repeated keys whose rows must have one class. A patient's class seldom changes.
_MIN_CLASS_AGREEMENT = 0.75
_MAX_CHANCE_PROBABILITY = 1e-4

_IDENTIFIER_NAME = re.compile(
    r".*(patient|subject|participant|person|pseudonym|mrn|record|chart|name).*|.*(id|no|nr|num|number|nummer)"
)
_VISIT_SUFFIX = re.compile(
    r"(.+?)(?:(?<=\d)|[\W_]+)"
    r"(?:(?:scan|visit|study|exam|timepoint|tp|baseline|follow-?up|fu|pre|post|lesion|cyst|reader|rater)[\W_]*\d*"
    r"|(?<!\d)(?:19|20)\d\d[\W_]?[01]\d[\W_]?[0-3]\d)"
)
#: The other ways to split an identifier: after its first number, or at its last separator.
_STEM_PATTERNS = (re.compile(r"(\D*\d+)\D.*"), re.compile(r"(.+)[\W_]+[^\W_]+"))

_MIN_CONTINUOUS_FEATURES = 5
#: The ranks of the neighbours with which the nearest one is compared. Each finds groups of up to that size.
_REFERENCE_RANKS = (4, 12)
_MAX_QUERY_ROWS = 1000
_MIN_SIMILAR_FRACTION = 0.05
_MIN_SIMILAR_ROWS = 4
_MAX_DISTANCE_RATIO = 0.7
_P_VALUE_LEVELS = (1e-4, 1e-3, 1e-2)
#: Real features are not locally uniform, so a p value may be this many times too small.
_MODEL_ERROR_FACTOR = 3


def find_repeated_values(name: str, cells: Sequence[str | None], y: Array) -> RowPair | None:
    """Detect a column that numbers patients, by its name or by how its repeated values follow the class."""
    groups = _group_repeated_rows(cells)
    if not groups:
        return None
    if _IDENTIFIER_NAME.fullmatch(normalize_column_name(name)):
        is_identifier = _compute_class_agreement(groups, y) >= _MIN_CLASS_AGREEMENT
    else:
        is_measurement = any(re.fullmatch(r"-?\d*[.,]\d+", cell or "") for cell in cells)
        is_identifier = _is_agreement_beyond_chance(groups, y) and not is_measurement
        is_identifier &= len(set(cells)) >= 2 * _MIN_PATIENT_COUNT and not _is_ordered_by_class(cells, y)
    return (groups[0][0], groups[0][1]) if is_identifier else None


def find_repeated_identifiers(case_ids: Sequence[str], y: Array) -> RowPair | None:
    """Detect case identifiers that are a patient's followed by a visit's, such as `p01_scan2` or `p01b`."""
    names = [case_id.casefold() for case_id in case_ids]
    for pattern in (_VISIT_SUFFIX, *_STEM_PATTERNS):
        stems = [match[1] if (match := pattern.fullmatch(name)) else name for name in names]
        groups = _group_repeated_rows(stems)
        if not groups:
            continue
        # Visits reuse a few suffixes, whereas hashes and serial numbers share a stem only by chance.
        suffixes = {name.removeprefix(stem) for name, stem in zip(names, stems, strict=True)}
        has_visit_suffixes = 2 * len(suffixes) <= len(names) and len(suffixes) <= _MAX_ROWS_PER_PATIENT
        is_plausible = has_visit_suffixes and _compute_class_agreement(groups, y) >= _MIN_CLASS_AGREEMENT
        if pattern is _VISIT_SUFFIX or is_plausible or _is_agreement_beyond_chance(groups, y):
            return groups[0][0], groups[0][1]
    return None


def find_similar_rows(x: Array, y: Array) -> RowPair | None:
    """Detect rows whose nearest neighbour is far closer than the local density of rows explains.

    Among independent rows that locally span `d` dimensions, the nearest neighbour lies within `r` times the
    distance of the k-th with a probability of about `(k - 1) * r**d`. The dimension is estimated from the
    neighbours beyond the k-th (Levina and Bickel), which repeat scans do not affect.
    """
    ranks = _rank_continuous_columns(x)
    if ranks.shape[1] < _MIN_CONTINUOUS_FEATURES:
        return None
    query_rows = np.random.default_rng(0).permutation(len(x))[:_MAX_QUERY_ROWS]
    distances = euclidean_distances(ranks[query_rows], ranks) + 1e-9
    distances[np.arange(len(query_rows)), query_rows] = np.inf
    sorted_distances = np.sort(distances, axis=1)
    min_class_size = int(np.unique(y, return_counts=True)[1].min())
    for rank in _REFERENCE_RANKS:
        # The outer neighbours must fit inside a class, or well-separated classes would look like patients.
        outer_rank = min(3 * rank, min_class_size - 1)
        if outer_rank < rank + 2:
            continue
        reference = sorted_distances[:, rank - 1]
        log_growth = np.log(sorted_distances[:, outer_rank - 1] / reference).mean()
        dimension = min(np.log(outer_rank / rank) / max(log_growth, 1e-9), ranks.shape[1])
        ratios = sorted_distances[:, 0] / reference
        p_values = np.where(ratios < _MAX_DISTANCE_RATIO, (rank - 1) * ratios**dimension, 1)
        if any(
            _is_excess(int((p_values < level).sum()), len(query_rows), level) for level in _P_VALUE_LEVELS
        ):
            closest = ratios.argmin()
            first, second = sorted((int(query_rows[closest]), int(distances[closest].argmin())))
            return first, second
    return None


def _is_excess(similar_count: int, row_count: int, level: float) -> bool:
    """Return whether far more than the fraction `level` of rows, counted in pairs, have a close neighbour."""
    if similar_count < max(_MIN_SIMILAR_ROWS, _MIN_SIMILAR_FRACTION * row_count):
        return False
    tail_probability = stats.binom.sf(similar_count // 2 - 1, row_count // 2, _MODEL_ERROR_FACTOR * level)
    return bool(tail_probability < _MAX_CHANCE_PROBABILITY)


def _rank_continuous_columns(x: Array) -> Array:
    """Return the ranks of the complete columns in which most values are distinct."""
    complete = x[:, np.isfinite(x).mean(axis=0) >= 0.9] if len(x) else x
    filled = (
        np.where(np.isfinite(complete), complete, np.nanmedian(complete, axis=0))
        if complete.size
        else complete
    )
    distinct_counts = (np.diff(np.sort(filled, axis=0), axis=0) > 0).sum(axis=0)
    return filled[:, distinct_counts >= len(x) / 2].argsort(axis=0).argsort(axis=0).astype(float)


def _group_repeated_rows(keys: Sequence[str | None]) -> list[list[int]]:
    """Return the rows of each key that occurs more than once, if there are enough keys to be patients."""
    rows_by_key: dict[str, list[int]] = {}
    for row, key in enumerate(keys):
        if key:
            rows_by_key.setdefault(key, []).append(row)
    row_count = sum(map(len, rows_by_key.values()))
    if len(rows_by_key) < max(_MIN_PATIENT_COUNT, row_count / _MAX_ROWS_PER_PATIENT):
        return []
    return [rows for rows in rows_by_key.values() if len(rows) > 1]


def _compute_class_agreement(groups: list[list[int]], y: Array) -> float:
    return float(np.mean([len(set(y[rows])) == 1 for rows in groups]))


def _is_agreement_beyond_chance(groups: list[list[int]], y: Array) -> bool:
    """Return whether every group has one class, and unrelated rows would hardly ever agree so well."""
    prevalence = np.bincount(y) / len(y)
    chance_probability = float(np.prod([(prevalence ** len(rows)).sum() for rows in groups]))
    return _compute_class_agreement(groups, y) == 1 and chance_probability < _MAX_CHANCE_PROBABILITY


def _is_ordered_by_class(cells: Sequence[str | None], y: Array) -> bool:
    """Return whether `cells` are small integers whose ranges by class do not overlap, as a size's may not."""
    if not all(cell and cell.isdecimal() and len(cell) <= 3 for cell in cells):
        return False
    numbers = np.array([int(cell or 0) for cell in cells])
    ranges = np.array(
        sorted((numbers[y == label].min(), numbers[y == label].max()) for label in np.unique(y))
    )
    return bool((ranges[:-1, 1] < ranges[1:, 0]).all())
