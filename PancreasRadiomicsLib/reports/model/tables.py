"""The tables of a model report, built from the content of metrics.json."""

import math
from collections.abc import Mapping, Sequence

from ...modelling.evaluation.result import MEASURE_TITLES, get_estimates
from ...modelling.evaluation.schema import CharacteristicRow, Estimate, Metrics, Performance
from ...protocol.titles import describe_column
from .blocks import Cell, TableBlock, TableColumn

#: The names of the stored hyperparameters that are not self-explanatory.
PARAMETER_TITLES = {
    "variables": "features per split",
    "leaf": "minimum leaf size",
    "cost": "class weight exponent",
    "units": "hidden units",
    "decay": "weight decay",
}
_MAX_SHOWN_ROWS = 30
_NAME_COLUMNS = (TableColumn("Predictor", "identifier"), TableColumn("Meaning"))


def build_results_table(
    name: str,
    title: str,
    row_heading: str,
    results: Mapping[str, Performance],
    footnote: str = "",
    *,
    with_counts: bool = False,
) -> TableBlock:
    """Tabulate the AUC and the rates of `results`, with any tests against the model."""
    estimates = {row_title: get_estimates(result) for row_title, result in results.items()}
    measures = [key for key in MEASURE_TITLES if any(key in row for row in estimates.values())]
    has_tests = any("delong" in result for result in results.values())
    if "sensitivity" in measures and (has_tests or with_counts):
        measures = [key for key in measures if key != "accuracy"]
    classes = list(next(iter(results.values()))["classes"]) if with_counts and results else []
    columns = [
        TableColumn(row_heading),
        *(TableColumn(class_name, "count") for class_name in classes),
        *(TableColumn(MEASURE_TITLES[key], "decimal" if key == "auc" else "percent") for key in measures),
    ]
    if has_tests:
        columns += [TableColumn("AUC difference", "difference"), TableColumn("DeLong p", "p")]
    rows = []
    for row_title, result in results.items():
        row: list[Cell] = [row_title, *(result["classes"][class_name] for class_name in classes)]
        row += [estimates[row_title].get(key) for key in measures]
        if test := result.get("delong"):
            row += [Estimate(0 - test["difference"], 0 - test["high"], 0 - test["low"]), test["p"]]
        elif has_tests:
            row += ["", ""]
        rows.append(row)
    return TableBlock(name, title, columns, rows, footnote)


def build_confusion_table(
    name: str, title: str, results: Mapping[str, Performance], footnote: str = ""
) -> TableBlock:
    """Tabulate the confusion matrix and the precision, recall and F1 of each class, for each of `results`."""
    results = {result_title: result for result_title, result in results.items() if "by_class" in result}
    classes = list(next(iter(results.values()))["classes"]) if results else []
    has_several = len(results) > 1
    rows: list[list[Cell]] = []
    for result_title, result in results.items():
        accuracy = get_estimates(result).get("accuracy")
        for index, (class_name, rates) in enumerate(result["by_class"].items()):
            rows.append(
                [
                    *([result_title] if has_several else []),
                    f"Called {class_name}",
                    *result["confusion"][index],
                    Estimate.from_stored(rates["precision"], rates["precision_ci"]),
                    Estimate.from_stored(rates["recall"], rates["recall_ci"]),
                    rates["f1"],
                    "" if index else accuracy,
                ]
            )
    columns = [
        *([TableColumn("Cases")] if has_several else []),
        TableColumn("Call"),
        *(TableColumn(f"Truly {class_name}", "count") for class_name in classes),
        TableColumn("Precision", "percent"),
        TableColumn("Recall", "percent"),
        TableColumn("F1", "decimal"),
        TableColumn("Accuracy", "percent"),
    ]
    return TableBlock(name, title, columns, rows, footnote)


def build_verdict_table(metrics: Metrics) -> TableBlock:
    """Count a guideline's verdicts in each true class."""
    columns = [
        TableColumn("Verdict"),
        *(TableColumn(f"Truly {name}", "count") for name in metrics["classes"]),
    ]
    rows: list[list[Cell]] = [[verdict, *counts] for verdict, counts in metrics.get("verdicts", {}).items()]
    return TableBlock("verdicts", "", columns, rows)


def build_calibration_table(name: str, results: Mapping[str, Performance]) -> TableBlock:
    """Tabulate the calibration of each scored class of `results`."""
    rows: list[list[Cell]] = []
    for title, result in results.items():
        for class_name, curves in result.get("curves", {}).items():
            calibration = curves["calibration"]
            rows.append(
                [
                    title,
                    class_name,
                    Estimate.from_stored(calibration["brier"], calibration["brier_ci"]),
                    Estimate.from_stored(
                        calibration["observed_over_expected"], calibration["observed_over_expected_ci"]
                    ),
                    Estimate.from_stored(calibration["intercept"], calibration["intercept_ci"]),
                    Estimate.from_stored(calibration["slope"], calibration["slope_ci"]),
                ]
            )
    columns = [
        TableColumn("Model"),
        TableColumn("Probability of"),
        TableColumn("Brier score", "number"),
        TableColumn("Observed / expected", "decimal"),
        TableColumn("Intercept", "difference"),
        TableColumn("Slope", "decimal"),
    ]
    footnote = (
        "Ideally, observed / expected and the slope are 1, and the intercept and the Brier score are 0."
    )
    return TableBlock(name, "Calibration", columns, rows, footnote)


