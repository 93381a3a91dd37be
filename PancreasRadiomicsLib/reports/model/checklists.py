"""Fill in the CLEAR and METRICS checklists as far as a run knows the answers."""

from collections.abc import Mapping
from enum import StrEnum
from typing import NamedTuple

from ...modelling.baselines import CLINICAL_BASELINE, SITE_BASELINE, VOLUME_BASELINE
from ...modelling.evaluation.result import Evaluation
from ...modelling.evaluation.schema import Metrics
from ...modelling.selection.filters import StabilityFilter
from ...protocol.columns import parse_column
from .blocks import Cell, ReportSection, TableBlock, TableColumn
from .checklist_items import CLEAR_TOPICS, METRICS_ITEMS


class ItemStatus(StrEnum):
    MET = "Yes"
    NOT_MET = "No"
    TO_CONFIRM = "Author to confirm"
    OPEN = "Author to answer"
    NOT_APPLICABLE = "Not applicable"


class ChecklistEntry(NamedTuple):
    status: ItemStatus = ItemStatus.OPEN
    evidence: str = ""


type Entries = dict[int, ChecklistEntry]


def build_checklist_section(result: Evaluation) -> ReportSection:
    """Tabulate both checklists."""
    metrics_entries = fill_metrics_checklist(result)
    clear_entries = fill_clear_checklist(result)
    low, high = compute_metrics_range(metrics_entries)
    met_count = sum(entry.status is ItemStatus.MET for entry in clear_entries.values())
    columns = [
        TableColumn("Item", "count"),
        TableColumn("Topic"),
        TableColumn("Status"),
        TableColumn("Evidence"),
    ]
    metrics_rows: list[list[Cell]] = [
        [number, topic, *map(str, metrics_entries[number]), f"{weight:.4f}"]
        for number, (topic, weight) in METRICS_ITEMS.items()
    ]
    clear_rows: list[list[Cell]] = [
        [number, topic, *map(str, clear_entries[number])] for number, topic in CLEAR_TOPICS.items()
    ]
    return ReportSection(
        "Checklists",
        [
            "The topics are paraphrased, and the articles give each item in full. A 'Yes' holds only if the "
            "paper reports that evidence. Copy the CSV files in tables/ before completing them.",
            TableBlock(
                "metrics-checklist",
                "METRICS",
                [*columns, TableColumn("Weight", "summary")],
                metrics_rows,
                f"The score lies between {low:.0%}, if no open item is met, and {high:.0%}, if all are. "
                "After Kocak et al., Insights into Imaging 2024;15:8, doi:10.1186/s13244-023-01572-w.",
            ),
            TableBlock(
                "clear-checklist",
                "CLEAR",
                columns,
                clear_rows,
                "After Kocak et al., Insights into Imaging 2023;14:75, doi:10.1186/s13244-023-01415-8.",
            ),
        ],
        f"METRICS {low:.0%} to {high:.0%}; {met_count} of {len(CLEAR_TOPICS)} CLEAR items filled in",
    )


def compute_metrics_range(entries: Mapping[int, ChecklistEntry]) -> tuple[float, float]:
    """Return the METRICS score if none of the undecided items is met, and if all are."""
    weights = dict.fromkeys(ItemStatus, 0.0)
    for number, (_, weight) in METRICS_ITEMS.items():
        weights[entries[number].status] += weight
    applicable = sum(weights.values()) - weights[ItemStatus.NOT_APPLICABLE]
    return weights[ItemStatus.MET] / applicable, 1 - weights[ItemStatus.NOT_MET] / applicable


def fill_metrics_checklist(result: Evaluation) -> Entries:
    """Return an entry for every METRICS item."""
    metrics = result.metrics
    extraction = metrics["extraction"]
    simple_baselines = [
        title for title in (CLINICAL_BASELINE, VOLUME_BASELINE) if title in metrics["baselines"]
    ]
    entries = dict.fromkeys(METRICS_ITEMS, ChecklistEntry()) | {
        4: _mark_unconfirmed(_describe_sites(result)),
        6: _mark_unconfirmed(_describe_acquisition(metrics)),
        17: ChecklistEntry(ItemStatus.NOT_APPLICABLE, "The features are hand-crafted."),
        19: _mark_unconfirmed(_describe_confounders(metrics)),
        20: _mark_met(_describe_metrics(metrics), "The model gives no AUC or no confusion matrix."),
        21: _mark_met(metrics["statistics"]),
        22: _mark_met(
            "Calibration curve, slope and Brier score." if metrics["curves"] else "", "No probabilities."
        ),
        24: _mark_met(
            _describe_comparators(metrics), "No clinical predictors or radiologists' calls were given."
        ),
        25: _mark_met(
            _describe_tests(simple_baselines), "There was no volume feature and no clinical predictor."
        ),
    }
    if extraction:
        entries[11] = _mark_unconfirmed(
            f"{extraction['resampling']} {extraction['intensities']} {extraction['discretization']}"
        )
        entries[12] = _mark_met(extraction["software"]) if extraction["software"] else ChecklistEntry()
        entries[13] = _mark_met(extraction["settings"])
    if result.is_training:
        return entries | _fill_metrics_training_items(metrics)
    entries |= dict.fromkeys(
        (14, 15, 16, 18, 23, 26), ChecklistEntry(evidence="See the model's training report.")
    )
    if metrics["apparent"]:
        entries[27] = ChecklistEntry(ItemStatus.NOT_MET, "The model was trained on these cases.")
    else:
        entries[27] = _mark_unconfirmed(
            "The model was applied unchanged. The cases must come from another institution."
        )
    return entries


