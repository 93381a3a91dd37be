"""Measure and score every case in a list."""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import NamedTuple, Unpack

from ...cohort.case_entry import EXCLUDED_MESSAGE, CaseEntry
from ...cohort.case_list import CasesLike, read_case_list, resolve_cases
from ...cohort.feature_table import SOURCE_CASE_COLUMN, TableLike
from ...cohort.outputs import list_paths
from ...cohort.result_store import CaseResult
from ...cohort.runner import CohortRun, run_cases
from ...errors import InputError, Parameter, make_unknown_name_error
from ...files import PathLike
from ...images.case import Case
from ...images.lesions import split_lesions
from ...images.segments.selection import Roles
from ...io.cases.options import CaseOptions
from ...io.tables.rows import TableRow
from ...io.tables.table import Table
from ...modelling.scoring.inference import make_withheld_prediction, predict_features
from ...modelling.scoring.input_checks import (
    AllowedCodes,
    check_protocol,
    format_protocol_label,
    match_input_columns,
    parse_allowed_codes,
)
from ...modelling.scoring.prediction import Prediction, Predictions
from ...modelling.serialization.model_file import Model
from ...protocol.loading import ProtocolLike
from ...protocol.settings import Protocol
from ...results import Features, ProgressCallback
from ..joined_table import JoinedTable
from .measured_growth import GrowthLike, add_growth_values
from .predict import get_model_protocol, measure_case
from .predict_table import (
    RowValues,
    check_predictions_output,
    list_censoring_notes,
    read_input_rows,
    write_predictions,
)

SCORED_UNITS = ("case", "lesion")


class _ScoredPart(NamedTuple):
    """A case, or one of its lesions."""

    entry: CaseEntry
    lesion_id: str = ""

    @property
    def row_id(self) -> str:
        """The `case_id` in predictions.csv, as for a feature table with a row for each lesion."""
        return f"{self.entry.case_id}/{self.lesion_id}" if self.lesion_id else self.entry.case_id


