"""The tables of a follow-up directory.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import json
import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from ..errors import InputError, Parameter
from ..files import PathLike
from ..io.tables.table import Table, read_table
from ..longitudinal.result import Change, FollowUp, LesionGrowth, make_guideline_inputs, select_fastest_change

GROWTH_FILE = "growth.csv"
LESIONS_FILE = "lesions.csv"
DELTA_FEATURES_FILE = "delta-features.csv"
REPORT_FILE = "report.html"
#: One patient's `FollowUp.to_dict` on each line.
DETAILS_FILE = "growth-details.jsonl"

#: The columns of a `Change`, in the order of its fields.
_OVERALL_COLUMNS = (
    "interval_days",
    "diameter_growth_mm_per_year",
    "diameter_growth_ci_low",
    "diameter_growth_ci_high",
)
_RECENT_COLUMNS = (
    "recent_interval_days",
    "recent_growth_mm_per_year",
    "recent_growth_ci_low",
    "recent_growth_ci_high",
)
_DUCT_COLUMNS = ("duct_interval_days", "duct_change_mm_per_year", "duct_change_ci_low", "duct_change_ci_high")
_DOUBLING_COLUMNS = (
    "volume_doubling_time_days",
    "volume_doubling_time_ci_low",
    "volume_doubling_time_ci_high",
)
GROWTH_HEADER = (
    "patient_id", "lesion_id", "status", "location", "visits",
    "first_diameter_mm", "last_diameter_mm", "diameter_change_mm", *_OVERALL_COLUMNS, "diameter_trend",
    *_RECENT_COLUMNS, "recent_trend",
    "first_volume_ml", "last_volume_ml", *_DOUBLING_COLUMNS, "volume_trend",
    "first_duct_mm", "last_duct_mm", "duct_change_mm", *_DUCT_COLUMNS, "duct_trend",
    "flags", "error",
)  # fmt: skip
_POSITION_COLUMNS = ("x_mm", "y_mm", "z_mm")
_MATCH_COLUMNS = ("case_id", "lesion_number", "lesion_id")
LESIONS_HEADER = (
    "patient_id", *_MATCH_COLUMNS, "days", "registration",
    "diameter_mm", "axial_diameter_mm", "coronal_diameter_mm", "volume_ml", *_POSITION_COLUMNS,
)  # fmt: skip

type GrowthRow = dict[str, object]


class CorrectedMatch(NamedTuple):
    """The `lesion_id` to assign to a lesion of a visit, with its LPS position if that was recorded."""

    case_id: str
    lesion_number: int
    lesion_id: int
    position_mm: tuple[float, ...] = ()


def build_growth_rows(follow_up: FollowUp) -> list[GrowthRow]:
    """Return a patient's rows of growth.csv, by column. With no lesion there is one row, for the duct."""
    warning_codes = dict.fromkeys(note.code for note in follow_up.notes if note.level == "warning")
    patient_cells: GrowthRow = {"patient_id": follow_up.patient_id, "flags": " ".join(warning_codes)}
    calibres_mm = [
        visit.duct_calibre_mm for visit in follow_up.visits if not math.isnan(visit.duct_calibre_mm)
    ]
    if calibres_mm:
        patient_cells |= {"first_duct_mm": calibres_mm[0], "last_duct_mm": calibres_mm[-1]}
    if duct := follow_up.duct:
        patient_cells |= _get_change_cells(duct, _DUCT_COLUMNS, "duct_trend") | {
            "duct_change_mm": duct.change_mm
        }
    return [patient_cells | _get_lesion_cells(lesion) for lesion in follow_up.lesions] or [patient_cells]


def iter_lesion_rows(follow_up: FollowUp) -> Iterator[tuple[object, ...]]:
    """Yield a patient's rows of lesions.csv: one for each lesion number of each visit."""
    registrations = {visit.case_id: visit.registration for visit in follow_up.visits}
    for lesion in follow_up.lesions:
        for observation in lesion.observations:
            for lesion_number, position_mm in zip(
                observation.lesion_numbers, observation.part_centroids_mm, strict=True
            ):
                yield (
                    follow_up.patient_id,
                    observation.case_id,
                    lesion_number,
                    lesion.lesion_id,
                    observation.days,
                    registrations[observation.case_id],
                    observation.diameter_mm,
                    observation.axial_diameter_mm,
                    observation.coronal_diameter_mm,
                    observation.volume_mm3 / 1000,
                    *position_mm,
                )


