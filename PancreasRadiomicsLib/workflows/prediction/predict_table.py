"""Score a feature table, and write predictions.csv. This module imports neither scikit-learn nor pandas."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import partial
from pathlib import Path

from ...cohort.feature_table import FeatureTable, TableLike, load_feature_table
from ...cohort.outputs import is_same_cohort, list_paths
from ...errors import InputError
from ...files import PathLike, check_output_path
from ...io.tables.table import check_csv_path, read_table, write_csv
from ...modelling.scoring.implied_findings import RELATED_FINDINGS
from ...modelling.scoring.inference import make_withheld_prediction, predict_row
from ...modelling.scoring.input_checks import (
    AllowedCodes,
    check_protocol,
    match_input_columns,
    parse_allowed_codes,
)
from ...modelling.scoring.prediction import Prediction, Predictions
from ...modelling.serialization.model_file import Model
from ...results import ProgressCallback
from ..joined_table import JoinedTable
from .measured_growth import GrowthLike, add_growth_values

type RowValues = dict[str, object]

_PREDICTION_COLUMNS = {
    *("case_id", "prediction", "flip_rate", "worrisome_count", "unknown_count", "surveillance", "baseline"),
    *("drivers", "out_of_range", "missing", "notes", "error", "derived_from"),
}


def predict_table(
    features: TableLike,
    model: Model,
    *,
    clinical: TableLike | None = None,
    growth: GrowthLike = None,
    allow: AllowedCodes = (),
    out: PathLike | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> tuple[Predictions, list[str]]:
    """Score every row of a feature table. Return the predictions, and notes on the tables."""
    table = load_feature_table(features)
    if out is not None:
        input_paths = list_paths([features, clinical, growth])
        check_predictions_output(out, model, table.case_ids, overwrite=overwrite, input_paths=input_paths)
    joined = JoinedTable.join(table.table, clinical)
    predictions, notes = score_table(table, joined, model, growth=growth, allow=allow, progress=progress)
    if out is not None:
        write_predictions(out, predictions)
    return predictions, [*joined.notes, *notes]


def score_table(
    table: FeatureTable,
    joined: JoinedTable,
    model: Model,
    *,
    growth: GrowthLike = None,
    allow: AllowedCodes = (),
    explain: bool = True,
    progress: ProgressCallback | None = None,
) -> tuple[Predictions, list[str]]:
    """Check `table` against `model`, and score each row. Return the predictions, and notes on the table."""
    allow = parse_allowed_codes(allow)
    input_names = [model_input.name for model_input in model.inputs if joined.find_column(model_input.name)]
    columns = match_input_columns(model, {*input_names, *table.feature_columns}, table.protocol)
    has_features = any(feature.name in columns for feature in model.feature_inputs)
    statements = check_protocol(model, table.protocol_label, allow) if has_features else ()
    unsegmented_columns = table.unsegmented_columns
    columns = {name: column for name, column in columns.items() if column not in unsegmented_columns}
    rows = read_input_rows(joined, model, columns)
    growth_notes = add_growth_values(rows, joined, growth, model)
    predictions = Predictions()
    for case_id, row in zip(table.case_ids, rows, strict=True):
        try:
            if case_id in table.errors:
                raise InputError(table.errors[case_id], code="extraction_failed")
            predictions[case_id] = predict_row(
                row, model, notes=table.notes[case_id], allow=allow, statements=statements, explain=explain
            )
        except InputError as error:
            predictions[case_id] = make_withheld_prediction(model, error)
        if progress:
            progress(len(predictions), len(rows), "Scoring")
    return predictions, [*statements, *growth_notes, *list_censoring_notes(joined, model)]


def read_input_rows(joined: JoinedTable, model: Model, columns: Mapping[str, str]) -> list[RowValues]:
    """Return each case's cells by input name. `columns` gives the column of each input to read."""
    cells: dict[str, Sequence[object]] = {
        name: joined.get_text(name)
        for name in RELATED_FINDINGS
        if model.is_guideline and joined.find_column(name)
    }
    for model_input in model.inputs:
        column = columns.get(model_input.name)
        if column is None:
            continue
        # A typed size is parsed from its text, which may be "not visible" or an upper bound.
        is_number = not model_input.categories and not model_input.replaces
        if is_number and (model_input.source == "feature" or joined.is_numeric(column)):
            cells[model_input.name] = joined.get_numbers(column).tolist()
        else:
            cells[model_input.name] = joined.get_text(column)
    return [{name: values[index] for name, values in cells.items()} for index in range(len(joined.main))]


def list_censoring_notes(joined: JoinedTable, model: Model) -> list[str]:
    """Report the censored laboratory values among the inputs of `model`."""
    names = [item.name for item in model.inputs if item.source != "feature" and not item.categories]
    tables = filter(None, (joined.main, joined.clinical))
    return [note.message for table in tables for note in table.make_censoring_notes(names)]


def check_predictions_output(
    out: PathLike,
    model: Model,
    case_ids: Collection[str],
    *,
    overwrite: bool,
    input_paths: Iterable[PathLike] = (),
    per: str = "case",
) -> None:
    """Raise `InputError` if `out` holds anything but predictions of `model` for mostly the same cases."""
    check_csv_path(out)
    is_same_job = partial(_has_predictions, model, case_ids, per)
    check_output_path(out, overwrite=overwrite, is_same_job=is_same_job, input_paths=input_paths)


def _has_predictions(model: Model, case_ids: Collection[str], per: str, path: Path) -> bool:
    table = read_table(path, "predictions")
    previous_ids = table.get_text("case_id")
    if per == "lesion":
        if set(previous_ids) <= set(case_ids):  # It has a row for each case.
            return False
        previous_ids = [
            row_id if row_id in case_ids else row_id.rpartition("/")[0] for row_id in previous_ids
        ]
    added_columns = [name for name in table.columns if name not in _PREDICTION_COLUMNS]
    class_columns = {f"{prefix}p_{name}" for prefix in ("", "low_", "high_") for name in model.classes}
    return (
        class_columns.issuperset(added_columns)
        and all(cell.startswith(model.card.derived_from) for cell in table.get_text("derived_from"))
        and is_same_cohort(previous_ids, case_ids)
    )


def check_any_scored(predictions: Mapping[str, Prediction]) -> None:
    """Raise the first case's `InputError` if no case has a score."""
    if all(prediction.error for prediction in predictions.values()):
        case_id, prediction = next(iter(predictions.items()))
        prefix = "No case could be scored. " if len(predictions) > 1 else ""
        try:
            prediction.raise_if_withheld()
        except InputError as error:
            raise error.with_prefix(f"{prefix}Case {case_id}: ") from None


def write_predictions(out: PathLike, predictions: Predictions) -> None:
    """Write predictions.csv, unless no case has a score."""
    check_any_scored(predictions)
    columns = predictions.to_columns()
    write_csv(out, list(columns), zip(*columns.values(), strict=True))
