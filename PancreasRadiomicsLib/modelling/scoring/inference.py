"""Validate one case's values, and apply a model to them."""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from difflib import get_close_matches
from typing import TYPE_CHECKING

from ...errors import InputError, Parameter, make_unknown_name_error
from ...notes import Note
from ...protocol.columns import parse_column
from ...results import Features
from ...roles import REGIONS
from .card import InputValue, ModelInput, is_missing_value
from .implied_findings import RELATED_FINDINGS, infer_findings
from .input_checks import (
    PROTOCOL_COLUMN,
    UNSEEN_SITE,
    UNVERIFIED_PROTOCOL,
    WARNINGS_COLUMN,
    AllowedCodes,
    check_protocol,
    find_blocking_notes,
    format_name_list,
    format_protocol_label,
    match_input_columns,
    parse_allowed_codes,
    parse_protocol_label,
    parse_warnings,
)
from .output import list_missing_inputs
from .prediction import OutOfRangeInput, Prediction, PredictionRange

if TYPE_CHECKING:
    from ..serialization.model import Model

#: A clinical key at least this similar to the name of an omitted input is taken for a misspelling of it.
_MISSPELLING_SIMILARITY = 0.88


def predict_features(
    features: Mapping[str, object],
    model: "Model",
    clinical: Mapping[str, object] | None = None,
    variants: Iterable[Mapping[str, float | None]] | None = None,
    allow: AllowedCodes = (),
) -> Prediction:
    """Score one case from its features.

    Parameters
    ----------
    features
        `Features` extracted with the model's protocol, or any mapping of column name to value.
    clinical
        The values of `model.clinical_inputs` and `model.measurement_inputs`. None and "" are missing values.
    variants
        The features under each perturbation, which give `Prediction.spread`.
    allow
        The codes of the checks to override, such as "air".

    Returns
    -------
    Prediction
        If the score is withheld, `refusal` says why.

    Raises
    ------
    InputError
        If the features have another protocol, an input is not supplied at all, or a value is invalid.
    """
    allow = parse_allowed_codes(allow)
    user_values = _match_user_inputs(model, clinical or {})
    cells = {**features, **user_values}
    protocol = None
    statements: tuple[str, ...] = ()
    if isinstance(features, Features):
        protocol = features.protocol
        notes = features.notes
        statements = check_protocol(model, format_protocol_label(protocol), allow)
        cells |= {
            name: value for name, value in features.acquisition.items() if is_missing_value(cells.get(name))
        }
    else:
        notes = parse_warnings(features.get(WARNINGS_COLUMN))
        if parse_protocol_label(features.get(PROTOCOL_COLUMN)):
            statements = check_protocol(model, str(features[PROTOCOL_COLUMN]), allow)
        elif features and not model.is_guideline:  # A guideline reads plain sizes, which have no settings.
            statements = check_protocol(model, None, [UNVERIFIED_PROTOCOL]) if model.protocol_label else ()
    columns = match_input_columns(model, cells, protocol)
    row = {name: cells[column] for name, column in columns.items()}
    if model.is_guideline:
        row |= {
            name: value
            for key, value in (clinical or {}).items()
            if (name := str(key).casefold()) in RELATED_FINDINGS
        }
    prediction = predict_row(row, model, notes=notes, allow=allow, statements=statements)
    if variants is None or prediction.error:
        return prediction
    variant_rows = (
        row | {name: variant[column] for name, column in columns.items() if column in variant}
        for variant in variants
    )
    variant_predictions = [
        predict_row(variant, model, allow=allow, explain=False) for variant in variant_rows
    ]
    return replace(prediction, spread=_compute_prediction_range(prediction, variant_predictions))


def _match_user_inputs(model: "Model", clinical: Mapping[str, object]) -> dict[str, object]:
    """Key `clinical` by the model's spelling of each input, and drop the entries that it does not read."""
    names = {item.name.casefold(): item.name for item in (*model.clinical_inputs, *model.measurement_inputs)}
    entries = {str(key).casefold(): value for key, value in clinical.items()}
    omitted_names = names.keys() - entries.keys()
    for key in entries.keys() - names.keys():
        if get_close_matches(key, omitted_names, n=1, cutoff=_MISSPELLING_SIMILARITY):
            raise make_unknown_name_error(
                "clinical input", key, map(names.__getitem__, omitted_names), "clinical"
            )
    return {names[key]: value for key, value in entries.items() if key in names}