def read_matches(path: PathLike) -> list[CorrectedMatch]:
    """Read corrected matches from a table with the columns case_id, lesion_number and lesion_id."""
    table = read_table(path, "table of matches")
    _require_columns(table, _MATCH_COLUMNS, "matches", f"copy the rows to correct from {LESIONS_FILE}")
    matches: dict[tuple[str, int], int] = {}
    columns = (table.get_text("case_id"), table.get_numbers("lesion_number"), table.get_numbers("lesion_id"))
    coordinates = [table.get_numbers(name).tolist() for name in _POSITION_COLUMNS if table.find_column(name)]
    corrections = []
    for row, case_id, lesion_number, lesion_id, *position_mm in zip(
        table.rows, *columns, *coordinates, strict=True
    ):
        is_valid = all(number >= 1 and float(number).is_integer() for number in (lesion_number, lesion_id))
        if not is_valid or matches.setdefault((case_id, int(lesion_number)), int(lesion_id)) != lesion_id:
            problem = "contradicts an earlier row" if is_valid else "lacks a whole lesion_number or lesion_id"
            raise InputError(
                f"Row {row.number} of {table.description} {problem}",
                code="invalid_value",
                remedy="correct or remove it",
                parameter="matches",
                value=row.number,
            )
        has_position = len(position_mm) == 3 and all(map(math.isfinite, position_mm))
        position = tuple(position_mm) if has_position else ()
        corrections.append(CorrectedMatch(case_id, int(lesion_number), int(lesion_id), position))
    return corrections


def read_guideline_inputs(path: PathLike) -> dict[str, dict[str, float]]:
    """Return `FollowUp.get_guideline_inputs` for each patient_id of a growth table, or of its directory."""
    growth_path = Path(path) / GROWTH_FILE if Path(path).is_dir() else path
    table = read_table(growth_path, "growth table", key_columns=("patient_id",))
    required_columns = ("patient_id", "status", *_OVERALL_COLUMNS, *_RECENT_COLUMNS)
    _require_columns(table, required_columns, "growth", f"use the {GROWTH_FILE} of a follow-up analysis")
    lesion_changes = defaultdict(list)
    changes = zip(_read_changes(table, _OVERALL_COLUMNS), _read_changes(table, _RECENT_COLUMNS), strict=True)
    for patient_id, status, pair in zip(
        table.get_text("patient_id"), table.get_text("status"), changes, strict=True
    ):
        lesion_changes[patient_id].append((None, None) if status == "vanished" else pair)
    return {
        patient_id: make_guideline_inputs(select_fastest_change(pairs))
        for patient_id, pairs in lesion_changes.items()
    }


def write_details(path: Path, follow_ups: Iterable[FollowUp]) -> None:
    """Write the content of `DETAILS_FILE`."""
    with path.open("w", encoding="utf-8") as file:
        file.writelines(json.dumps(follow_up.to_dict(), allow_nan=False) + "\n" for follow_up in follow_ups)


def iter_details(path: PathLike) -> Iterator[FollowUp]:
    """Yield each patient's result from the directory of a growth table, if that has `DETAILS_FILE`."""
    details_path = (Path(path) if Path(path).is_dir() else Path(path).parent) / DETAILS_FILE
    try:
        with details_path.open(encoding="utf-8") as file:
            yield from (FollowUp.from_dict(json.loads(line)) for line in file)
    except FileNotFoundError:
        return
    except (OSError, ValueError, KeyError, TypeError, RecursionError) as error:
        raise InputError(
            f"The file {DETAILS_FILE}, in the directory of the growth table, is damaged",
            code="corrupt_file",
            remedy="run follow-up again",
            parameter="growth",
        ) from error


def _get_lesion_cells(lesion: LesionGrowth) -> GrowthRow:
    first = lesion.observations[0]
    last = lesion.observations[-1]
    cells: GrowthRow = {
        "lesion_id": lesion.lesion_id,
        "status": lesion.status,
        "location": lesion.location,
        "visits": len(lesion.observations),
        "first_diameter_mm": first.diameter_mm,
        "last_diameter_mm": last.diameter_mm,
        "first_volume_ml": first.volume_mm3 / 1000,
        "last_volume_ml": last.volume_mm3 / 1000,
    }
    if lesion.diameter and lesion.recent_diameter and lesion.volume:
        doubling_days = (lesion.volume.days, lesion.volume.low_days, lesion.volume.high_days)
        cells |= {
            name: days for name, days in zip(_DOUBLING_COLUMNS, doubling_days, strict=True) if days < math.inf
        }
        cells |= {"volume_trend": lesion.volume.trend, "diameter_change_mm": lesion.diameter.change_mm}
        cells |= _get_change_cells(lesion.diameter, _OVERALL_COLUMNS, "diameter_trend")
        cells |= _get_change_cells(lesion.recent_diameter, _RECENT_COLUMNS, "recent_trend")
    return cells


def _get_change_cells(change: Change, columns: Sequence[str], trend_column: str) -> GrowthRow:
    values = (change.interval_days, change.mm_per_year, change.low_mm_per_year, change.high_mm_per_year)
    return {**dict(zip(columns, values, strict=True)), trend_column: change.trend}


def _read_changes(table: Table, columns: Sequence[str]) -> list[Change | None]:
    rows = zip(*(table.get_numbers(name).tolist() for name in columns), strict=True)
    return [None if any(map(math.isnan, row)) else Change(round(row[0]), *row[1:]) for row in rows]


def _require_columns(table: Table, names: Sequence[str], parameter: str, remedy: str) -> None:
    if missing_names := [name for name in names if not table.find_column(name)]:
        raise InputError(
            (
                f"There is no column {', '.join(missing_names)} in {table.description}, given as ",
                Parameter(parameter),
            ),
            code="missing_column",
            remedy=remedy,
            parameter=parameter,
            value=missing_names[0],
        )
