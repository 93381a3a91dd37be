"""The case report: one file with the result, the measurements behind it, the images and the warnings."""

from collections.abc import Sequence

from markupsafe import Markup

from ..features.pancreas.measurement import MeasurementLine
from ..images.case import Case
from ..modelling.scoring.comparison import GuidelineComparison
from ..modelling.scoring.prediction import Prediction
from ..modelling.serialization.model_file import Model
from ..results import Features
from .case_figure import draw_orthogonal_views
from .key_measurements import describe_lesions, format_case_paragraph, list_key_measurements, list_warnings
from .page import render_page


def render_case_report(
    case: Case | None,
    measurements: Features | None,
    prediction: Prediction | None = None,
    model: Model | None = None,
    *,
    title: str = "",
    lines: Sequence[MeasurementLine] = (),
    comparison: GuidelineComparison | None = None,
    growth_section: Markup | None = None,
    warnings: Sequence[str] = (),
    synthetic: bool = False,
) -> str:
    """Return a self-contained HTML page. Any part may be missing. Only `title` identifies the case.

    Parameters
    ----------
    measurements
        The key measurements of `case`.
    lines
        The positions of its diameters.
    warnings
        Messages to show in addition to the warnings of `measurements` and `prediction`.
    """
    return render_page(
        "case.html",
        title=f"Case report: {title}" if title else "Case report",
        synthetic=synthetic or bool(model and model.card.synthetic),
        views=case and draw_orthogonal_views(case, lines),
        prediction=prediction,
        model=model,
        measurements=[] if measurements is None else list_key_measurements(measurements),
        lesions="" if measurements is None else describe_lesions(measurements),
        comparison=comparison if comparison and len(comparison.titles) > 1 else None,
        growth_section=growth_section,
        warnings=list(dict.fromkeys((*list_warnings(measurements, prediction), *warnings))),
        paragraph=format_case_paragraph(measurements, prediction),
    )
