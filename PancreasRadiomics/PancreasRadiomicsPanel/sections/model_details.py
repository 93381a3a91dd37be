"""Model details: feature contributions, the score's range, the guideline comparison and the card."""

import html
import math
from contextlib import suppress

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.modelling.scoring.comparison import GuidelineComparison, compare_predictions
from PancreasRadiomicsLib.modelling.scoring.output import CriterionResult, FeatureContribution
from PancreasRadiomicsLib.modelling.scoring.prediction import Prediction
from PancreasRadiomicsLib.modelling.serialization.model_file import Model

from ..state import catalogue
from ..state.session import PanelSession
from ..widgets.case_summary import format_staleness
from ..widgets.forms import capitalize_first, format_bullets, format_grid, set_label_text, set_stale_text
from .base import PanelSection

_BAR_LENGTH = 6
_POSITIVE_COLOUR = "#d55e00"
_NEGATIVE_COLOUR = "#2a8fd0"
_HIGHLIGHT = ' style="background: rgba(255, 170, 0, 70)"'


class ModelDetailsSection(PanelSection):
    def __init__(self, session: PanelSession) -> None:
        super().__init__(session, "ModelDetails")
        self.job_status = self.add_job_status(self.ui.statusContainer)
        self._card_model: Model | None = None
        self.job_status.connect_button(self.ui.rangeButton, self._compute_range)

    def refresh(self) -> None:
        super().refresh()
        ui = self.ui
        model = self.session.selection.model
        self.widget.visible = model is not None
        if model is None or self.widget.collapsed:
            return
        cache = self.session.results.prediction
        stale_text = format_staleness(cache)
        set_stale_text(ui.staleLabel, stale_text)
        ui.results.enabled = not stale_text
        prediction = cache.value if cache.value and not cache.value.error else None
        set_label_text(ui.detailsLabel, _format_details(prediction) if prediction else "")
        has_checklist = bool(
            prediction and prediction.guideline and not self.session.results.guideline_features.stale
        )
        set_label_text(
            ui.comparisonLabel, _format_comparison(self._compare_guidelines()) if has_checklist else ""
        )
        if model is not self._card_model:
            self._card_model = model
            ui.cardBrowser.html = _format_card(model)
        ui.rangeButton.visible = model.protocol is not None
        ui.rangeButton.enabled = not self.job_status.running

    def _compare_guidelines(self) -> GuidelineComparison:
        predictions = []
        for model in catalogue.get_bundled_guidelines():
            # A user's own guideline may measure other sizes than the bundled ones read.
            with suppress(InputError):
                predictions.append(self.session.results.apply_guideline(model))
        return compare_predictions(predictions)

    def _compute_range(self) -> None:
        session = self.session
        model = session.selection.require_model()
        case = session.selection.get_model_case_nodes(model, second_reader=True)
        session.update_settings(extracted=True)
        requested_key = session.results.prediction.requested_key

        def store_range(prediction: Prediction) -> str:
            if not session.results.store_prediction_range(prediction, requested_key):
                return "The case changed during the run: press the button again."
            return "" if prediction.robustness else "This model gives no score whose range could be shown."

        settings = self.settings
        clinical = session.results.get_clinical_values(model)
        job = session.logic.startPredict(
            case, model, clinical, True, settings.perturbation_seed, allow=settings.allowed_warnings
        )
        self.job_status.track_job(job, "Scoring under perturbation", store_range)


def _format_details(prediction: Prediction) -> str:
    parts = []
    if len(prediction.probabilities) > 2:
        probabilities = prediction.probabilities.items()
        parts.append(format_bullets(f"Probability of {name}: {value:.2f}" for name, value in probabilities))
    if prediction.drivers and not prediction.guideline:
        max_effect = max(abs(contribution.effect or 0) for contribution in prediction.drivers) or 1
        heading = "Feature contributions"
        if prediction.baseline is not None:
            heading += f" to the probability of {prediction.explained}"
            heading += f", from {prediction.baseline:.2f} for a typical case"
        rows = "".join(_format_contribution(contribution, max_effect) for contribution in prediction.drivers)
        parts.append(
            f'<p style="margin: 0"><i>{html.escape(heading)}</i></p><table width="100%">{rows}</table>'
        )
    return "".join((*parts, format_bullets(prediction.cautions)))


def _format_contribution(contribution: FeatureContribution, max_effect: float) -> str:
    value = contribution.shown_value
    if isinstance(contribution.value, float):
        value = f"{value} {contribution.unit}".strip()
    if contribution.typical_range:
        value = f"{value}; typically {contribution.typical_range}"
    effect = html.escape(contribution.text)
    if contribution.effect is not None:
        bar = "&#9608;" * round(_BAR_LENGTH * abs(contribution.effect) / max_effect)
        decimals = min(max(2, 1 - math.floor(math.log10(max_effect))), 5)
        colour = _POSITIVE_COLOUR if contribution.effect > 0 else _NEGATIVE_COLOUR
        effect = f"{contribution.effect:+.{decimals}f}&nbsp;"
        effect += f'<span style="color: {colour}"><small>{bar}</small></span>'
    title = html.escape(contribution.title) + (f" <i>({html.escape(value)})</i>" if value else "")
    return f"<tr><td>{title}</td><td>{effect}</td></tr>"


def _format_comparison(comparison: GuidelineComparison) -> str:
    """Format the guidelines' results side by side, with the criteria on which they differ."""
    if len(comparison.titles) < 2:
        return ""
    rows = [
        _format_row("", [f"<b>{html.escape(title)}</b>" for title in comparison.titles]),
        _format_row(
            "Result", [html.escape(capitalize_first(call)) for call in comparison.calls], comparison.disagree
        ),
    ]
    for row in comparison.rows:
        if row.differs or any(cell and cell.state == "present" for cell in row.cells):
            rows.append(_format_row(row.topic, list(map(_format_criterion, row.cells)), row.differs))
    heading = f"The guidelines {'disagree' if comparison.disagree else 'agree'} on the level."
    return f'<p style="margin: 0 0 3px 0"><i>{heading}</i></p>{format_grid(rows)}'


def _format_row(title: str, cells: list[str], is_highlighted: bool = False) -> str:
    style = _HIGHLIGHT if is_highlighted else ""
    return (
        "<tr>"
        + "".join(f"<td{style}><small>{cell}</small></td>" for cell in (html.escape(title), *cells))
        + "</tr>"
    )


def _format_criterion(criterion: CriterionResult | None) -> str:
    if criterion is None:
        return "Not a criterion"
    if criterion.state == "present":
        return f"<b>{html.escape(capitalize_first(criterion.title))}</b> ({html.escape(criterion.level)})"
    return f"{criterion.state.capitalize()}: {html.escape(criterion.title)}"


def _format_card(model: Model) -> str:
    paragraphs = [f"<b>{html.escape(model.card.title)}</b>"]
    for heading, lines in model.card.get_sections().items():
        paragraphs.append(
            "<br>".join([f"<b>{html.escape(heading)}</b>", *map(html.escape, filter(None, lines))])
        )
    return "".join(f"<p>{paragraph}</p>" for paragraph in paragraphs)
