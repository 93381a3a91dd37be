"""The `predict` command: score one case, a case list or a table."""

import argparse
from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from tempfile import TemporaryDirectory

from ..cohort.case_entry import CaseEntry
from ..cohort.feature_writer import DEFAULT_CASE_ID
from ..cohort.outputs import list_paths
from ..errors import InputError, make_unknown_name_error
from ..files import check_output_path, write_text
from ..io.tables.table import check_csv_path
from ..modelling.scoring.comparison import GuidelineComparison
from ..modelling.scoring.inference import predict_features
from ..modelling.scoring.prediction import Prediction, Predictions, summarize_input_warnings
from ..modelling.serialization.model_file import Model, load_model
from ..notes import Note
from ..workflows.joined_table import load_clinical_table
from ..workflows.prediction.guidelines import compare_if_guideline, list_guideline_inputs
from ..workflows.prediction.measured_growth import get_growth_values
from ..workflows.prediction.predict import get_model_protocol, measure_case
from ..workflows.prediction.predict_cohort import SCORED_UNITS, join_clinical_rows, predict_cohort
from ..workflows.prediction.predict_table import (
    check_any_scored,
    check_predictions_output,
    predict_table,
    write_predictions,
)
from . import case_arguments
from .case_options import get_case_options
from .flags import add_overwrite_argument


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--model", required=True, metavar="NAME_OR_FILE", help="a bundled model or a model.json")
    add("--out", required=True, metavar="CSV", help="the table of predictions")
    add("--features", metavar="TABLE", help="score this feature table, instead of images")
    add("--clinical", metavar="TABLE", help="a CSV or xlsx table to join by case_id or patient_id")
    add(
        "--value",
        nargs="+",
        action="extend",
        metavar="NAME=VALUE",
        help="a clinical value or typed size of one case",
    )
    add("--growth", metavar="PATH", help="for a guideline, the directory or growth.csv that follow-up wrote")
    add(
        "--per",
        choices=SCORED_UNITS,
        default="case",
        help="with --cases, what a row describes (default: case)",
    )
    add("--protocol", metavar="NAME_OR_FILE", help="how to measure images, for a model that has no protocol")
    add("--perturb", action="store_true", help="also give the score's range under perturbation")
    add("--seed", type=int, default=0, metavar="N", help="the seed of the perturbations (default: 0)")
    add("--report", metavar="HTML", help="also write an HTML report of one case")
    case_arguments.add_allow_argument(parser)
    add_overwrite_argument(parser)
    case_arguments.add_input_arguments(parser)


def run(arguments: argparse.Namespace) -> int:
    model = load_model(arguments.model)
    check_csv_path(arguments.out)
    table = _get_scored_table(arguments, model)
    options = {name: getattr(arguments, name) for name in ("growth", "allow", "overwrite")}
    if table:
        clinical = arguments.clinical if arguments.features else None
        predictions, notes = predict_table(table, model, clinical=clinical, out=arguments.out, **options)
    elif arguments.cases:
        case_arguments.check_case_list_arguments(arguments)
        for name in ("clinical", "protocol", "per", "perturb", "seed", "jobs", "scheduler"):
            options[name] = getattr(arguments, name)
        options |= get_case_options(arguments)
        roles = case_arguments.parse_role_arguments(arguments)
        with case_arguments.show_progress_bar("case") as progress:
            predictions, notes = predict_cohort(
                arguments.cases, model, arguments.out, roles=roles, progress=progress, **options
            )
    else:
        return _run_single_case(arguments, model)
    _print_messages(notes)
    if len(predictions) == 1:
        print(*predictions.values())
    else:
        print(model.card.derived_from, *model.card.all_notices, sep="\n")
        _print_messages(summarize_input_warnings(list(predictions.values())))
    scored_count = sum(not prediction.error for prediction in predictions.values())
    print(f"Wrote {arguments.out}: {scored_count} of {len(predictions)} {arguments.per}s scored.")
    failures = {
        case_id: row.refusal
        for case_id, row in predictions.items()
        if row.refusal_code not in ("", "case_excluded")
    }
    return case_arguments.report_failures(failures)


def _get_scored_table(arguments: argparse.Namespace, model: Model) -> str | None:
    """Return the table whose rows are the cases, if any: the features, or the clinical table alone."""
    has_images = bool(arguments.image or arguments.segmentation or arguments.cases)
    if arguments.features and (has_images or arguments.perturb):
        raise InputError(
            "--features replaces the images, which --perturb needs",
            code="invalid_value",
            remedy="give one or the other",
        )
    if arguments.per != "case" and not arguments.cases:
        raise InputError(
            f"--per {arguments.per} is for a case list",
            code="invalid_value",
            remedy="give --cases, or give the table of 'extract --per lesion' as --features alone",
        )
    is_clinical_only = not (_requires_features(model) or has_images or arguments.value)
    table = arguments.features or (arguments.clinical if is_clinical_only else None)
    if (table or arguments.cases) and (arguments.value or arguments.report):
        raise InputError(
            "--value and --report are for one case",
            code="invalid_value",
            remedy="omit them, or give --segmentation",
        )
    return table


