"""The directory that a stability analysis writes."""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from ..cohort import stability_tables as tables
from ..cohort.feature_writer import sort_feature_columns
from ..cohort.outputs import is_same_cohort
from ..cohort.provenance import (
    CaseRow,
    build_case_record,
    get_loaded_versions,
    get_provenance_path,
    read_provenance,
    write_provenance,
)
from ..files import PathLike, check_output_directory, check_output_path, open_atomic_path
from ..io.tables.table import write_rows
from ..perturbation.agreement import MIN_CASE_COUNT, RepeatedMeasurements
from ..perturbation.result import CaseStability
from ..perturbation.thumbnail import ContourThumbnail
from ..perturbation.variants import list_variant_names
from ..protocol.settings import Protocol
from ..reports.stability_report import StabilityReportData, render_stability_report

#: A table's header and rows.
type _TableContent = tuple[Sequence[str], Iterable[Iterable[object]]]


class AnalysedCase(NamedTuple):
    """One case of a stability analysis."""

    case_id: str
    result: CaseStability
    thumbnail: ContourThumbnail | None = None


def check_stability_directory(
    directory: Path,
    protocol: Protocol,
    case_ids: Collection[str],
    source: str,
    *,
    overwrite: bool,
    input_paths: Sequence[PathLike] = (),
) -> None:
    """Raise `InputError` if writing to `directory` would replace anything but a result of the same job.

    The same job has the same features and `source`, and mostly the same cases. Its perturbations may differ.
    """
    check_output_directory(directory)

    def is_same_job(_: Path) -> bool:
        previous = read_provenance(directory / tables.VALUES_FILE)
        return (
            previous is not None
            and previous.protocol.fingerprint == protocol.fingerprint
            and previous.source in ("", source)
            and is_same_cohort([case_id for case_id, _ in previous.notes], case_ids)
        )

    for name in (tables.VALUES_FILE, tables.STABILITY_FILE, tables.REPORT_FILE, *tables.OPTIONAL_FILES):
        check_output_path(
            directory / name, overwrite=overwrite, is_same_job=is_same_job, input_paths=input_paths
        )


def write_stability_directory(
    directory: Path,
    iter_cases: Callable[[], Iterable[AnalysedCase]],
    report_data: StabilityReportData,
    *,
    source: str,
    versions: Mapping[str, str] | None = None,
) -> RepeatedMeasurements:
    """Write all files, replacing earlier ones only at the end. The cases are added to `report_data`.

    `iter_cases` is called twice, so that only the feature values of all cases are in memory together.
    """
    with ExitStack() as stack:

        def open_output(name: str) -> Path:
            return stack.enter_context(open_atomic_path(directory / name))

        write_provenance(
            open_output(get_provenance_path(tables.VALUES_FILE).name),
            report_data.protocol,
            _iter_case_records(iter_cases(), report_data),
            seed=report_data.seed,
            versions=versions or get_loaded_versions(),
            source=source,
        )
        measurements = _collect_measurements(iter_cases(), report_data)
        contents = _list_tables(measurements, report_data)
        for name, (header, rows) in contents.items():
            write_rows(open_output(name), header, rows)
        open_output(tables.REPORT_FILE).write_text(
            render_stability_report(measurements, report_data), encoding="utf-8"
        )
    for name in set(tables.OPTIONAL_FILES) - contents.keys():
        (directory / name).unlink(missing_ok=True)
    return measurements


def _list_tables(
    measurements: RepeatedMeasurements, report_data: StabilityReportData
) -> dict[str, _TableContent]:
    value_rows = _iter_value_rows(measurements, report_data.protocol)
    contents: dict[str, _TableContent] = {
        tables.VALUES_FILE: ([*tables.KEY_COLUMNS, *measurements.features], value_rows),
        tables.STABILITY_FILE: (tables.STABILITY_HEADER, tables.iter_stability_rows(measurements)),
    }
    if (stable_features := measurements.select_stable_features()) is not None:
        contents[tables.STABLE_FEATURES_FILE] = (["feature"], ([name] for name in stable_features))
    if len(measurements.case_ids) < MIN_CASE_COUNT:
        contents[tables.SPREAD_FILE] = (tables.SPREAD_HEADER, tables.iter_spread_rows(measurements))
    if readers := report_data.reader_agreements:
        contents[tables.READER_MASKS_FILE] = (
            tables.READER_MASKS_HEADER,
            tables.iter_reader_mask_rows(readers),
        )
        contents[tables.READER_SIZES_FILE] = (
            tables.READER_SIZES_HEADER,
            tables.iter_reader_size_rows(readers),
        )
    if len(readers) >= MIN_CASE_COUNT:
        feature_rows = tables.iter_reader_feature_rows(measurements)
        contents[tables.READER_FEATURES_FILE] = (tables.READER_FEATURES_HEADER, feature_rows)
    return contents


def _iter_case_records(
    cases: Iterable[AnalysedCase], report_data: StabilityReportData
) -> Iterator[dict[str, object]]:
    """Yield each case's provenance record, and add the case to `report_data`."""
    for case_id, result, thumbnail in cases:
        report_data.add_case(case_id, result, thumbnail)
        features = replace(result.features, notes=(*result.features.notes, *result.notes))
        yield build_case_record(CaseRow(case_id, features))
    for case_id, message in report_data.failed.items():
        yield build_case_record(CaseRow(case_id, None, error=message))


def _collect_measurements(
    cases: Iterable[AnalysedCase], report_data: StabilityReportData
) -> RepeatedMeasurements:
    protocol = report_data.protocol
    variant_names = list_variant_names(protocol)
    variants = [(family, name) for family, names in variant_names.items() for name in names]
    features = sort_feature_columns(protocol, report_data.features)
    values = np.full((len(report_data.case_ids), len(variants), len(features)), math.nan)
    for row, case in enumerate(cases):
        values[row] = tables.reindex_values(case.result, variants, features)
    family_values = np.split(values, np.cumsum([len(names) for names in variant_names.values()])[:-1], axis=1)
    families = {
        family.name: tables.build_family_measurements(array, family)
        for family, array in zip(protocol.perturbations, family_values, strict=True)
    }
    return RepeatedMeasurements(report_data.case_ids, features, families, protocol)


def _iter_value_rows(measurements: RepeatedMeasurements, protocol: Protocol) -> Iterator[list[object]]:
    variant_names = list_variant_names(protocol)
    for row, case_id in enumerate(measurements.case_ids):
        for name, family in measurements.families.items():
            for variant, values in zip(variant_names[name], family.values[row].tolist(), strict=True):
                yield [case_id, name, variant, *values]
