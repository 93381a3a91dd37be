"""Assemble the report of a training run or a validation: the verdict first, and the rest collapsed."""

from typing import NamedTuple

from ...modelling.evaluation.result import Evaluation, format_auc
from ...modelling.evaluation.schema import Metrics, Performance
from ..page import format_number, render_page
from . import figures, tables
from .blocks import Block, FigureBlock, ListBlock, ReportSection, TableBlock, drop_empty_blocks
from .checklists import build_checklist_section, describe_sample_size

_MODEL_TITLE = "This model"
_DIFFERENCE_NOTE = "The AUC difference is the row's AUC minus this model's."


class ModelReport(NamedTuple):
    """The HTML page, and by file stem the SVG text of each figure and the CSV rows of each table."""

    page: str
    figures: dict[str, str]
    tables: dict[str, list[list[str | float | None]]]


def render_model_report(result: Evaluation) -> ModelReport:
    """Render the page, with its figures and tables as separate files."""
    metrics = result.metrics
    overview = _build_overview(result)
    sections = [section for section in _build_sections(result) if section.blocks]
    page = render_page(
        "model.html",
        title=f"Training report: {metrics['settings']['recipe']}"
        if result.is_training
        else f"Validation report: {metrics['model']}",
        synthetic=metrics["synthetic"],
        headline=result.headline,
        introduction=_write_introduction(result),
        warnings=result.warnings,
        overview=overview,
        sections=sections,
    )
    blocks = [
        *overview,
        *(block for section in sections for block in section.blocks),
        *tables.build_data_tables(metrics),
    ]
    return ModelReport(
        page,
        {block.name: block.svg for block in blocks if isinstance(block, FigureBlock)},
        {block.name: block.to_csv_rows() for block in blocks if isinstance(block, TableBlock)},
    )


def _write_introduction(result: Evaluation) -> str:
    metrics = result.metrics
    class_sizes = [
        f"{count} {name}" + (" (the positive class)" if name == metrics["positive"] else "")
        for name, count in metrics["classes"].items()
    ]
    sentences = [f"Cases: {', '.join(class_sizes)}."]
    if (holdout := metrics.get("holdout")) and holdout["is_user_defined"]:
        sentences.append(f"In the hold-out set of {holdout['cases']} further cases: {format_auc(holdout)}.")
    if not result.is_training:
        sentences.append(f"The model: {result.card.derived_from}")
    return " ".join([*sentences, *result.card.notices])


def _build_overview(result: Evaluation) -> list[Block]:
    metrics = result.metrics
    footnotes = ["Brackets hold 95% confidence intervals."]
    if metrics["baselines"]:
        footnotes.append(_DIFFERENCE_NOTE)
    aucs = metrics.get("auc_by_repeat", [])
    if len(aucs) > 1:
        footnotes.append(
            f"Figures are means over {len(aucs)} repeats, with AUCs from {min(aucs):.3f} to {max(aucs):.3f}."
        )
    results: dict[str, Performance] = {_MODEL_TITLE: metrics, **metrics["baselines"]}
    has_results = metrics["auc"] is not None or "accuracy" in metrics
    return drop_empty_blocks(
        tables.build_results_table(
            "performance", "", "Model", results if has_results else {}, " ".join(footnotes)
        ),
        tables.build_verdict_table(metrics),
        figures.draw_performance("performance", metrics, metrics["baselines"]),
    )


def _build_sections(result: Evaluation) -> list[ReportSection]:
    metrics = result.metrics
    notes = ReportSection("Notes", [ListBlock(result.notes)] if result.notes else [], is_open=True)
    if result.is_training:
        specific_sections = [
            _build_holdout_section(metrics),
            *_build_comparison_sections(metrics),
            _build_model_section(metrics),
            _build_selection_section(metrics),
            _build_sample_size_section(metrics),
        ]
    else:
        card = [ListBlock(lines, heading) for heading, lines in result.card.get_sections().items()]
        specific_sections = [
            ReportSection(
                "Comparison with the training cohort", drop_empty_blocks(tables.build_shift_table(metrics))
            ),
            ReportSection("The model's card", card),
        ]
    return [
        notes,
        _build_classification_section(metrics),
        ReportSection(
            "Comparison with radiologists",
            drop_empty_blocks(tables.build_reader_table("readers", metrics, metrics["readers"])),
        ),
        _build_site_section(result),
        *specific_sections,
        _build_cohort_section(metrics),
        ReportSection("Methods", [metrics["methods"]]),
        build_checklist_section(result),
    ]


def _build_classification_section(metrics: Metrics) -> ReportSection:
    is_repeated = len(metrics.get("auc_by_repeat", [])) > 1
    footnote = "Counts are means over the repeats, so they need not be whole." if is_repeated else ""
    return ReportSection(
        "Confusion matrix and calibration",
        drop_empty_blocks(
            tables.build_confusion_table("confusion", "By class", {_MODEL_TITLE: metrics}, footnote),
            tables.build_calibration_table("calibration", {_MODEL_TITLE: metrics, **metrics["baselines"]}),
        ),
    )


def _build_site_section(result: Evaluation) -> ReportSection:
    footnote = "The first columns count each class's cases. A site with one class has no AUC."
    if result.is_training:
        footnote = f"The whole recipe was trained on the other sites, and tested on this one. {footnote}"
    table = tables.build_results_table("sites", "", "Site", result.site_results, footnote, with_counts=True)
    aucs = [site["auc"] for site in result.site_results.values() if site["auc"] is not None]
    summary = f"AUC from {min(aucs):.2f} to {max(aucs):.2f}" if len(aucs) > 1 else ""
    return ReportSection(
        "Each site left out" if result.is_training else "By site", drop_empty_blocks(table), summary
    )


