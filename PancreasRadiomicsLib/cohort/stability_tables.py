"""The tables of a stability directory.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path

import numpy as np

from ..errors import InputError, Parameter
from ..files import PathLike
from ..images.geometry import Array
from ..io.tables.cells import parse_float_cells
from ..io.tables.rows import TableRow
from ..io.tables.stream import stream_table
from ..io.tables.table import Table
from ..perturbation.agreement import (
    MIN_CASE_COUNT,
    FamilyMeasurements,
    LimitsOfAgreement,
    RepeatedMeasurements,
    compute_limits_of_agreement,
)
from ..perturbation.result import CaseStability, FeatureRange, MaskAgreement, compute_feature_ranges
from ..protocol.columns import parse_column
from ..protocol.perturbations import Perturbation
from ..protocol.settings import Protocol
from .provenance import read_provenance_protocol

VALUES_FILE = "values.csv"
STABILITY_FILE = "stability.csv"
STABLE_FEATURES_FILE = "stable-features.csv"
SPREAD_FILE = "spread.csv"
READER_MASKS_FILE = "reader-masks.csv"
READER_SIZES_FILE = "reader-sizes.csv"
READER_FEATURES_FILE = "reader-features.csv"
REPORT_FILE = "report.html"
#: The files that only some analyses write.
OPTIONAL_FILES = (
    STABLE_FEATURES_FILE,
    SPREAD_FILE,
    READER_MASKS_FILE,
    READER_SIZES_FILE,
    READER_FEATURES_FILE,
)

KEY_COLUMNS = ("case_id", "family", "variant")
STABILITY_HEADER = (
    "feature", "family", "icc", "ci_low", "ci_high", "stable", "measure", "threshold", "cases", "note",
)  # fmt: skip
SPREAD_HEADER = ("case_id", "feature", "family", *FeatureRange._fields)
_SIZE_NAMES = ("volume_ml", "diameter_mm", "axial_diameter_mm", "calibre_mm")
READER_MASKS_HEADER = (
    "case_id", "phase", "region", "reference", "reader",
    "dice", "mean_surface_distance_mm", "hausdorff_95_mm",
    *(f"{side}_{name}" for name in _SIZE_NAMES for side in ("reference", "reader")),
)  # fmt: skip
READER_SIZES_HEADER = ("phase", "region", "size", "reference", "reader", *LimitsOfAgreement._fields)
READER_FEATURES_HEADER = ("feature", "icc", "ci_low", "ci_high", "ccc", "cases")
MAX_VALUES_BYTES = 20_000_000_000
MAX_VALUE_COUNT = 1_000_000_000

#: For each case_id, the comparisons of its readers.
type ReaderAgreements = Mapping[str, Sequence[MaskAgreement]]


def build_family_measurements(values: Array, family: Perturbation) -> FamilyMeasurements:
    """Combine `values`, of shape (cases, variants, features), with the criterion of their `family`."""
    return FamilyMeasurements(values, family.measure, family.threshold, family.compares_readers)


def reindex_values(
    result: CaseStability, variants: Sequence[tuple[str, str]], features: Sequence[str]
) -> Array:
    """Return a case's values for `variants` by `features`, with NaN for those that it lacks."""
    rows = {variant: index for index, variant in enumerate(result.variants)}
    columns = {name: index for index, name in enumerate(result.features)}
    padded = np.pad(result.values, (0, 1), constant_values=math.nan)
    return padded[
        np.ix_([rows.get(key, -1) for key in variants], [columns.get(name, -1) for name in features])
    ]


def iter_stability_rows(measurements: RepeatedMeasurements) -> Iterator[tuple[object, ...]]:
    """Yield the rows of stability.csv. `stable` is empty if there are too few cases to decide."""
    for name, family in measurements.families.items():
        agreement = measurements.cohort_agreements[name]
        is_assessed = family.is_assessed(agreement) and len(measurements.case_ids) >= MIN_CASE_COUNT
        columns = (column.tolist() for column in (*agreement, family.is_stable(agreement.value)))
        for feature, value, low, high, case_count, is_stable in zip(
            measurements.features, *columns, strict=True
        ):
            note = "constant" if math.isnan(value) else ""
            if case_count < MIN_CASE_COUNT:
                note = f"fewer than {MIN_CASE_COUNT} complete cases"
            stable_cell = is_stable if is_assessed else None
            yield (
                feature,
                name,
                value,
                low,
                high,
                stable_cell,
                family.measure,
                family.threshold,
                case_count,
                note,
            )


def iter_spread_rows(measurements: RepeatedMeasurements) -> Iterator[tuple[object, ...]]:
    """Yield the rows of spread.csv."""
    for row, case_id in enumerate(measurements.case_ids):
        for name, family in measurements.families.items():
            ranges = compute_feature_ranges(family.values[row])
            for feature, feature_range in zip(measurements.features, ranges, strict=True):
                yield case_id, feature, name, *feature_range


def iter_reader_mask_rows(agreements: ReaderAgreements) -> Iterator[tuple[object, ...]]:
    """Yield the rows of reader-masks.csv."""
    for case_id, case_agreements in agreements.items():
        for pair in case_agreements:
            sizes = (size for name in _SIZE_NAMES for size in pair.sizes.get(name, (None, None)))
            overlap = (pair.dice, pair.mean_surface_distance_mm, pair.hausdorff_95_mm)
            yield case_id, pair.phase, pair.region, pair.reference, pair.variant, *overlap, *sizes