def predict_cohort(
    cases: CasesLike,
    model: Model,
    out: PathLike,
    *,
    roles: Roles | None = None,
    clinical: TableLike | None = None,
    growth: GrowthLike = None,
    protocol: ProtocolLike | None = None,
    per: str = "case",
    allow: AllowedCodes = (),
    perturb: bool = False,
    seed: int = 0,
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **case_options: Unpack[CaseOptions],
) -> tuple[Predictions, list[str]]:
    """Score a case list, resumably, and write the predictions. Return them, with notes on the tables."""
    allow = parse_allowed_codes(allow)
    case_protocol = get_model_protocol(model, protocol) if model.feature_inputs else None
    _check_scored_unit(per, case_protocol)
    if case_protocol:
        check_protocol(model, format_protocol_label(case_protocol))
        entries = resolve_cases(cases, case_protocol, roles, out, **case_options)
    else:
        entries = list(cases) if isinstance(cases, list | tuple) else read_case_list(cases)
    input_paths = list_paths([cases, clinical, growth])
    case_ids = {entry.case_id for entry in entries}
    check_predictions_output(out, model, case_ids, overwrite=overwrite, input_paths=input_paths, per=per)
    parts = [_ScoredPart(entry) for entry in entries]
    _check_input_columns(parts, model, clinical)
    # The lesions are not known yet, and their rows in the clinical table may differ.
    rows, notes = _join_parts(parts, model, clinical if per == "case" else None, growth)
    run = None
    if case_protocol:
        feature_names = [feature.name for feature in model.feature_inputs]
        measure = partial(_measure_case, perturb=perturb, seed=seed, feature_names=feature_names)
        signature = ["predict", case_protocol.to_dict(), perturb and [seed, feature_names]]
        run = run_cases(
            entries,
            partial(_measure_entry, protocol=case_protocol, per=per, measure=measure),
            signature=signature if per == "case" else [*signature, per],
            out=out,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
        if per == "lesion":
            parts = [
                _ScoredPart(entry, lesion_id)
                for entry in entries
                for lesion_id in (run.read_result(entry.case_id) or {}).get("lesions", [""])
            ]
            rows, notes = _join_parts(parts, model, clinical, growth)
    predictions = Predictions()
    for part, row in zip(parts, rows, strict=True):
        try:
            predictions[part.row_id] = _predict_part(part, row, model, run, case_protocol, allow)
        except InputError as error:
            predictions[part.row_id] = make_withheld_prediction(model, error)
    write_predictions(out, predictions)
    return predictions, notes


def join_clinical_rows(
    entries: Sequence[CaseEntry], model: Model, clinical: TableLike | None, growth: GrowthLike = None
) -> tuple[list[RowValues], list[str]]:
    """Look up each case's clinical inputs and growth. Return them, with notes on the tables."""
    return _join_parts([_ScoredPart(entry) for entry in entries], model, clinical, growth)


def _check_scored_unit(per: str, protocol: Protocol | None) -> None:
    if per not in SCORED_UNITS:
        raise make_unknown_name_error("row unit", per, SCORED_UNITS, "per")
    if per == "lesion":
        from ..extraction.extract import check_lesion_protocol

        if protocol is None:
            raise InputError(
                "The model reads no image, so it has the same result for every lesion",
                code="invalid_value",
                remedy=("omit ", Parameter("per")),
                parameter="per",
            )
        check_lesion_protocol(protocol)


def _check_input_columns(parts: Sequence[_ScoredPart], model: Model, clinical: TableLike | None) -> None:
    """Raise `InputError`, before any case is measured, if the clinical table lacks a required input."""
    joined = JoinedTable.join(_make_identifier_table(parts), clinical)
    available_names = {
        item.name
        for item in model.inputs
        if item.source == "feature" or item.name.startswith("acq_") or joined.find_column(item.name)
    }
    match_input_columns(model, available_names)


def _make_identifier_table(parts: Sequence[_ScoredPart]) -> Table:
    """Return the identifying columns that the feature table of `parts` would have."""
    lesion_columns = (SOURCE_CASE_COLUMN, "lesion_id") if any(part.lesion_id for part in parts) else ()
    columns = ("case_id", "patient_id", *lesion_columns)
    cells = ([part.row_id, part.entry.patient_id, part.entry.case_id, part.lesion_id] for part in parts)
    return Table(
        "the cases", columns, [TableRow(number, row[: len(columns)]) for number, row in enumerate(cells, 1)]
    )


def _join_parts(
    parts: Sequence[_ScoredPart], model: Model, clinical: TableLike | None, growth: GrowthLike
) -> tuple[list[RowValues], list[str]]:
    joined = JoinedTable.join(_make_identifier_table(parts), clinical)
    user_inputs = (*model.clinical_inputs, *model.measurement_inputs)
    rows = read_input_rows(
        joined, model, {item.name: item.name for item in user_inputs if joined.find_column(item.name)}
    )
    growth_notes = add_growth_values(rows, joined, growth, model)
    return rows, [*joined.notes, *growth_notes, *list_censoring_notes(joined, model)]


def _predict_part(
    part: _ScoredPart,
    row: RowValues,
    model: Model,
    run: CohortRun | None,
    protocol: Protocol | None,
    allow: AllowedCodes,
) -> Prediction:
    if run is None or protocol is None:
        return predict_features({}, model, row, allow=allow)
    result = run.read_result(part.entry.case_id)
    if result is None:
        raise run.errors.get(part.entry.case_id) or InputError(EXCLUDED_MESSAGE, code="case_excluded")
    if part.lesion_id:
        result = result["lesions"][part.lesion_id]
    return predict_features(
        Features.from_dict(result["features"], protocol), model, row, result["variants"], allow
    )


def _measure_entry(
    entry: CaseEntry, protocol: Protocol, per: str, measure: Callable[[Case, Protocol], CaseResult]
) -> CaseResult:
    case = entry.load(protocol)
    if per == "case" or not case.lesions:
        return measure(case, protocol)
    return {"lesions": {key: measure(lesion, protocol) for key, lesion in split_lesions(case).items()}}


def _measure_case(
    case: Case, protocol: Protocol, perturb: bool, seed: int, feature_names: list[str]
) -> CaseResult:
    features, variants = measure_case(case, protocol, perturb=perturb, seed=seed)
    variant_values = [_select_values(variant, feature_names) for variant in variants or ()]
    return {"features": features.to_dict(), "variants": variant_values or None}


def _select_values(features: Features, names: Iterable[str]) -> dict[str, float | None]:
    """Return the JSON values of the columns `names`; of all columns if the model has PyRadiomics' names."""
    values = features.to_dict()["numbers"]
    return {name: values[name] for name in names if name in values} or dict(values)