def _requires_features(model: Model) -> bool:
    return not all(feature.may_be_absent for feature in model.feature_inputs)


def _run_single_case(arguments: argparse.Namespace, model: Model) -> int:
    has_case = _requires_features(model) or arguments.segmentation or arguments.image or arguments.perturb
    entry = (
        case_arguments.parse_single_case(arguments)
        if has_case
        else CaseEntry(arguments.case_id or DEFAULT_CASE_ID, {})
    )
    entry, values = _read_case_values(arguments, model, entry)
    features = variants = None
    try:
        if has_case and model.feature_inputs:
            protocol = get_model_protocol(model, arguments.protocol)
            features, variants = measure_case(
                entry.load(protocol), protocol, perturb=arguments.perturb, seed=arguments.seed
            )
        prediction = predict_features(features or {}, model, values, variants, arguments.allow)
    except InputError as error:
        raise error.with_prefix(
            "" if entry.case_id == DEFAULT_CASE_ID else f"Case {entry.case_id}: "
        ) from None
    predictions = Predictions({entry.case_id: prediction})
    check_any_scored(predictions)
    comparison = compare_if_guideline(model, features, values, arguments.allow)
    _check_single_case_output(arguments, model, predictions)
    if arguments.report:
        _write_report(arguments, entry, prediction, model, comparison)
    write_predictions(arguments.out, predictions)
    case_arguments.print_notes(prediction.notes)
    print(prediction)
    if comparison and comparison.disagree:
        print(comparison)
    print(f"Wrote {arguments.out}: 1 of 1 cases scored.")
    return 0


def _check_single_case_output(arguments: argparse.Namespace, model: Model, predictions: Predictions) -> None:
    """With the default ID the case may be any patient, so only identical content is the same job."""
    input_paths = list_paths([arguments.clinical, arguments.growth])
    if DEFAULT_CASE_ID not in predictions:
        check_predictions_output(
            arguments.out, model, predictions, overwrite=arguments.overwrite, input_paths=input_paths
        )
        return
    check_output_path(
        arguments.out,
        overwrite=arguments.overwrite,
        is_same_job=lambda path: path.read_bytes() == _encode_predictions(predictions),
        input_paths=input_paths,
    )


def _encode_predictions(predictions: Predictions) -> bytes:
    with TemporaryDirectory() as temp_directory:
        path = Path(temp_directory, "predictions.csv")
        write_predictions(path, predictions)
        return path.read_bytes()


def _read_case_values(
    arguments: argparse.Namespace, model: Model, entry: CaseEntry
) -> tuple[CaseEntry, dict[str, object]]:
    """Return the case, whose ID a one-row clinical table may supply, and its clinical values and growth."""
    if arguments.clinical and not arguments.case_id:
        table = load_clinical_table(arguments.clinical)
        if len(table) > 1:
            raise InputError(
                "The clinical table has several rows",
                code="missing_input",
                remedy="name this case's row with --case-id",
            )
        entry = replace(entry, case_id=table.get_text(table.key_column)[0])
    (table_values,), _ = join_clinical_rows([entry], model, arguments.clinical)
    growth_values = get_growth_values(arguments.growth, model, arguments.case_id or "")
    typed_values = _parse_clinical_values(arguments.value or [], model)
    return entry, {**table_values, **growth_values, **typed_values}


def _parse_clinical_values(assignments: Iterable[str], model: Model) -> dict[str, str]:
    input_names = [model_input.name for model_input in (*model.clinical_inputs, *model.measurement_inputs)]
    input_names += list_guideline_inputs() if model.is_guideline else []  # For the side-by-side comparison.
    names_by_casefold = {name.casefold(): name for name in input_names}
    values = {}
    for assignment in assignments:
        name, separator, value = assignment.partition("=")
        if not separator or not input_names:
            raise InputError(
                f"--value {assignment} is no NAME=VALUE of this model",
                code="invalid_value",
                remedy="'models MODEL' lists its inputs",
            )
        if name.casefold() not in names_by_casefold:
            raise make_unknown_name_error("clinical input", name, input_names, "clinical")
        values[names_by_casefold[name.casefold()]] = value
    return values


def _write_report(
    arguments: argparse.Namespace,
    entry: CaseEntry,
    prediction: Prediction,
    model: Model,
    comparison: GuidelineComparison | None,
) -> None:
    from ..workflows.prediction.case_report import build_case_report, check_report_path, load_report_case

    case = measurement_protocol = None
    if entry.files:
        protocol = get_model_protocol(model, arguments.protocol) if model.feature_inputs else None
        case, measurement_protocol = load_report_case(entry.to_arguments(), protocol)
    page = build_case_report(
        case,
        measurement_protocol,
        prediction,
        model,
        title=arguments.case_id or "",
        comparison=comparison,
        growth=arguments.growth,
        case_id=arguments.case_id or "",
    )
    check_report_path(arguments.report, page, overwrite=arguments.overwrite)
    write_text(arguments.report, page)


def _print_messages(messages: Iterable[str]) -> None:
    case_arguments.print_notes(Note("tables", message) for message in messages)
