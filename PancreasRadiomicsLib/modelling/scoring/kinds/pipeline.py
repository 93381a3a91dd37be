"""A fitted pipeline: category encoding, ComBat, imputation, z-score scaling, transforms and a classifier."""

from collections.abc import Mapping
from typing import TYPE_CHECKING

import numpy as np

from ....errors import InputError
from ....protocol.columns import parse_column
from ..card import InputValue
from ..contributions import compute_shapley_values, recalibrate_probabilities
from ..output import OTHER_INPUTS, FeatureContribution, Scorer, ScorerOutput, list_missing_inputs
from ..predictors import Array, build_predictor, parse_float_array
from ..transforms import build_transforms

if TYPE_CHECKING:
    from ...serialization.model import Model

#: Standardised values are clipped to this magnitude, so that no arithmetic overflows.
MAX_Z_SCORE = 1e6
MAX_CONTRIBUTIONS = 10
#: Of more inputs than this, only those most likely to matter are screened for a contribution of their own.
#: Transforms hide a predictor's sensitivity to the inputs, so more are screened when there are any.
_MAX_SCREENED_INPUTS = 32
_MAX_SCREENED_INPUTS_WITH_TRANSFORMS = 256
_NEGLIGIBLE_EFFECT = 1e-12


def build_scorer(model: "Model") -> Scorer:
    """Validate the parameters of `model`, and return its scorer."""
    return _PipelineScorer(model)


def predict_class_indices(probabilities: Array, threshold: float | None) -> Array:
    """Return 1 where the second of two classes reaches `threshold`; without one, the most probable class."""
    return probabilities.argmax(1) if threshold is None else (probabilities[:, 1] >= threshold).astype(int)


