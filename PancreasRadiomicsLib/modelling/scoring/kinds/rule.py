"""A guideline: levels of criteria, each of which is present, absent or unknown."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ....errors import InputError
from ....protocol.schema import parse_dataclass
from ..card import InputValue, ModelInput, get_upper_bound
from ..output import (
    CriterionResult,
    CriterionState,
    FeatureContribution,
    GuidelineResult,
    Scorer,
    ScorerOutput,
)

if TYPE_CHECKING:
    from ...serialization.model import Model

UNDETERMINED = "undetermined"
_STATES: dict[bool | None, CriterionState] = {True: "present", False: "absent", None: "unknown"}


@dataclass(frozen=True)
class Condition:
    """A test of one input. Its result is None if the value is missing, or is a bound that leaves it open.

    Attributes
    ----------
    equals
        The category that a categorical input must have.
    at_least, above, below
        The bounds of a number.
    unmeasured
        Whether the test is instead that a size is missing, 0 or only bounded.
    unless
        Whether the test is instead that the input is not known to equal `equals`.
    """

    input: str
    equals: str = ""
    at_least: float | None = None
    above: float | None = None
    below: float | None = None
    unmeasured: bool = False
    unless: bool = False

    def evaluate(self, value: InputValue) -> bool | None:
        """Test `value`."""
        if self.unmeasured:
            return not value or isinstance(value, str)
        if self.unless:
            return value != self.equals
        if value is None:
            return None
        if isinstance(value, str):
            return value == self.equals if self.equals else self._evaluate_bound(get_upper_bound(value) or 0)
        return (
            (self.at_least is None or value >= self.at_least)
            and (self.above is None or value > self.above)
            and (self.below is None or value < self.below)
        )

    def _evaluate_bound(self, upper_bound: float) -> bool | None:
        """Test a size that is at least 0 and less than `upper_bound`."""
        if max(self.at_least or 0, self.above or 0) >= upper_bound:
            return False
        is_certain = self.evaluate(0.0) and (self.below is None or upper_bound <= self.below)
        return True if is_certain else None


@dataclass(frozen=True)
class Criterion:
    """Present if all its conditions hold, absent if one fails, and otherwise unknown.

    Attributes
    ----------
    fallback
        Whether it only substitutes for criteria that cannot be decided. It is listed only when present.
    topic
        A title that the corresponding criteria of all guidelines share.
    """

    title: str
    conditions: tuple[Condition, ...]
    fallback: bool = False
    topic: str = ""

    def evaluate(self, values: Mapping[str, InputValue]) -> bool | None:
        """Test the criterion on a case."""
        results = [condition.evaluate(values[condition.input]) for condition in self.conditions]
        if False in results or (self.fallback and None in results):
            return False
        return None if None in results else True


@dataclass(frozen=True)
class GuidelineLevel:
    """A call, the criteria of which any one leads to it, and the guideline's next step for it."""

    call: str
    criteria: tuple[Criterion, ...]
    management: str = ""


@dataclass(frozen=True)
class MeasuredFinding:
    """A yes/no finding that a measurement can decide, such as rapid growth from a growth rate.

    Attributes
    ----------
    uncertainty
        The name of the input that holds the half-width of the measurement's 95% interval.
    """

    finding: str
    condition: Condition
    uncertainty: str = ""

    def evaluate(self, values: Mapping[str, InputValue]) -> bool | None:
        """Test the measurement. One within its noise is no evidence, if noise alone could pass the test."""
        value = values[self.condition.input]
        uncertainty = values.get(self.uncertainty)
        is_noise = isinstance(value, float) and isinstance(uncertainty, float) and abs(value) <= uncertainty
        if is_noise and self.condition.evaluate(uncertainty):
            return None
        return self.condition.evaluate(value)


@dataclass(frozen=True)
class SurveillanceInterval:
    """The follow-up of a case that meets no criterion, if it satisfies all `conditions`."""

    text: str
    conditions: tuple[Condition, ...] = ()


