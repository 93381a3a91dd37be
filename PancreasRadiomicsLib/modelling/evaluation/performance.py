"""Summarise predictions as the rows of metrics.json."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from sklearn.metrics import roc_curve

from ..dataset import Dataset
from ..folds import renumber
from ..roc import compute_auc, get_scored_classes
from ..scoring.predictors import Array
from . import metrics
from .calibration import compute_calibration, compute_decision_curve
from .schema import ClassCurves, ClassMetrics, Estimate, Performance

#: The interval method for proportions that accompanies each method for the AUC.
PROPORTION_INTERVALS = {
    "delong": "wilson",
    "hanley-mcneil": "wald",
    "clopper-pearson": "clopper-pearson",
    "wald": "wald",
}
_FALSE_POSITIVE_RATES = np.linspace(0, 1, 201)


class Scores(NamedTuple):
    """Probabilities (repeats, rows, classes) and calls (repeats, rows). Either may be None."""

    probabilities: Array | None
    calls: Array | None

    def select_rows(self, rows: Array) -> "Scores":
        return Scores(*(None if values is None else values[:, rows] for values in self))


@dataclass(frozen=True, eq=False)
class PerformanceEvaluator:
    """The true classes and the patients against which scores are evaluated."""

    y: Array
    patients: Array
    classes: Sequence[str]
    interval: str = "delong"

    @classmethod
    def from_dataset(cls, dataset: Dataset, interval: str) -> "PerformanceEvaluator":
        return cls(dataset.y, dataset.patients, dataset.classes, interval)

    def select_rows(self, rows: Array) -> "PerformanceEvaluator":
        return PerformanceEvaluator(self.y[rows], renumber(self.patients[rows]), self.classes, self.interval)

    def summarize(self, scores: Scores, *, with_curves: bool = False) -> Performance:
        """Compute the AUC, the ROC curve and the rates and, `with_curves`, calibration and net benefit."""
        probabilities, calls = scores
        class_sizes = np.bincount(self.y, minlength=len(self.classes)).tolist()
        result: Performance = {
            "auc": None,
            "auc_ci": None,
            "cases": len(self.y),
            "patients": len(np.unique(self.patients)),
            "classes": dict(zip(self.classes, class_sizes, strict=True)),
        }
        if with_curves:
            result["curves"] = {}
        if probabilities is not None and len(np.unique(self.y)) > 1:
            auc = metrics.estimate_auc(self.y, probabilities, self.patients, self.interval)
            scored_classes = get_scored_classes(self.y, probabilities)
            roc_curves = [
                _interpolate_roc(self.y == index, probabilities[..., index]) for index in scored_classes
            ]
            result["auc"] = auc.value
            result["auc_ci"] = auc.interval
            result["auc_by_repeat"] = [compute_auc(self.y, repeat) for repeat in probabilities]
            result["roc"] = np.mean(roc_curves, axis=0).tolist()
            for index, roc in zip(scored_classes, roc_curves, strict=True) if with_curves else ():
                result["curves"][self.classes[index]] = self._compute_curves(
                    index, probabilities[..., index], roc
                )
        if calls is not None:
            self._add_rates(result, calls)
        return result

    def compare(self, model: Scores, alternative: Scores, *, with_curves: bool = False) -> Performance:
        """Summarise `alternative`, with DeLong's test of the AUC of `model` minus its own."""
        result = self.summarize(alternative, with_curves=with_curves)
        if (
            model.probabilities is not None
            and alternative.probabilities is not None
            and result["auc"] is not None
        ):
            result["delong"] = metrics.compare_aucs(
                self.y, model.probabilities, alternative.probabilities, self.patients
            )
        return result

    def compare_readers(self, model: Scores, reader_calls: Mapping[str, Array]) -> dict[str, Performance]:
        """Summarise each radiologist's calls, with McNemar's tests against the first repeat of `model`."""
        results = {}
        for name, calls in reader_calls.items():
            rows = np.flatnonzero(calls >= 0)
            if rows.size:
                results[name] = self.select_rows(rows)._compare_reader(model.select_rows(rows), calls[rows])
        return results

    def _compare_reader(self, model: Scores, calls: Array) -> Performance:
        result = self.summarize(Scores(None, calls[None]))
        if model.calls is None:
            return result
        subsets = {"accuracy": np.ones(len(calls), bool)}
        if len(self.classes) == 2:
            subsets |= {"sensitivity": self.y == 1, "specificity": self.y == 0}
        model_correct = model.calls[0] == self.y
        reader_correct = calls == self.y
        result["mcnemar"] = {
            measure: metrics.compute_mcnemar_p(model_correct[rows], reader_correct[rows], self.patients[rows])
            if rows.any()
            else None
            for measure, rows in subsets.items()
        }
        return result

    def _compute_curves(self, class_index: int, probabilities: Array, roc: Array) -> ClassCurves:
        is_positive = self.y == class_index
        one_vs_rest = np.stack([-probabilities, probabilities], axis=-1)
        auc = metrics.estimate_auc(is_positive, one_vs_rest, self.patients, self.interval)
        return {
            "auc": auc.value,
            "auc_ci": auc.interval,
            "roc": roc.tolist(),
            "calibration": compute_calibration(is_positive, probabilities, self.patients),
            "decision": compute_decision_curve(is_positive, probabilities),
        }

    def _add_rates(self, result: Performance, calls: Array) -> None:
        counts = metrics.compute_confusion_matrix(self.y, calls, len(self.classes))
        design_effect = metrics.compute_design_effect(self.patients)

        def estimate_rate(correct_count: float, total: float) -> Estimate:
            if not total:
                return Estimate()
            method = PROPORTION_INTERVALS[self.interval]
            return metrics.estimate_proportion(
                float(correct_count / total), float(total / design_effect), method
            )

        by_class: list[ClassMetrics] = []
        for correct_count, call_count, class_size in zip(
            counts.diagonal(), counts.sum(axis=1), counts.sum(axis=0), strict=True
        ):
            precision = estimate_rate(correct_count, call_count)
            recall = estimate_rate(correct_count, class_size)
            by_class.append(
                {
                    "precision": precision.value,
                    "precision_ci": precision.interval,
                    "recall": recall.value,
                    "recall_ci": recall.interval,
                    "f1": float(2 * correct_count / (call_count + class_size))
                    if call_count + class_size
                    else None,
                }
            )
        accuracy = estimate_rate(counts.trace(), counts.sum())
        result["accuracy"] = accuracy.value
        result["accuracy_ci"] = accuracy.interval
        result["by_class"] = dict(zip(self.classes, by_class, strict=True))
        result["confusion"] = counts.tolist()
        if len(by_class) == 2:
            negative, positive = by_class
            result["sensitivity"] = positive["recall"]
            result["sensitivity_ci"] = positive["recall_ci"]
            result["specificity"] = negative["recall"]
            result["specificity_ci"] = negative["recall_ci"]
            result["ppv"] = positive["precision"]
            result["ppv_ci"] = positive["precision_ci"]
            result["npv"] = negative["precision"]
            result["npv_ci"] = negative["precision_ci"]


def _interpolate_roc(is_positive: Array, probabilities: Array) -> Array:
    """Compute the mean sensitivity over the repeats at each of `_FALSE_POSITIVE_RATES`."""
    curves = [
        np.interp(_FALSE_POSITIVE_RATES, *roc_curve(is_positive, repeat)[:2]) for repeat in probabilities
    ]
    return np.asarray(np.mean(curves, axis=0).round(5))