class _PipelineScorer:
    """Each column is a numeric input, or the indicator of one category of a categorical input."""

    def __init__(self, model: "Model") -> None:
        parameters = model.parameters
        self.classes = model.classes
        self.inputs = model.inputs
        self._parse_columns(model)
        column_count = len(self.columns)
        self.fill_values = parse_float_array(parameters["fill"], column_count)
        self.mean = parse_float_array(parameters["mean"], column_count)
        self.scale = parse_float_array(parameters["scale"], column_count)
        if len(self.classes) < 2 or (self.scale < 1e-200).any():
            raise ValueError("its classes or scales are invalid")
        #: Whether the transforms get the raw values, with NaN for missing ones.
        self.is_passthrough = parameters.get("passthrough") is True
        self.site_corrections = {
            site: parse_float_array(correction, 2, column_count)
            for site, correction in parameters["sites"].items()
        }
        self.has_transforms = bool(parameters.get("transforms"))
        self.transform = build_transforms(parameters.get("transforms", []), column_count)
        self.predictor = build_predictor(
            parameters["predictor"], self.transform.output_count, len(self.classes)
        )
        self._parse_operating_point(model)
        self.baseline_row = (self.fill_values - self.mean) / self.scale
        self.features_by_region: dict[str, list[str]] = {}
        for model_input in model.feature_inputs:
            if column := parse_column(model_input.name):
                region = f"{column.phase} {column.region}".strip()
                self.features_by_region.setdefault(region, []).append(model_input.name)

    def _parse_columns(self, model: "Model") -> None:
        input_indices = {model_input.name: index for index, model_input in enumerate(model.inputs)}
        self.columns = [(name, category) for name, category in model.parameters["columns"]]
        self.input_indices = np.array([input_indices[name] for name, _ in self.columns], int)
        for index, (_, category) in zip(self.input_indices, self.columns, strict=True):
            if category not in (model.inputs[index].categories or [None]):
                raise ValueError("a column does not match its input")
        if len(set(self.columns)) < len(self.columns):
            raise ValueError("it lists one column twice")
        site = model.parameters["site"]
        self.site_input = None if site is None else model.inputs[input_indices[site]].name

    def _parse_operating_point(self, model: "Model") -> None:
        threshold = model.parameters["threshold"]
        self.threshold = None if threshold is None else float(parse_float_array(threshold))
        if self.threshold is not None and (len(self.classes) > 2 or not 0 <= self.threshold <= 1):
            raise ValueError("its threshold is not the probability of one of two classes")
        recalibration = model.parameters.get("recalibration")
        self.recalibration = None if recalibration is None else parse_float_array(recalibration, 2).tolist()
        if self.recalibration and len(self.classes) > 2:
            raise ValueError("only a model of two classes can be recalibrated")

    def __call__(self, values: Mapping[str, InputValue], explain: bool) -> ScorerOutput:
        self._check_completeness(values)
        row = self._encode_row(values)
        screened_inputs = self._screen_inputs(row) if explain else np.zeros(0, int)
        ablated_rows = np.where(self.input_indices == screened_inputs[:, None], self.baseline_row, row)
        probabilities = self._predict(np.vstack([row, ablated_rows]))
        if not np.isfinite(probabilities[0]).all():
            raise InputError(
                "The model's pipeline gives no finite probability for these inputs",
                code="invalid_value",
                remedy="supply the missing values, and check those outside the training range",
            )
        class_index = int(predict_class_indices(probabilities[:1], self.threshold)[0])
        explained_index = 1 if len(self.classes) == 2 else class_index
        baseline = None
        contributions: tuple[FeatureContribution, ...] = ()
        if explain:
            changes = np.abs(probabilities[0, explained_index] - probabilities[1:, explained_index])
            ranked_inputs = screened_inputs[np.argsort(-changes, kind="stable")]
            baseline, contributions = self._explain(values, row, ranked_inputs, explained_index)
        return ScorerOutput(
            call=self.classes[class_index],
            probabilities=dict(zip(self.classes, probabilities[0].tolist(), strict=True)),
            threshold=self.threshold,
            drivers=contributions,
            explained=self.classes[explained_index],
            baseline=baseline,
            statements=self._make_statements(values),
            missing=list_missing_inputs(values),
        )

    def _predict(self, rows: Array) -> Array:
        with np.errstate(all="ignore"):
            rows = rows if self.is_passthrough else rows.clip(-MAX_Z_SCORE, MAX_Z_SCORE)
            probabilities = self.predictor(self.transform.apply(rows))
        if not self.recalibration:
            return probabilities
        positive = recalibrate_probabilities(probabilities[:, 1], *self.recalibration)
        return np.column_stack([1 - positive, positive])

    def _encode_row(self, values: Mapping[str, InputValue]) -> Array:
        cells = ((values[name], category) for name, category in self.columns)
        encoded = [cell if cell is None or category is None else cell == category for cell, category in cells]
        row = np.array(encoded, float).clip(-1e100, 1e100)
        if self.site_input and values[self.site_input] in self.site_corrections:
            factor, offset = self.site_corrections[values[self.site_input]]
            row = row * factor + offset
        if self.is_passthrough:
            return row
        with np.errstate(over="ignore"):
            z_scores = (np.where(np.isnan(row), self.fill_values, row) - self.mean) / self.scale
        return np.asarray(z_scores.clip(-MAX_Z_SCORE, MAX_Z_SCORE))

    def _screen_inputs(self, row: Array) -> Array:
        """Return the indices of the inputs that differ from the baseline, most influential first."""
        deviations = np.nan_to_num(np.abs(row - self.baseline_row), nan=np.inf)
        if self.has_transforms or self.is_passthrough:
            ranges = [(model_input.high or 0) - (model_input.low or 0) or 1 for model_input in self.inputs]
            influence = np.bincount(self.input_indices, deviations, len(self.inputs)) / np.abs(ranges)
            max_count = _MAX_SCREENED_INPUTS_WITH_TRANSFORMS
        else:
            influence = np.bincount(
                self.input_indices, deviations * self.predictor.sensitivity, len(self.inputs)
            )
            max_count = _MAX_SCREENED_INPUTS
        return np.argsort(-influence, kind="stable")[: min(max_count, np.count_nonzero(influence))]

    def _explain(
        self, values: Mapping[str, InputValue], row: Array, ranked_inputs: Array, class_index: int
    ) -> tuple[float | None, tuple[FeatureContribution, ...]]:
        """Return the baseline probability, and the contributions. Unlisted inputs count as one input."""
        has_remainder = len(ranked_inputs) > MAX_CONTRIBUTIONS
        listed_inputs = ranked_inputs[: MAX_CONTRIBUTIONS - has_remainder]
        group_indices = np.full(len(self.inputs), len(listed_inputs))
        group_indices[listed_inputs] = np.arange(len(listed_inputs))
        group_count = len(listed_inputs) + has_remainder
        if not group_count:
            return float(self._predict(row[None])[0, class_index]), ()
        column_groups = np.minimum(group_indices[self.input_indices], group_count - 1)
        baselines = []

        def evaluate(coalitions: Array) -> Array:
            scores = self._predict(np.where(coalitions[:, column_groups], row, self.baseline_row))[
                :, class_index
            ]
            baselines.append(float(scores[0]))
            return np.asarray(scores)

        effects = compute_shapley_values(evaluate, group_count)
        if not np.isfinite(effects).all():
            return None, ()
        contributions = [
            FeatureContribution.from_input(self.inputs[index], values[self.inputs[index].name], float(effect))
            for index, effect in zip(listed_inputs, effects, strict=False)
        ]
        contributions.sort(key=lambda contribution: -abs(contribution.effect or 0))
        if has_remainder:
            contributions.append(
                FeatureContribution(OTHER_INPUTS, None, float(effects[-1]), label="All other inputs")
            )
        return baselines[0], tuple(
            contribution
            for contribution in contributions
            if abs(contribution.effect or 0) > _NEGLIGIBLE_EFFECT
        )

    def _check_completeness(self, values: Mapping[str, InputValue]) -> None:
        for region, names in self.features_by_region.items():
            if all(values[name] is None for name in names):
                raise InputError(
                    f"Every {region or 'image'} feature that the model reads is empty, such as {names[0]}",
                    code="missing_input",
                    remedy="check that the region is segmented and large enough",
                )
        missing = list_missing_inputs(values)
        if len(missing) > len(self.inputs) / 2:
            raise InputError(
                f"Over half of the model's inputs are empty, such as {missing[0]}",
                code="missing_input",
                remedy="supply them",
            )

    def _make_statements(self, values: Mapping[str, InputValue]) -> tuple[str, ...]:
        if not self.columns:
            return ("No predictor was selected in training, so every case gets the training prevalence.",)
        if all(values[name] is not None for name, _ in self.columns):
            return ()
        if self.is_passthrough:
            return ("Missing values were handled by the pipeline's own steps.",)
        return ("Missing values were imputed with the training median or most frequent category.",)