def build_reader_table(name: str, model: Performance, readers: Mapping[str, Performance]) -> TableBlock:
    """Tabulate the radiologists' calls beside the model's, with McNemar's tests."""
    if not readers:
        return TableBlock(name, "", [], [])
    tested_measures = list(
        dict.fromkeys(key for reader in readers.values() for key in reader.get("mcnemar", {}))
    )
    measures = [
        key for key in MEASURE_TITLES if key != "auc" and any(key in reader for reader in readers.values())
    ]
    columns = [TableColumn("Calls by"), TableColumn("Cases", "count")]
    columns += [TableColumn(MEASURE_TITLES[key], "percent") for key in measures]
    columns += [TableColumn(f"p, {key}", "p") for key in tested_measures]
    rows: list[list[Cell]] = [
        [
            title,
            result["cases"],
            *(get_estimates(result).get(key) for key in measures),
            *(result["mcnemar"].get(key) if "mcnemar" in result else "" for key in tested_measures),
        ]
        for title, result in {"This model": model, **readers}.items()
    ]
    footnote = "Each p is McNemar's test against the model (its first repeat), on the cases that both called."
    return TableBlock(name, "Radiologists", columns, rows, footnote)


def build_characteristics_table(
    name: str, title: str, characteristics: Sequence[CharacteristicRow], groups: Sequence[str]
) -> TableBlock:
    """Tabulate variables overall and in each of `groups`."""
    columns = [
        TableColumn("Variable"),
        TableColumn("Level"),
        *(TableColumn(group, "summary") for group in ("All", *groups)),
    ]
    rows: list[list[Cell]] = [
        [row["name"], row["level"], *row["cells"], "" if row["p"] is None else row["p"], row["test"]]
        for row in characteristics
    ]
    return TableBlock(name, title, [*columns, TableColumn("p", "p"), TableColumn("Test")], rows)


def build_flow_table(metrics: Metrics) -> TableBlock:
    """Count the table's cases, the exclusions and the analysed cases."""
    analysed = {"Analysed": metrics["cases"]}
    if (holdout := metrics.get("holdout")) and holdout["is_user_defined"]:
        analysed = {"Training set": metrics["cases"], "Hold-out set": holdout["cases"]}
    counts = {f"Excluded for {reason}": count for reason, count in metrics["exclusions"].items()} | analysed
    rows = list(({"In the table": sum(counts.values())} | counts).items())
    return TableBlock(
        "case-flow", "Flow of cases", [TableColumn("Stage"), TableColumn("Cases", "count")], rows
    )


def build_shift_table(metrics: Metrics) -> TableBlock:
    """Compare the validation cohort with the training cohort."""
    rows: list[list[Cell]] = [
        [
            shift["column"],
            shift["training"]["mean"],
            shift["training"]["sd"],
            shift["validation"]["mean"],
            shift["validation"]["sd"],
            "no overlap" if shift["standardized_difference"] is None else shift["standardized_difference"],
        ]
        for shift in metrics.get("cohort_shift", [])
    ]
    titles = ("Training mean", "Training SD", "Validation mean", "Validation SD")
    columns = [TableColumn("Variable", "identifier"), *(TableColumn(title, "number") for title in titles)]
    columns.append(TableColumn("Standardised difference", "difference"))
    footnote = (
        "The largest differences come first. The mean of a category is the fraction of cases that have it."
    )
    return TableBlock("cohort-comparison", "", columns, rows, footnote, _MAX_SHOWN_ROWS)


def build_coefficient_table(metrics: Metrics) -> TableBlock:
    """Tabulate the equation of a linear model, with the largest standardised effects first."""
    rows: list[list[Cell]] = []
    for class_name, equation in metrics["coefficients"].items():
        rows.append(["(intercept)", "", class_name, equation["intercept"], "", ""])
        for term in sorted(equation["terms"], key=lambda term: -abs(term["per_sd"])):
            odds_ratio = math.exp(min(term["per_sd"], 700))
            rows.append(
                [
                    *_make_name_cells(term["column"]),
                    class_name,
                    term["coefficient"],
                    term["per_sd"],
                    odds_ratio,
                ]
            )
    columns = [
        *_NAME_COLUMNS,
        TableColumn("Log-odds of"),
        TableColumn("Coefficient", "coefficient"),
        TableColumn("Per SD", "number"),
        TableColumn("Odds ratio per SD", "number"),
    ]
    footnote = (
        f"The log-odds against '{next(iter(metrics['classes']))}' are the intercept plus each coefficient "
        "times its predictor, in the predictor's own unit. A category counts as 1 if present and 0 otherwise."
    )
    if metrics["settings"]["combat"]:
        footnote += " The features are taken after ComBat."
    return TableBlock("coefficients", "The model's equation", columns, rows, footnote, _MAX_SHOWN_ROWS)