def predict_row(
    cells: Mapping[str, object],
    model: "Model",
    *,
    notes: Sequence[Note] = (),
    allow: Collection[str] = (),
    statements: Sequence[str] = (),
    explain: bool = True,
) -> Prediction:
    """Score a case whose protocol and columns have been checked, or withhold its score.

    Parameters
    ----------
    cells
        The raw value of each input, by the input's name.
    notes
        The case's quality notes.
    statements
        Sentences to add to the result.
    explain
        Whether to compute the feature contributions.
    """
    if model.is_guideline:
        cells = {**cells, **infer_findings(cells)}
    values = {item.name: item.parse_value(cells.get(item.name)) for item in model.inputs}
    try:
        _check_required_inputs(model, values)
        output = model.scorer(values, explain)
    except InputError as error:
        withheld = make_withheld_prediction(model, error)
        return replace(withheld, missing=list_missing_inputs(values), notes=tuple(notes))
    problems = _find_problems(model, values, notes)
    if blocking_problems := {code: text for code, text in problems.items() if code not in allow}:
        withheld = make_withheld_prediction(model, _make_blocking_error(blocking_problems))
        return replace(withheld, notes=tuple(notes), overridable=tuple(blocking_problems))
    overrides = [
        f"Scored on request despite the failed check '{code}'. {text}" for code, text in problems.items()
    ]
    if overrides or statements:
        output = replace(output, statements=(*overrides, *output.statements, *statements))
    return Prediction(
        **vars(output),
        model=model.name,
        derived_from=model.card.derived_from,
        notices=model.card.all_notices,
        out_of_range=tuple(_find_out_of_range_inputs(model, values)),
        notes=tuple(notes),
    )


def make_withheld_prediction(model: "Model", error: InputError) -> Prediction:
    """Return the result of a case that gets no score because of `error`."""
    card = model.card
    return Prediction(
        error=error.to_dict(), model=model.name, derived_from=card.derived_from, notices=card.all_notices
    )


def _check_required_inputs(model: "Model", values: Mapping[str, InputValue]) -> None:
    missing_inputs = [item for item in model.inputs if item.required and values[item.name] is None]
    if not missing_inputs:
        return
    titles = format_name_list([model_input.title for model_input in missing_inputs], 3)
    columns = filter(None, (parse_column(model_input.name) for model_input in missing_inputs))
    regions = list(dict.fromkeys(column.region for column in columns if column.region))
    if not regions:
        raise InputError(f"There is no value for {titles}", code="missing_input", remedy="supply it")
    region_names = " or the ".join(region.replace("_", " ") for region in regions)
    description = f"There is no measurement of the {region_names} ({titles})"
    if regions[0] in ("gland", "parenchyma") or regions[0] not in REGIONS:
        raise InputError(description, code="missing_input", remedy="segment it", parameter="segmentation")
    raise InputError(
        description,
        code="missing_input",
        remedy=("segment it, or declare it not visible with ", Parameter("roles", None, key=regions[0])),
        parameter="roles",
    )


def _find_problems(model: "Model", values: Mapping[str, InputValue], notes: Sequence[Note]) -> dict[str, str]:
    """Return the code and description of each overridable reason to withhold the score."""
    problems: dict[str, str] = {}
    if notes:
        replaced = {
            size.replaces for size in model.measurement_inputs if isinstance(values[size.name], float)
        }
        names = [feature.name for feature in model.feature_inputs if values[feature.name] is not None]
        for note in find_blocking_notes(notes, set(names) - replaced):
            problems.setdefault(note.code, note.message)
    for site_input in model.inputs:
        if site_input.open_ended and values[site_input.name] is None:
            problems[UNSEEN_SITE] = _describe_unseen_site(site_input)
    return problems


def _describe_unseen_site(site_input: ModelInput) -> str:
    return (
        f"The model harmonises features with ComBat, and has no correction for this case's {site_input.name} "
        f"(it has one for {format_name_list(site_input.categories)})."
    )


def _make_blocking_error(problems: Mapping[str, str]) -> InputError:
    code = next(iter(problems))
    remedy = "train the model with cases from this site" if code == UNSEEN_SITE else "correct the input"
    parts: list[str | Parameter] = [f"{remedy}, or score the case regardless with "]
    for index, problem_code in enumerate(problems):
        parts += [" and " if index else "", Parameter("allow", problem_code)]
    return InputError(f"{' '.join(problems.values())} The score is withheld", code=code, remedy=parts)


def _find_out_of_range_inputs(model: "Model", values: Mapping[str, InputValue]) -> Iterable[OutOfRangeInput]:
    for model_input in model.inputs:
        value = values[model_input.name]
        low = model_input.low
        high = model_input.high
        if isinstance(value, float) and low is not None and high is not None and not low <= value <= high:
            yield OutOfRangeInput(model_input.name, value, low, high)


def _compute_prediction_range(original: Prediction, variants: Sequence[Prediction]) -> PredictionRange:
    scored = [variant for variant in variants if not variant.error]
    probabilities = {
        name: [probability, *(variant.probabilities[name] for variant in scored)]
        for name, probability in original.probabilities.items()
    }
    return PredictionRange(
        variants=len(scored),
        flips=sum(variant.call != original.call for variant in scored),
        unscored=len(variants) - len(scored),
        low={name: min(values) for name, values in probabilities.items()},
        high={name: max(values) for name, values in probabilities.items()},
    )