def _build_holdout_section(metrics: Metrics) -> ReportSection:
    holdout = metrics.get("holdout")
    if holdout is None:
        return ReportSection("", [])
    text = f"The hold-out set is {holdout['description']}, and holdout.csv lists the cases of both sets. "
    if holdout["is_user_defined"]:
        text += "The saved model and the cross-validation used the training set alone."
    else:
        text += "The recipe was fitted on the rest. One split is noisy, so quote the cross-validated figure."
    results: dict[str, Performance] = {
        _MODEL_TITLE: holdout,
        **holdout["baselines"],
        **holdout["comparisons"],
    }
    partitions: dict[str, Performance] = {
        "Training set (apparent)": holdout["training"],
        "Hold-out set": holdout,
    }
    partitions |= {f"Hold-out set, {title}": result for title, result in holdout["comparisons"].items()}
    blocks = drop_empty_blocks(
        text,
        tables.build_results_table(
            "holdout-performance", "", "Model", results, _DIFFERENCE_NOTE if len(results) > 1 else ""
        ),
        figures.draw_performance("holdout-performance", holdout, holdout["baselines"]),
        tables.build_confusion_table("holdout-confusion", "By class", partitions),
        tables.build_calibration_table("holdout-calibration", {_MODEL_TITLE: holdout}),
        tables.build_reader_table("holdout-readers", holdout, holdout["readers"]),
        tables.build_characteristics_table(
            "holdout-patients",
            "Training against hold-out patients",
            holdout["characteristics"],
            ("Training", "Hold-out"),
        ),
    )
    return ReportSection(
        "The hold-out set" if holdout["is_user_defined"] else "The paper's 70/30 split",
        blocks,
        format_auc(holdout),
    )


def _build_comparison_sections(metrics: Metrics) -> list[ReportSection]:
    comparisons: dict[str, Performance] = (
        {_MODEL_TITLE: metrics, **metrics["comparisons"]} if metrics["comparisons"] else {}
    )
    footnote = f"All use the same folds. {_DIFFERENCE_NOTE} The best of many rows is optimistic."
    contours = metrics.get("outlines", {})
    return [
        ReportSection(
            "The paper's comparisons",
            drop_empty_blocks(
                tables.build_results_table("comparisons", "", "Model", comparisons, footnote),
                figures.draw_roc_comparison("comparisons", "The paper's comparisons", comparisons),
            ),
        ),
        ReportSection(
            "Drawn and perturbed contours",
            drop_empty_blocks(
                tables.build_results_table(
                    "contours",
                    "",
                    "Held-out cases measured on",
                    contours,
                    "Each fold's model was trained on the drawn contours.",
                    with_counts=True,
                ),
                figures.draw_roc_comparison("contours", "Drawn and perturbed contours", contours),
            ),
        ),
    ]


def _build_model_section(metrics: Metrics) -> ReportSection:
    if not metrics["selected"]:
        return ReportSection("", [])
    sentences = []
    settings = [
        f"{tables.PARAMETER_TITLES.get(key, key)} {'unlimited' if value is None else value}"
        for key, value in metrics["tuned"].items()
        if (key, value) != ("cost", 0)
    ]
    if settings:
        sentences.append(f"Its settings: {'; '.join(settings)}.")
    if metrics["threshold"] is not None:
        sentences.append(
            f"It calls {metrics['positive']} from a probability of {format_number(metrics['threshold'])}."
        )
    blocks = drop_empty_blocks(
        " ".join(sentences),
        tables.build_coefficient_table(metrics),
        tables.build_importance_table(metrics),
        figures.draw_importance(metrics),
        figures.draw_correlation(metrics),
    )
    count = len(metrics["selected"])
    return ReportSection("The fitted model", blocks, f"{count} predictor{'s' if count > 1 else ''}")


def _build_selection_section(metrics: Metrics) -> ReportSection:
    blocks = drop_empty_blocks(
        *tables.build_selection_tables(metrics),
        figures.draw_selection_frequency(metrics),
        figures.draw_tuning(metrics),
        tables.build_univariate_table(metrics),
    )
    return ReportSection("Feature selection and tuning", blocks)


def _build_sample_size_section(metrics: Metrics) -> ReportSection:
    size = metrics["sample_size"]
    if size is None:
        return ReportSection(
            "Sample size", ["Riley's criteria apply to two classes, so no minimum is given."]
        )
    caveat = (
        "The criteria (Riley et al., Statistics in Medicine 2019;38:1276) were derived for logistic "
        "regression. More flexible models need more patients."
    )
    summary = f"{size['patients']:,} patients, against a minimum of {size['required_patients']:,}"
    return ReportSection("Sample size", [describe_sample_size(metrics), caveat], summary)


def _build_cohort_section(metrics: Metrics) -> ReportSection:
    classes = list(metrics["classes"])
    blocks = drop_empty_blocks(
        tables.build_flow_table(metrics),
        tables.build_characteristics_table("patients", "Patients", metrics["characteristics"], classes),
        tables.build_characteristics_table("acquisition", "Acquisition", metrics["acquisition"], classes),
    )
    excluded_count = sum(metrics["exclusions"].values())
    return ReportSection(
        "Patients and acquisition", blocks, f"cases excluded: {excluded_count}" if excluded_count else ""
    )