def _fill_metrics_training_items(metrics: Metrics) -> Entries:
    phases = {column.phase for column in map(parse_column, metrics["selected"]) if column and column.phase}
    multiphase_evidence = f"The model reads {len(phases)} phases. It must be shown to beat a single phase."
    return {
        14: _mark_met(_describe_stability(metrics), "No feature was filtered by stability."),
        15: _mark_met(_describe_reduction(metrics), "No step reduced the number of features."),
        16: _mark_unconfirmed(describe_sample_size(metrics)),
        18: _mark_met("Folds were split by patient, and every fitted step saw only its training fold."),
        23: _mark_unconfirmed(multiphase_evidence)
        if len(phases) > 1
        else _mark_met("The model reads at most one phase."),
        26: _mark_met(_describe_split(metrics)),
        27: ChecklistEntry(evidence="Not part of this run: validate the model at another institution."),
        30: ChecklistEntry(evidence="model.json can be shared."),
    }


def fill_clear_checklist(result: Evaluation) -> Entries:
    """Return an entry for every CLEAR item."""
    metrics = result.metrics
    extraction = metrics["extraction"]
    comparators = _describe_comparators(metrics)
    no_comparators = "No clinical predictors or radiologists' calls were given."
    compared_models = [*metrics["baselines"], *metrics.get("comparisons", {})]
    entries = dict.fromkeys(CLEAR_TOPICS, ChecklistEntry()) | {
        7: _mark_unconfirmed("This checklist can be submitted as a supplement."),
        16: _mark_unconfirmed(_describe_acquisition(metrics)),
        36: _mark_unconfirmed(_describe_confounders(metrics)),
        38: _mark_unconfirmed(
            f"{result.kind} results. State whether the test cases come from another institution."
        ),
        39: _mark_met(_describe_metrics(metrics), "The model gives no AUC or no confusion matrix."),
        40: _mark_met(metrics["statistics"]),
        41: _mark_met(_describe_tests(compared_models), "No other model was compared."),
        42: _mark_met(comparators, no_comparators),
        44: _mark_unconfirmed("tables/patients.csv covers the predictors and the site."),
        45: _mark_unconfirmed(
            "tables/case-flow.csv starts from the feature table, so add any earlier exclusions."
        ),
        47: _mark_met(result.headline),
        48: _mark_met(comparators and "tables/performance.csv holds the results.", no_comparators),
        54: _mark_unconfirmed("The feature table and predictions.csv can be shared, if consent allows."),
    }
    if extraction:
        entries |= {
            21: _mark_met(extraction["intensities"]),
            22: _mark_met(extraction["resampling"]),
            23: _mark_met(extraction["discretization"]),
            24: _mark_met(extraction["images"]),
            25: _mark_met(extraction["software"]) if extraction["software"] else ChecklistEntry(),
            26: _mark_met(extraction["classes"]),
            27: _mark_met(extraction["classes"]),
            28: _mark_met(extraction["settings"]),
            55: _mark_unconfirmed(extraction["settings"]),
        }
    if result.is_training:
        return entries | _fill_clear_training_items(result)
    training_items = (15, 29, 30, 32, 33, 34, 35, 37, 43, 46)
    return entries | dict.fromkeys(
        training_items, ChecklistEntry(evidence="See the model's training report.")
    )


