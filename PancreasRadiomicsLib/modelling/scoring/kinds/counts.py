"""Naive Bayes for two classes, from a published table of counts. An unknown finding is omitted."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

import numpy as np

from ....errors import InputError
from ....protocol.schema import Between, parse_dataclass
from ..card import InputValue, ModelInput
from ..contributions import compute_shapley_values, recalibrate_probabilities
from ..output import FeatureContribution, Scorer, ScorerOutput, list_missing_inputs
from ..predictors import Array

if TYPE_CHECKING:
    from ...serialization.model import Model

Count = Annotated[int, Between(1, 1e12)]


@dataclass(frozen=True)
class CountTable:
    """Patient counts, each as (negative class, positive class).

    Attributes
    ----------
    totals
        The number of patients in each class.
    counts
        `counts[input][category]` is the number of patients with that finding.
    recalibration
        The intercept and slope applied to the log-odds, if the model was recalibrated.
    """

    totals: tuple[Count, Count]
    counts: dict[str, dict[str, tuple[Count, Count]]]
    recalibration: tuple[float, float] | None = None


def build_scorer(model: "Model") -> Scorer:
    """Validate the count table of `model`, and return its scorer."""
    return _NaiveBayesScorer(model)


class _NaiveBayesScorer:
    def __init__(self, model: "Model") -> None:
        self.table = parse_dataclass(CountTable, model.parameters, "parameters")
        self.inputs = {model_input.name: model_input for model_input in model.inputs}
        if len(model.classes) != 2 or not all(map(self._has_consistent_totals, model.inputs)):
            raise ValueError("its counts do not match its classes and inputs")
        self.negative_class, self.positive_class = model.classes
        self.prior_log_odds = math.log(self.table.totals[1] / self.table.totals[0])
        self.prevalence = self.table.totals[1] / sum(self.table.totals)

    def __call__(self, values: Mapping[str, InputValue], _explain: bool) -> ScorerOutput:
        counts = {
            name: self.table.counts[name][value] for name, value in values.items() if isinstance(value, str)
        }
        if not counts:
            titles = ", ".join(model_input.title.lower() for model_input in self.inputs.values())
            raise InputError(
                f"No finding is known ({titles})", code="missing_input", remedy="fill in at least one"
            )
        log_ratios = [
            math.log(positive / negative) - self.prior_log_odds for negative, positive in counts.values()
        ]
        from scipy.special import expit  # Slow to import, and Slicer loads this model for its title.

        uncalibrated = expit(self.prior_log_odds + sum(log_ratios))
        probability = float(self._recalibrate(uncalibrated))
        baseline = float(self._recalibrate(np.array(self.prevalence)))
        effects = compute_shapley_values(
            lambda coalitions: self._recalibrate(expit(self.prior_log_odds + coalitions @ log_ratios)),
            len(counts),
        )
        contributions = [
            FeatureContribution.from_input(
                self.inputs[name], values[name], effect, self._describe(counts[name])
            )
            for name, effect in zip(counts, effects.tolist(), strict=True)
        ]
        return ScorerOutput(
            call=self.positive_class if uncalibrated >= self.prevalence else self.negative_class,
            probabilities={self.negative_class: 1 - probability, self.positive_class: probability},
            threshold=baseline,
            drivers=tuple(sorted(contributions, key=lambda contribution: -abs(contribution.effect or 0))),
            explained=self.positive_class,
            baseline=baseline,
            statements=() if len(counts) == len(values) else ("Unknown findings count neither way.",),
            missing=list_missing_inputs(values),
        )

    def _recalibrate(self, probabilities: Array) -> Array:
        recalibration = self.table.recalibration
        return recalibrate_probabilities(probabilities, *recalibration) if recalibration else probabilities

    def _describe(self, counts: tuple[int, int]) -> str:
        return (
            f"as in {counts[1]} of {self.table.totals[1]} {self.positive_class} and "
            f"{counts[0]} of {self.table.totals[0]} {self.negative_class} patients"
        )

    def _has_consistent_totals(self, model_input: ModelInput) -> bool:
        rows = self.table.counts.get(model_input.name, {})
        totals = tuple(map(sum, zip(*rows.values(), strict=True)))
        return set(rows) == set(model_input.categories) and totals == self.table.totals