def build_importance_table(metrics: Metrics) -> TableBlock:
    """Tabulate the saved model's predictors, with their importance and how often the folds selected them."""
    importance: dict[str, Mapping[str, float | None]] = {
        branch: entry["values"] for branch, entry in metrics["importance"].items()
    }
    has_branches = any(importance)
    rows: list[list[Cell]] = [
        [
            *_make_name_cells(name),
            *([branch] if has_branches else []),
            fraction,
            metrics["selection_frequency"].get(name.partition(" = ")[0], 0),
        ]
        for branch, fractions in (importance or {"": dict.fromkeys(metrics["selected"])}).items()
        for name, fraction in fractions.items()
    ]
    columns = [*_NAME_COLUMNS, *([TableColumn("Branch")] if has_branches else [])]
    columns += [TableColumn("Importance", "decimal"), TableColumn("Folds that selected it", "percent")]
    methods = dict.fromkeys(entry["method"] for entry in metrics["importance"].values())
    footnote = f"Importance is the {' or the '.join(methods)}, as a fraction of the total." if methods else ""
    return TableBlock("importance", "Predictors", columns, rows, footnote, _MAX_SHOWN_ROWS)


def build_selection_tables(metrics: Metrics) -> list[TableBlock]:
    """Tabulate how many columns each selector passed on, and its own scores of the leading ones."""
    steps = {
        f"{step['branch']}: {step['step']}".removeprefix(": "): step for step in metrics["selection_steps"]
    }
    counts: list[list[Cell]] = [
        [title, step["input_count"], step["output_count"]] for title, step in steps.items()
    ]
    scores: list[list[Cell]] = [
        [title, name, step["score_title"], score]
        for title, step in reversed(steps.items())
        for name, score in step["scores"].items()
    ]
    count_columns = [
        TableColumn("Step"),
        TableColumn("Columns in", "count"),
        TableColumn("Columns out", "count"),
    ]
    score_columns = [
        TableColumn("Step"),
        _NAME_COLUMNS[0],
        TableColumn("Measure"),
        TableColumn("Score", "number"),
    ]
    return [
        TableBlock("selection-steps", "Selection on all cases", count_columns, counts),
        TableBlock("selection-scores", "The selectors' scores", score_columns, scores, max_shown_rows=10),
    ]


def build_univariate_table(metrics: Metrics) -> TableBlock:
    """Tabulate the individual p values and AUCs of features."""
    rows: list[list[Cell]] = [
        [group, row["feature"], row["p"], row["auc"]]
        for group, table in metrics["single_features"].items()
        for row in table
    ]
    columns = [
        TableColumn("Group"),
        TableColumn("Feature", "identifier"),
        TableColumn("Rank-sum p", "p"),
        TableColumn("AUC", "decimal"),
    ]
    footnote = "On all patients, with no correction for multiple testing. No fold uses these figures."
    return TableBlock("single-features", "Features on their own", columns, rows, footnote, _MAX_SHOWN_ROWS)


def build_data_tables(metrics: Metrics) -> list[TableBlock]:
    """Tabulate the numbers behind the correlation and tuning figures, for the CSV files only."""
    tables = []
    if matrix := metrics.get("correlation"):
        columns = [TableColumn("Predictor"), *(TableColumn(name, "number") for name in matrix["columns"])]
        rows: list[list[Cell]] = [
            [name, *row] for name, row in zip(matrix["columns"], matrix["values"], strict=True)
        ]
        tables.append(TableBlock("correlation", "", columns, rows))
    if curves := metrics.get("tuning"):
        columns = [
            TableColumn(title) for title in ("Branch", "Parameter", "Value", "Criterion", "Best inner score")
        ]
        rows = [
            [
                curve["branch"],
                PARAMETER_TITLES.get(curve["parameter"], curve["parameter"]),
                value,
                curve["criterion"],
                score,
            ]
            for curve in curves
            for value, score in zip(curve["values"], curve["scores"], strict=True)
        ]
        tables.append(TableBlock("tuning", "", columns, rows))
    return tables


def _make_name_cells(name: str) -> list[Cell]:
    description = describe_column(name)
    if description is None:
        return [name, ""]
    return [name, f"{description.title}, in {description.unit}" if description.unit else description.title]
