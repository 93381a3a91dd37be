"""The result of `train` and `validate`.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from ..scoring.card import ModelCard
from ..serialization.model_file import Model
from .schema import Estimate, Metrics, Performance

if TYPE_CHECKING:
    import pandas as pd

MEASURE_TITLES = {
    "auc": "AUC",
    "sensitivity": "Sensitivity",
    "specificity": "Specificity",
    "ppv": "PPV",
    "npv": "NPV",
    "accuracy": "Accuracy",
}

type RowGroup = Literal["model", "baseline", "comparison", "site", "holdout", "reader"]
type Columns = dict[str, list[str | float | None]]


class PerformanceRow(NamedTuple):
    """One row of a table of results. `estimates` holds the defined measures among `MEASURE_TITLES`."""

    title: str
    group: RowGroup
    case_count: int
    estimates: dict[str, Estimate]


class Curve(NamedTuple):
    """The points of an ROC curve or a calibration curve."""

    title: str
    x: list[float]
    y: list[float]


def get_estimates(performance: Performance) -> dict[str, Estimate]:
    """Return the defined measures of `performance`, by their keys in `MEASURE_TITLES`."""
    estimates = {
        "auc": Estimate.from_stored(performance["auc"], performance["auc_ci"]),
        "sensitivity": Estimate.from_stored(
            performance.get("sensitivity"), performance.get("sensitivity_ci")
        ),
        "specificity": Estimate.from_stored(
            performance.get("specificity"), performance.get("specificity_ci")
        ),
        "ppv": Estimate.from_stored(performance.get("ppv"), performance.get("ppv_ci")),
        "npv": Estimate.from_stored(performance.get("npv"), performance.get("npv_ci")),
        "accuracy": Estimate.from_stored(performance.get("accuracy"), performance.get("accuracy_ci")),
    }
    return {key: estimate for key, estimate in estimates.items() if estimate.value is not None}


def make_roc_curve(title: str, sensitivities: list[float]) -> Curve:
    """Convert the entry `roc` of metrics.json to points that start at the origin."""
    false_positive_rates = [index / (len(sensitivities) - 1) for index in range(len(sensitivities))]
    return Curve(title, [0.0, *false_positive_rates], [0.0, *sensitivities])


@dataclass(frozen=True, eq=False, repr=False)
class Evaluation:
    """A model with its measured performance.

    Attributes
    ----------
    model : Model or None
        The model. It is None only for a user's estimator with a step that a model file cannot store.
    card : ModelCard
        What the model was derived from.
    metrics : dict
        The content of metrics.json.
    predictions : dict
        The columns of predictions.csv.
    recalibrated_model : Model or None
        The new model, if `validate` was asked to recalibrate.
    report : pathlib.Path or None
        The HTML report, if an output directory was given.
    """

    model: Model | None
    card: ModelCard
    metrics: Metrics
    predictions: Columns
    recalibrated_model: Model | None = None
    report: Path | None = None

    @property
    def auc(self) -> float | None:
        """The cross-validated or the validation AUC."""
        return self.metrics["auc"]

    @property
    def is_training(self) -> bool:
        """Whether this is the result of `train` rather than of `validate`."""
        return "settings" in self.metrics

    @property
    def kind(self) -> str:
        """The adjective for the figures. They are apparent if the model was trained on the same cases."""
        if self.is_training:
            return "Cross-validated"
        return "Apparent" if self.metrics["apparent"] else "Validation"

    @property
    def headline(self) -> str:
        """The main figure in one sentence."""
        metrics = self.metrics
        kind = self.kind if metrics["positive"] else f"{self.kind} macro"
        result = "Results" if metrics["auc"] is None else f"{kind} {format_auc(metrics)}"
        return f"{result} on {metrics['cases']} cases of {metrics['patients']} patients."

    @property
    def warnings(self) -> list[str]:
        """The findings that limit the use of the model, such as failed calibration."""
        return self.metrics["warnings"]

    @property
    def notes(self) -> list[str]:
        """What was excluded, assumed or skipped."""
        return self.metrics["notes"]

    @property
    def site_results(self) -> Mapping[str, Performance]:
        """The result at each site: after training, that of a model trained without the site."""
        return self.metrics["leave_one_site_out"] if self.is_training else self.metrics["by_site"]

    @property
    def rows(self) -> list[PerformanceRow]:
        """The results of the model and of everything that it was compared with."""
        metrics = self.metrics
        site_suffix = " left out" if self.is_training else ""
        groups: dict[RowGroup, Mapping[str, Performance]] = {
            "model": {"This model": metrics},
            "holdout": {"Hold-out set": metrics["holdout"]} if "holdout" in metrics else {},
            "baseline": metrics["baselines"],
            "reader": metrics["readers"],
            "comparison": metrics.get("comparisons", {}),
            "site": {site + site_suffix: result for site, result in self.site_results.items()},
        }
        return [
            PerformanceRow(title, group, result["cases"], get_estimates(result))
            for group, results in groups.items()
            for title, result in results.items()
        ]

    @property
    def roc_curves(self) -> list[Curve]:
        """The ROC curve of each class or, for two classes, of the model and its baselines."""
        metrics = self.metrics
        if not metrics["positive"]:
            return [make_roc_curve(name, curves["roc"]) for name, curves in metrics["curves"].items()]
        results: dict[str, Performance] = {"This model": metrics, **metrics["baselines"]}
        return [make_roc_curve(title, result["roc"]) for title, result in results.items() if "roc" in result]

    @property
    def calibration_curves(self) -> list[Curve]:
        """The observed fraction against the mean predicted probability, for each scored class."""
        return [
            Curve(name, curves["calibration"]["predicted"], curves["calibration"]["observed"])
            for name, curves in self.metrics["curves"].items()
        ]

    @property
    def summary(self) -> str:
        """The main figures, the warnings and the notes, in a few lines."""
        metrics = self.metrics
        lines = [self.headline]
        for verdict, counts in metrics.get("verdicts", {}).items():
            lines.append(f"{verdict}: {', '.join(map('{} {}'.format, counts, metrics['classes']))}.")
        if metrics.get("sensitivity") is not None and metrics.get("specificity") is not None:
            rates = f"Sensitivity {metrics['sensitivity']:.0%} and specificity {metrics['specificity']:.0%}"
            lines.append(f"{rates} for {metrics['positive']}.")
        if (holdout := metrics.get("holdout")) and holdout["is_user_defined"]:
            lines.append(f"Hold-out set ({holdout['cases']} cases): {format_auc(holdout)}.")
        lines += [f"{title}: {format_auc(result)}." for title, result in metrics["baselines"].items()]
        lines += [
            f"{name}: accuracy {result['accuracy']:.0%}." for name, result in metrics["readers"].items()
        ]
        for site, result in self.site_results.items():
            title = f"{site} left out" if self.is_training else site
            lines.append(f"{title} ({result['cases']} cases): {format_auc(result)}.")
        lines += [f"Warning: {warning}" for warning in self.warnings]
        lines += [f"Note: {note}" for note in self.notes]
        return "\n".join([*lines, self.card.derived_from, *self.card.all_notices])

    def to_frame(self) -> "pd.DataFrame":
        """Return the predictions as a DataFrame, indexed by `case_id`."""
        import pandas as pd

        return pd.DataFrame(self.predictions).set_index("case_id")

    def __repr__(self) -> str:
        return self.summary


def format_auc(performance: Performance) -> str:
    """Format the AUC of `performance` with its interval."""
    if performance["auc"] is None or performance["auc_ci"] is None:
        return "AUC undefined"
    return "AUC {:.3f} (95% interval {:.3f} to {:.3f})".format(performance["auc"], *performance["auc_ci"])