def _fill_clear_training_items(result: Evaluation) -> Entries:
    metrics = result.metrics
    settings = metrics["settings"]
    in_methods = "The methods paragraph states it."
    class_sizes = ", ".join(f"{count} {name}" for name, count in metrics["classes"].items())
    predictors = ", ".join(settings["predictors"])
    selection = "the recipe was fixed beforehand"
    if settings["saved_model"]:
        selection = f"'{settings['saved_model']}' was saved in place of the recipe's model"
    stability = _describe_stability(metrics)
    return {
        9: _mark_unconfirmed(describe_sample_size(metrics)),
        12: _mark_unconfirmed("The methods paragraph and the selection table list the steps to draw."),
        15: _mark_met(_describe_split(metrics)),
        17: _mark_unconfirmed(f"Define {predictors}.")
        if predictors
        else ChecklistEntry(ItemStatus.NOT_APPLICABLE, "None were used."),
        29: _mark_met("The notes count the missing values, and the methods paragraph states any imputation."),
        30: _mark_met(
            f"The classes were {class_sizes}. Folds were stratified. The methods state any class weights."
        ),
        31: _mark_unconfirmed(stability and f"{stability} The item also asks for agreement between readers."),
        32: _mark_met(in_methods),
        33: _mark_met(_describe_reduction(metrics) or "No step reduced the number of features."),
        34: _mark_met(in_methods),
        35: _mark_met(in_methods),
        37: _mark_met(f"Any tuning used the training folds alone, and {selection}."),
        43: _mark_unconfirmed("tables/importance.csv ranks the predictors." if metrics["importance"] else ""),
        46: _mark_met(f"{len(metrics['selected'])} predictors were selected; see tables/importance.csv."),
        56: _mark_unconfirmed(
            "The settings in metrics.json reproduce the run with this version of the software."
        ),
        57: _mark_unconfirmed("model.json can be shared." if result.model else ""),
    }


def describe_sample_size(metrics: Metrics) -> str:
    """Compare the cohort with Riley's minimum sample size."""
    size = metrics["sample_size"]
    if size is None:
        return ""
    assumption = (
        "a Nagelkerke R² of 0.15" if size["assumed_auc"] is None else f"an AUC of {size['assumed_auc']:.2f}"
    )
    text = (
        f"The cohort has {size['patients']:,} patients, {size['events']:,} of them {metrics['positive']}. "
        f"Assuming {assumption}, Riley's criteria ask for at least {size['required_patients']:,} patients "
        f"for its {size['candidate_parameters']:,} candidate parameters."
    )
    if 0 < size["selected_parameters"] < size["candidate_parameters"]:
        text += (
            f" Had the {size['selected_parameters']} selected ones been prespecified, they would ask for "
            f"{size['required_patients_for_selected']:,}."
        )
    return text


def _mark_met(evidence: str, reason_not_met: str = "") -> ChecklistEntry:
    """Return the entry of an item that the run decides: it is met if there is `evidence`."""
    return (
        ChecklistEntry(ItemStatus.MET, evidence)
        if evidence
        else ChecklistEntry(ItemStatus.NOT_MET, reason_not_met)
    )


def _mark_unconfirmed(evidence: str) -> ChecklistEntry:
    """Return the entry of an item that only the author can decide."""
    return ChecklistEntry(ItemStatus.TO_CONFIRM, evidence) if evidence else ChecklistEntry()


def _describe_sites(result: Evaluation) -> str:
    count = len(result.site_results)
    return (
        f"Results are given for {count} sites. Scanners alone do not count as centres." if count > 1 else ""
    )


def _describe_acquisition(metrics: Metrics) -> str:
    return (
        "tables/acquisition.csv lists what the images record. Add the contrast protocol."
        if metrics["acquisition"]
        else ""
    )


def _describe_confounders(metrics: Metrics) -> str:
    titles = [title for title in (SITE_BASELINE, VOLUME_BASELINE) if title in metrics["baselines"]]
    return _describe_tests(titles)


def _describe_metrics(metrics: Metrics) -> str:
    is_complete = metrics["auc"] is not None and "confusion" in metrics
    return "AUC, confusion matrix, and precision, recall and F1 by class." if is_complete else ""


def _describe_tests(titles: list[str]) -> str:
    names = ", ".join(f"'{title}'" for title in titles[:4]) + (" and others" if len(titles) > 4 else "")
    return f"Compared by DeLong's test with {names}." if titles else ""


def _describe_comparators(metrics: Metrics) -> str:
    sentences = [_describe_tests([title for title in metrics["baselines"] if title == CLINICAL_BASELINE])]
    if metrics["readers"]:
        sentences.append("Compared by McNemar's test with radiologists' calls.")
    return " ".join(filter(None, sentences))


def _describe_stability(metrics: Metrics) -> str:
    steps = [step for step in metrics["selection_steps"] if step["step"] == StabilityFilter.title]
    if not steps:
        return ""
    return "The stability filter kept {} of {} columns.".format(
        sum(step["output_count"] for step in steps), sum(step["input_count"] for step in steps)
    )


def _describe_reduction(metrics: Metrics) -> str:
    stability_steps = [step for step in metrics["selection_steps"] if step["step"] == StabilityFilter.title]
    stable_count = metrics["candidate_count"] - sum(
        step["input_count"] - step["output_count"] for step in stability_steps
    )
    selected_count = metrics["selected_count"]
    return (
        f"Selection kept {selected_count} of {stable_count} columns." if selected_count < stable_count else ""
    )


def _describe_split(metrics: Metrics) -> str:
    settings = metrics["settings"]
    text = f"Nested {settings['folds']}-fold cross-validation by patient (repeats: {settings['repeats']})"
    holdout = metrics.get("holdout")
    return f"{text}, and a hold-out set ({holdout['description']})." if holdout else f"{text}."