def group_reader_sizes(agreements: ReaderAgreements) -> dict[tuple[str, ...], Array]:
    """Return the pairs of sizes, shape (cases, 2), for each (phase, region, size, reference, reader)."""
    groups = defaultdict(list)
    for case_agreements in agreements.values():
        for pair in case_agreements:
            for name, sizes in pair.sizes.items():
                groups[pair.phase, pair.region, name, pair.reference, pair.variant].append(sizes)
    return {key: np.array(groups[key]) for key in groups}


def iter_reader_size_rows(agreements: ReaderAgreements) -> Iterator[tuple[object, ...]]:
    """Yield the rows of reader-sizes.csv."""
    for key, pairs in group_reader_sizes(agreements).items():
        yield *key, *compute_limits_of_agreement(pairs)


def iter_reader_feature_rows(measurements: RepeatedMeasurements) -> Iterator[tuple[object, ...]]:
    """Yield the rows of reader-features.csv: both coefficients, whichever the protocol's criterion uses."""
    family = next(family for family in measurements.families.values() if family.optional)
    rows = list(range(len(measurements.case_ids)))
    icc = family.compute_agreement(rows, "ICC(2,1)")
    columns = (icc.value, icc.low, icc.high, family.compute_agreement(rows, "CCC").value, icc.cases)
    return zip(measurements.features, *(column.tolist() for column in columns), strict=True)


def read_repeated_measurements(directory: PathLike) -> RepeatedMeasurements:
    """Read the values of a stability directory, from which stability can be computed on any subset of cases.

    Without a provenance file, the criterion of every family is ICC(2,1) above 0.75.
    """
    path = Path(directory) / VALUES_FILE if Path(directory).is_dir() else Path(directory)
    if not path.is_file():
        raise InputError(
            f"There is no {VALUES_FILE} in {directory}",
            code="missing_input",
            remedy=("set ", Parameter("stability"), " to the output directory of a stability analysis"),
            parameter="stability",
            value=directory,
        )
    protocol = read_provenance_protocol(path)
    rows = stream_table(
        path, "stability table", key_columns=KEY_COLUMNS, require_full_rows=True, max_bytes=MAX_VALUES_BYTES
    )
    header = next(rows).cells
    features = [name for name in header if parse_column(name)]
    has_unique_columns = all(header.count(name) == 1 for name in KEY_COLUMNS) and len(set(features)) == len(
        features
    )
    if not features or not has_unique_columns:
        raise InputError(
            f"{path} needs the columns {', '.join(KEY_COLUMNS)} and features, each once",
            code="invalid_table",
            remedy="run the stability analysis again",
            parameter="stability",
            value=path,
        )
    values = _read_values(rows, header, features, f"the stability table {path.name}")
    return _build_measurements(values, features, protocol)


def _read_values(
    rows: Iterable[TableRow], header: Sequence[str], features: Sequence[str], description: str
) -> dict[tuple[str, ...], Array]:
    """Return the feature values of each (case, family, variant)."""
    column_indices = {name: index for index, name in enumerate(header)}
    key_indices = [column_indices[name] for name in KEY_COLUMNS]
    feature_indices = [column_indices[name] for name in features]
    values_by_key: dict[tuple[str, ...], Array] = {}
    for row in rows:
        key = tuple(row.cells[index] for index in key_indices)
        if key in values_by_key:
            raise InputError(
                f"Row {row.number} of {description} repeats {', '.join(key)}",
                code="duplicate_row",
                remedy="remove it",
                parameter="stability",
                value=row.number,
            )
        values = parse_float_cells([row.cells[index] for index in feature_indices])
        if values is None:  # A spreadsheet may have saved the numbers in a local format.
            table = Table(description, tuple(header), [row])
            values = np.concatenate([table.get_numbers(name) for name in features])
        values_by_key[key] = values
    return values_by_key


def _build_measurements(
    values_by_key: dict[tuple[str, ...], Array], features: Sequence[str], protocol: Protocol | None
) -> RepeatedMeasurements:
    """Move `values_by_key` into one array per family. It is emptied on the way, to bound peak memory."""
    case_indices: dict[str, int] = {}
    variant_indices: dict[str, dict[str, int]] = defaultdict(dict)
    for case_id, family, variant in values_by_key:
        case_indices.setdefault(case_id, len(case_indices))
        variant_indices[family].setdefault(variant, len(variant_indices[family]))
    value_count = len(case_indices) * sum(map(len, variant_indices.values())) * len(features)
    if not 0 < value_count <= MAX_VALUE_COUNT:
        raise InputError(
            f"{VALUES_FILE} has {value_count:,} values, but must have from 1 to {MAX_VALUE_COUNT:,}",
            code="limit_exceeded" if value_count else "invalid_table",
            remedy="run the stability analysis again",
            parameter="stability",
            value=value_count,
        )
    arrays = {
        family: np.full((len(case_indices), len(indices), len(features)), math.nan)
        for family, indices in variant_indices.items()
    }
    while values_by_key:
        (case_id, family, variant), values = values_by_key.popitem()
        arrays[family][case_indices[case_id], variant_indices[family][variant]] = values
    settings = {family.name: family for family in protocol.perturbations} if protocol else {}
    families = {
        name: build_family_measurements(array, settings.get(name, Perturbation(name)))
        for name, array in arrays.items()
    }
    return RepeatedMeasurements(list(case_indices), features, families, protocol)
