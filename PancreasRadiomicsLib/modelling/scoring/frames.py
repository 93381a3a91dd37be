"""Score the rows of a DataFrame, for the scikit-learn style methods of `Model`."""

from typing import TYPE_CHECKING

import numpy as np

from ...errors import InputError
from .inference import predict_row
from .input_checks import (
    PROTOCOL_COLUMN,
    WARNINGS_COLUMN,
    AllowedCodes,
    check_protocol,
    match_input_columns,
    parse_allowed_codes,
    parse_warnings,
)
from .prediction import Prediction
from .predictors import Array

if TYPE_CHECKING:
    import pandas as pd

    from ..serialization.model import Model


def predict_frame(model: "Model", table: "pd.DataFrame | Array", allow: AllowedCodes) -> list[Prediction]:
    """Score every row of `table`. Raise `InputError` for the first row whose score is withheld."""
    import pandas as pd

    allow = parse_allowed_codes(allow)
    if not isinstance(table, pd.DataFrame):
        array = np.asarray(table, object)
        if array.ndim != 2 or array.shape[1] != len(model.inputs):
            raise InputError(
                f"The array has the shape {array.shape}, but the model reads {len(model.inputs)} inputs",
                code="invalid_value",
                remedy="pass a DataFrame, or one column for each of model.feature_names_in_",
                parameter="table",
            )
        table = pd.DataFrame(array, columns=model.feature_names_in_)
    labels = table[PROTOCOL_COLUMN].dropna().unique() if PROTOCOL_COLUMN in table else ()
    for label in list(labels) or [table.attrs.get(PROTOCOL_COLUMN)]:
        check_protocol(model, label, allow)
    columns = match_input_columns(model, set(map(str, table.columns)))
    warnings = _get_warnings(table)
    rows = table[list(columns.values())].to_numpy(object).tolist()
    predictions = []
    for index, cells, warning in zip(table.index, rows, warnings, strict=True):
        try:
            row = dict(zip(columns, cells, strict=True))
            prediction = predict_row(row, model, notes=parse_warnings(warning), allow=allow, explain=False)
            prediction.raise_if_withheld()
        except InputError as error:
            raise error.with_prefix(f"Row {index}: ") from None
        predictions.append(prediction)
    return predictions


def _get_warnings(table: "pd.DataFrame") -> list[object]:
    """Return each row's warnings. Without their column, they come from the `attrs` that `to_frame` set."""
    if WARNINGS_COLUMN in table:
        return list(table[WARNINGS_COLUMN])
    stored_warnings: dict[str, str] = table.attrs.get(WARNINGS_COLUMN, {})
    if "case_id" in table or table.index.name == "case_id":
        case_ids = table["case_id"] if "case_id" in table else table.index
        return [
            "; ".join(
                cell for key, cell in stored_warnings.items() if case_id in (key, key.rpartition("/")[0])
            )
            for case_id in case_ids
        ]
    return ["; ".join(stored_warnings.values())] * len(table)  # Any row may be the one with a warning.
