"""The plain statements that head a report: what the results fail to show.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from .schema import Calibration, Estimate, Metrics, Performance

#: The baseline that a model is not expected to beat, since it is the same recipe with fewer predictors.
RADIOMICS_BASELINE = "Radiomics only"
#: Calibration has failed if a measure lies outside its range and its interval excludes the ideal value of 1.
_ACCEPTABLE_RATIOS = (0.8, 1.25)
_ACCEPTABLE_SLOPES = (0.7, 1.43)


def list_warnings(metrics: Metrics) -> list[str]:
    """List the findings that limit the use of the model."""
    warnings = []
    if metrics.get("apparent"):
        warnings.append("The model was trained on these very cases, so this is not a validation.")
    interval = metrics["auc_ci"]
    if interval and interval[0] <= 0.5:
        warnings.append(
            "The interval reaches 0.5: these data do not show that the model is better than chance."
        )
    elif unbeaten := [
        f"the {title.lower().replace(' ', '-')} baseline (AUC {row['auc']:.3f})"
        for title, row in metrics["baselines"].items()
        if title != RADIOMICS_BASELINE and "delong" in row and row["delong"]["low"] <= 0
    ]:
        warnings.append(f"The model is not shown to beat {' or '.join(unbeaten)}.")
    warnings += _list_calibration_warnings(metrics, "")
    if (holdout := metrics.get("holdout")) and holdout["is_user_defined"]:
        warnings += _list_calibration_warnings(holdout, " in the hold-out set")
    return warnings


def _list_calibration_warnings(performance: Performance, location: str) -> list[str]:
    failures = [
        failure
        for name, curves in performance.get("curves", {}).items()
        for failure in list_calibration_failures(curves["calibration"], name)
    ]
    if not failures:
        return []
    return [
        f"Calibration has failed{location}: {'; '.join(failures)}. Do not read the probabilities as risks."
    ]


def list_calibration_failures(calibration: Calibration, class_name: str) -> list[str]:
    """Describe each way in which the probabilities of `class_name` are clearly miscalibrated."""
    failures = []
    ratio = Estimate.from_stored(
        calibration["observed_over_expected"], calibration["observed_over_expected_ci"]
    )
    if _is_clearly_outside(ratio, _ACCEPTABLE_RATIOS):
        failures.append(
            "'{}' occurred {:.2f} times as often as predicted (95% interval {:.2f} to {:.2f})".format(
                class_name, *ratio
            )
        )
    slope = Estimate.from_stored(calibration["slope"], calibration["slope_ci"])
    if slope.value is not None and _is_clearly_outside(slope, _ACCEPTABLE_SLOPES):
        problem = "too extreme" if slope.value < 1 else "too close to the prevalence"
        failures.append(
            "the probabilities of '{}' are {} (slope {:.2f}, 95% interval {:.2f} to {:.2f})".format(
                class_name, problem, *slope
            )
        )
    return failures


def _is_clearly_outside(estimate: Estimate, acceptable_range: tuple[float, float]) -> bool:
    value, low, high = estimate
    if value is None or low is None or high is None:
        return False
    return not (acceptable_range[0] <= value <= acceptable_range[1] or low <= 1 <= high)