@dataclass(frozen=True)
class Guideline:
    """The parameters of a guideline model.

    Attributes
    ----------
    levels
        From the most severe down.
    otherwise
        The call when every criterion is absent.
    surveillance
        The first entry whose conditions hold applies.
    """

    levels: tuple[GuidelineLevel, ...]
    otherwise: str
    measured_findings: tuple[MeasuredFinding, ...] = ()
    surveillance: tuple[SurveillanceInterval, ...] = ()


def build_scorer(model: "Model") -> Scorer:
    """Validate the guideline of `model`, and return its scorer."""
    return _GuidelineScorer(model)


class _GuidelineScorer:
    def __init__(self, model: "Model") -> None:
        self.guideline = parse_dataclass(Guideline, model.parameters, "parameters")
        self.title = model.card.display_title
        self.inputs = {model_input.name: model_input for model_input in model.inputs}
        self.typed_sizes = {size.replaces: size.name for size in model.inputs if size.replaces}
        self.measured_findings = {rule.finding: rule for rule in self.guideline.measured_findings}
        criteria = [criterion for level in self.guideline.levels for criterion in level.criteria]
        conditions = [condition for criterion in criteria for condition in criterion.conditions]
        self.tested_inputs = {condition.input for condition in conditions}
        for rule in self.guideline.measured_findings:
            conditions += [rule.condition, Condition(rule.finding, "yes"), Condition(rule.finding, "no")]
        for interval in self.guideline.surveillance:
            conditions += interval.conditions
        if not all(criterion.conditions for criterion in criteria) or not all(
            map(self._is_valid, conditions)
        ):
            raise ValueError("a criterion does not match its inputs")

    def _is_valid(self, condition: Condition) -> bool:
        model_input = self.inputs.get(condition.input)
        return model_input is not None and condition.equals in (model_input.categories or [""])

    def __call__(self, raw_values: Mapping[str, InputValue], _explain: bool) -> ScorerOutput:
        if all(value is None for value in raw_values.values()):
            raise InputError(
                "No size and no finding is known",
                code="missing_input",
                remedy="supply a segmentation, or type the sizes and findings",
            )
        # Numbers are compared as they are displayed, so that "5.0 mm" is never said to be under 5 mm.
        measured_values = {
            name: round(value, _get_decimals(self.inputs[name])) if isinstance(value, float) else value
            for name, value in raw_values.items()
        }
        values = dict(measured_values)
        conflicts = [*self._fill_typed_sizes(values), *self._fill_measured_findings(values)]
        criteria = self._evaluate_criteria(values)
        call, surveillance = self._decide(criteria, values)
        measurements = self._list_measurements(values, measured_values)
        result = GuidelineResult(self.title, criteria, surveillance, measurements)
        contributions = tuple(
            FeatureContribution.from_input(
                self.inputs[criterion.inputs[0]],
                values[criterion.inputs[0]],
                text=f"{criterion.level}: {criterion.title}",
            )
            for criterion in criteria
            if criterion.state == "present"
        )
        return ScorerOutput(
            call=call,
            drivers=contributions,
            statements=(*result.describe(), *conflicts),
            missing=tuple(
                name for name, value in values.items() if value is None and name in self.tested_inputs
            ),
            guideline=result,
        )

    def _fill_typed_sizes(self, values: dict[str, InputValue]) -> list[str]:
        """Replace measured sizes by typed ones. An upper bound applies only where nothing is measured."""
        conflicts = []
        for feature, name in self.typed_sizes.items():
            measured_size = values[feature]
            upper_bound = get_upper_bound(values[name])
            if upper_bound is not None and isinstance(measured_size, float):
                if measured_size >= upper_bound:
                    conflicts.append(
                        f"'{self.inputs[name].title}' was entered as {self._format_value(name, values)}, "
                        f"but the measurement is {self._format_value(feature, values)}, which is used."
                    )
                values[name] = None
            elif values[name] is not None:
                values[feature] = values[name]
        return conflicts

    def _fill_measured_findings(self, values: dict[str, InputValue]) -> list[str]:
        """Set the findings that measurements decide. In a conflict "yes" wins, and a sentence says so."""
        conflicts = []
        for finding, rule in self.measured_findings.items():
            is_present = rule.evaluate(values)
            if is_present is None:
                continue
            if values[finding] == ("no" if is_present else "yes"):
                conflicts.append(
                    f"'{self.inputs[finding].title}' was entered as {values[finding]}, but the measurement "
                    f"is {self._format_value(rule.condition.input, values)}, so it counts as present."
                )
            values[finding] = "yes" if is_present or values[finding] == "yes" else "no"
        return conflicts

    def _evaluate_criteria(self, values: Mapping[str, InputValue]) -> tuple[CriterionResult, ...]:
        results = []
        for level in self.guideline.levels:
            for criterion in level.criteria:
                state = _STATES[criterion.evaluate(values)]
                if criterion.fallback and state != "present":
                    continue
                names = tuple(condition.input for condition in criterion.conditions)
                findings = [name for name in names if self.inputs[name].categories]
                rule = self.measured_findings.get(names[0])
                detail = self._format_value(rule.condition.input if rule else names[0], values)
                finding = findings[0] if findings else ""
                results.append(
                    CriterionResult(
                        level.call, criterion.title, state, detail, names, finding, criterion.topic
                    )
                )
        return tuple(results)

    def _decide(
        self, criteria: Sequence[CriterionResult], values: Mapping[str, InputValue]
    ) -> tuple[str, str]:
        """Return the call, and the guideline's next step."""
        has_unknown = False
        for level in self.guideline.levels:
            states = {criterion.state for criterion in criteria if criterion.level == level.call}
            if "present" in states and has_unknown:
                management = _make_conditional("no criterion of a higher level is present", level.management)
                return f"at least {level.call}", management
            if "present" in states:
                return level.call, level.management
            has_unknown |= "unknown" in states
        intervals = (
            interval.text
            for interval in self.guideline.surveillance
            if all(condition.evaluate(values[condition.input]) for condition in interval.conditions)
        )
        text = next(intervals, "")
        if has_unknown:
            return UNDETERMINED, _make_conditional("none of the unknown criteria is present", text)
        return self.guideline.otherwise, text

    def _list_measurements(
        self, values: Mapping[str, InputValue], measured_values: Mapping[str, InputValue]
    ) -> tuple[tuple[str, str], ...]:
        uncertainties = {rule.uncertainty for rule in self.guideline.measured_findings}
        measurements = []
        for name, model_input in self.inputs.items():
            is_redundant = model_input.replaces or name in uncertainties
            is_informative = (
                values[name] != 0 or name in self.tested_inputs or model_input.source != "feature"
            )
            if values[name] is None or model_input.categories or is_redundant or not is_informative:
                continue
            text = self._format_value(name, values)
            if values.get(self.typed_sizes.get(name, "")) is not None:
                measured_text = self._format_value(name, measured_values)
                source = "stated, not measured" if isinstance(values[name], str) else "typed"
                text += f" ({source}; segmentation: {measured_text})" if measured_text else f" ({source})"
            measurements.append((model_input.title, text))
        return tuple(measurements)

    def _format_value(self, name: str, values: Mapping[str, InputValue]) -> str:
        value = values[name]
        model_input = self.inputs[name]
        if value is None or model_input.categories:
            return ""
        if isinstance(value, str):
            return f"under {get_upper_bound(value):g} {model_input.unit}".strip()
        if value == 0 and model_input.source == "feature":
            return "not visible"
        decimals = _get_decimals(model_input)
        for rule in self.guideline.measured_findings:
            if rule.condition.input == name and isinstance(
                uncertainty := values.get(rule.uncertainty), float
            ):
                noise = ", within measurement noise" if abs(value) <= uncertainty else ""
                return f"{value:.{decimals}f} ± {uncertainty:.{decimals}f} {model_input.unit}{noise}"
        return f"{value:.{decimals}f} {model_input.unit}".strip()


def _make_conditional(condition: str, sentence: str) -> str:
    return sentence and f"If {condition}, {sentence[0].lower()}{sentence[1:]}"


def _get_decimals(model_input: ModelInput) -> int:
    return 2 if model_input.unit.endswith("/year") else 1
