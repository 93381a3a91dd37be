"""Write the report of one case, with or without a model."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

from ...errors import InputError
from ...features.extraction import extract_case
from ...features.pancreas.measurement_lines import compute_measurement_lines
from ...files import PathLike, check_output_path, write_text
from ...images.case import Case
from ...images.phases import normalize_phase_keys
from ...images.segments.selection import Roles
from ...io.cases.loading import ImageLike, SegmentationLike, load_case
from ...io.cases.options import CaseOptions
from ...modelling.scoring.comparison import GuidelineComparison
from ...modelling.scoring.inference import predict_features
from ...modelling.scoring.input_checks import AllowedCodes
from ...modelling.scoring.prediction import Prediction
from ...modelling.serialization.model_file import Model, ModelLike, load_model
from ...protocol.settings import Protocol
from ...reports.case_report import render_case_report
from ...reports.key_measurements import SIZES, build_measurement_protocol
from ...results import Features, ProgressCallback
from ...roles import PHASES
from .guidelines import compare_if_guideline
from .measured_growth import GrowthLike, find_follow_up, get_growth_values
from .predict import ClinicalValues, get_model_protocol, measure_case

_MISSING_DETAILS_WARNING = (
    "The visits and the plot of size against time are not shown, because the growth table was edited or "
    "separated from the other files of its directory. Run follow-up again to restore them."
)


def report_case(
    image: ImageLike,
    segmentation: SegmentationLike,
    out: PathLike,
    model: ModelLike | None = None,
    *,
    clinical: ClinicalValues | None = None,
    growth: GrowthLike = None,
    case_id: str = "",
    roles: Roles | None = None,
    series: str | Mapping[str, str] | None = None,
    allow: AllowedCodes = (),
    perturb: bool = False,
    title: str = "",
    overwrite: bool = False,
    **case_options: Unpack[CaseOptions],
) -> Path:
    """Write an HTML report: the CT with its contours, the key measurements, and a model's result.

    Parameters
    ----------
    image, segmentation, roles, series, **case_options
        As for `extract`. Without a CT, the report has sizes and contours only.
    out : str or path
        The HTML file to write.
    model : str, path or Model, optional
        The model whose result to show. With a guideline, the report also compares all three guidelines.
    clinical, growth, case_id, allow, perturb
        As for `predict`. With `growth`, the report shows the visits and a plot of size against time.
    title : str, optional
        The case's name in the report, which holds no other identifier.
    overwrite : bool, optional
        Whether `out` may be replaced if it is neither this same report nor an earlier one with this `title`.

    Returns
    -------
    pathlib.Path
        The path of the report. If the score was withheld, the report says why.

    Raises
    ------
    InputError
        If an input cannot be read or measured, or `out` exists.

    Examples
    --------
    >>> directory = "phantoms/phantom-01"
    >>> ct, segmentation = f"{directory}/venous.nrrd", f"{directory}/segmentation.seg.nrrd"
    >>> pr.report_case(ct, segmentation, "kyoto.html", "ipmn-kyoto-2024", clinical={"jaundice": "no"}).name
    'kyoto.html'
    """
    check_report_path(out)
    arguments: dict[str, Any] = {
        "image": image,
        "segmentation": segmentation,
        "roles": roles,
        "series": series,
    }
    arguments.update(case_options)
    model = None if model is None else load_model(model)
    model_case = None
    if model is not None and model.feature_inputs:
        model_case = load_case(protocol=get_model_protocol(model), **arguments)
    return write_case_report(
        model_case,
        *load_report_case(arguments, model.protocol if model else None),
        out,
        model,
        clinical=clinical,
        growth=growth,
        case_id=case_id,
        allow=allow,
        perturb=perturb,
        title=title,
        overwrite=overwrite,
    )


def write_case_report(
    model_case: Case | None,
    measurement_case: Case | None,
    measurement_protocol: Protocol | None,
    out: PathLike,
    model: Model | None = None,
    *,
    clinical: ClinicalValues | None = None,
    growth: GrowthLike = None,
    case_id: str = "",
    allow: AllowedCodes = (),
    perturb: bool = False,
    title: str = "",
    warnings: Sequence[str] = (),
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
) -> Path:
    """Score and measure a loaded case, and write its report. See `report_case` for the other parameters.

    Parameters
    ----------
    model_case
        The case as loaded with the model's protocol. With None, the model gets only `clinical`.
    measurement_case, measurement_protocol
        The case as loaded with a result of `build_measurement_protocol`, and that protocol.
    warnings
        Further messages to show.
    """
    check_report_path(out)
    prediction = comparison = None
    if model is not None:
        values = {**get_growth_values(growth, model, case_id), **(clinical or {})}
        features = variants = None
        if model_case is not None and model.feature_inputs:
            features, variants = measure_case(
                model_case, get_model_protocol(model), perturb=perturb, progress=progress
            )
        prediction = predict_features(features or {}, model, values, variants, allow)
        comparison = compare_if_guideline(model, features, values, allow)
    page = build_case_report(
        measurement_case,
        measurement_protocol,
        prediction,
        model,
        title=title,
        comparison=comparison,
        growth=growth,
        case_id=case_id,
        warnings=warnings,
    )
    check_report_path(out, page, overwrite=overwrite)
    write_text(out, page)
    return Path(out)


def check_report_path(path: PathLike, page: str | None = None, *, overwrite: bool = False) -> None:
    """Raise `InputError` unless `path` names an HTML file that `page` may replace.

    That is the same page, or an earlier report that has the same case's name in its title.
    """
    if Path(path).suffix.lower() not in (".html", ".htm"):
        raise InputError(
            f"The report is a web page, which {path} is not",
            code="invalid_value",
            remedy="choose a file name that ends in .html",
            value=path,
        )
    if page is not None:
        check_output_path(path, overwrite=overwrite, is_same_job=partial(_is_same_report, page))


def _is_same_report(page: str, path: Path) -> bool:
    previous_page = path.read_text(encoding="utf-8")
    title = re.search(r"<title>Case report: .+?</title>", page)
    return previous_page == page or bool(title and title[0] in previous_page)


def load_report_case(arguments: Mapping[str, Any], base_protocol: Protocol | None) -> tuple[Case, Protocol]:
    """Load a case for its key measurements, on the last phase that was given. Return it, with their protocol.

    `arguments` are the keywords of `load_case`, and `base_protocol` is that of the case's other results.
    """
    image = arguments["image"]
    phase = None if image is None else ""
    if isinstance(image, Mapping):
        images = normalize_phase_keys(image)
        phase = next((name for name in reversed(PHASES) if name in images), "")
    protocol = build_measurement_protocol(phase, base_protocol)
    if base_protocol:  # A mask with one unnamed label takes the role that the other results gave it.
        segmentation = arguments["segmentation"]
        selections = {
            **(segmentation if isinstance(segmentation, Mapping) else {}),
            **(arguments.get("roles") or {}),
        }
        invisible_roles = {
            str(role).casefold() for role, selection in selections.items() if selection is None
        }
        required_roles = tuple(role for role in base_protocol.required_roles if role not in invisible_roles)
        protocol = replace(protocol, required_roles=required_roles)
    return load_case(protocol=protocol, **{**arguments, "second_reader": None}), protocol


def compute_key_measurements(case: Case, protocol: Protocol) -> Features:
    """Extract the key measurements. Lengths are the longest of any lesion, as the guidelines take them."""
    measurements = extract_case(case, protocol)
    # No key measurement depends on the discretisation.
    notes = tuple(note for note in measurements.notes if not note.code.endswith("grey_levels"))
    measurements = replace(measurements, notes=notes)
    if case.unselected_case is None or len(case.lesions) < 2:
        return measurements
    all_lesions = extract_case(case.unselected_case, build_measurement_protocol(None))
    lengths = {
        size.column: all_lesions[size.column]
        for size in SIZES
        if size.is_length and size.column in measurements
    }
    return replace(measurements, feature_values={**measurements.feature_values, **lengths})


def build_case_report(
    case: Case | None,
    measurement_protocol: Protocol | None,
    prediction: Prediction | None = None,
    model: Model | None = None,
    *,
    title: str = "",
    comparison: GuidelineComparison | None = None,
    growth: GrowthLike = None,
    case_id: str = "",
    warnings: Sequence[str] = (),
) -> str:
    """Measure a case that was loaded with `measurement_protocol`, and return the HTML of its report."""
    measurements = None
    lines = []
    if case is not None and measurement_protocol is not None:
        measurements = compute_key_measurements(case, measurement_protocol)
        lines = compute_measurement_lines(case.unselected_case or case)
    growth_section = None
    if follow_up := find_follow_up(growth, case_id):
        from ...reports.follow_up_report import render_growth_section

        growth_section = render_growth_section(follow_up)
    elif growth is not None:
        warnings = [*warnings, _MISSING_DETAILS_WARNING]
    return render_case_report(
        case,
        measurements,
        prediction,
        model,
        title=title,
        lines=lines,
        comparison=comparison,
        growth_section=growth_section,
        warnings=warnings,
    )
