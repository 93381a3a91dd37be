"""What a scorer returns for one case."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, Literal, Self

from ...errors import InputError, SerializedInputError
from .card import InputValue, ModelInput

type CriterionState = Literal["present", "absent", "unknown"]

#: The name of the contribution that sums the inputs which are not listed individually.
OTHER_INPUTS = "other_inputs"


@dataclass(frozen=True)
class FeatureContribution:
    """The part that one input has in a result.

    Attributes
    ----------
    effect
        The input's additive contribution to the probability of `ScorerOutput.explained`. The effects and
        `ScorerOutput.baseline` sum to that probability. None for a model without probabilities.
    text
        An explanation, where a number gives none.
    label
        The input's name in words.
    typical_range
        The interquartile range of the input in the training data, as text.
    """

    name: str
    value: InputValue
    effect: float | None = None
    text: str = ""
    label: str = ""
    unit: str = ""
    typical_range: str = ""

    @classmethod
    def from_input(
        cls, model_input: ModelInput, value: InputValue, effect: float | None = None, text: str = ""
    ) -> Self:
        """Build the contribution of `model_input`, with its title, unit and typical range."""
        descriptions = (model_input.title, model_input.display_unit, model_input.typical_range)
        return cls(model_input.name, value, effect, text, *descriptions)

    @property
    def title(self) -> str:
        return self.label or self.name

    @property
    def shown_value(self) -> str:
        """The value without its unit."""
        if self.name == OTHER_INPUTS:
            return ""
        return f"{self.value:.4g}" if isinstance(self.value, float) else self.value or "unknown"

    def describe(self) -> str:
        """Return the contribution in words, with its unit and typical range."""
        value = (
            f"{self.shown_value} {self.unit}".strip() if isinstance(self.value, float) else self.shown_value
        )
        typical_range = f"typically {self.typical_range}" if self.typical_range else ""
        return self._format(self.title, value, typical_range)

    def __str__(self) -> str:
        return self._format(self.name, self.shown_value, "")

    def _format(self, name: str, value: str, typical_range: str) -> str:
        effect = "" if self.effect is None else f"{self.effect:+.3f}"
        details = ", ".join(filter(None, (effect, typical_range, self.text)))
        return (f"{name} = {value}" if value else name) + (f" ({details})" if details else "")

    def to_dict(self) -> dict[str, InputValue]:
        """Convert the contribution to JSON data."""
        return {
            "name": self.name,
            "value": self.value,
            "effect": self.effect,
            "text": self.text,
            "label": self.label,
            "unit": self.unit,
            "typical_range": self.typical_range,
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Invert `to_dict`. Version-1 scenes have only the first four keys."""
        descriptions = (data.get(key, "") for key in ("label", "unit", "typical_range"))
        return cls(data["name"], data["value"], data["effect"], data["text"], *descriptions)


@dataclass(frozen=True)
class CriterionResult:
    """One row of a guideline's checklist.

    Attributes
    ----------
    level
        The call that the criterion leads to, such as "worrisome features".
    detail
        The measurement that the criterion was tested on, such as "32.1 mm" or "not visible".
    inputs
        The names of the inputs that it reads.
    finding
        The name of the yes/no input that the user sets for it; "" if sizes alone decide it.
    topic
        The same for the corresponding criteria of all guidelines.
    """

    level: str
    title: str
    state: CriterionState
    detail: str = ""
    inputs: tuple[str, ...] = ()
    finding: str = ""
    topic: str = ""


@dataclass(frozen=True)
class GuidelineResult:
    """A guideline's checklist for one case.

    Attributes
    ----------
    guideline
        The guideline's short title.
    surveillance
        The guideline's next step or surveillance interval for this result.
    measurements
        The title and formatted value of each known size, growth rate and laboratory value.
    """

    guideline: str
    criteria: tuple[CriterionResult, ...]
    surveillance: str = ""
    measurements: tuple[tuple[str, str], ...] = ()

    @property
    def levels(self) -> tuple[str, ...]:
        """The levels, from the most severe down."""
        return tuple(dict.fromkeys(criterion.level for criterion in self.criteria))

    @property
    def worrisome_count(self) -> int:
        """The number of worrisome features (or relative indications) that are present."""
        return self.count_present(self.levels[-1]) if self.criteria else 0

    @property
    def unknown_count(self) -> int:
        return sum(criterion.state == "unknown" for criterion in self.criteria)

    def count_present(self, level: str) -> int:
        """Count the criteria of `level` that are present."""
        return sum(criterion.level == level and criterion.state == "present" for criterion in self.criteria)

    def describe(self) -> tuple[str, ...]:
        """Return the present and unknown criteria, the measurements and the next step, as sentences."""
        sentences = []
        for level in self.levels:
            for state in ("present", "unknown"):
                titles = [row.title for row in self.criteria if row.level == level and row.state == state]
                if titles:
                    count = f" ({len(titles)})" if state == "present" else ""
                    sentences.append(f"{level.capitalize()} {state}{count}: {'; '.join(titles)}.")
        if self.measurements:
            sentences.append("; ".join(f"{title}: {text}" for title, text in self.measurements) + ".")
        return (*sentences, self.surveillance) if self.surveillance else tuple(sentences)

    def to_dict(self) -> dict[str, object]:
        """Convert the result to JSON data."""
        criteria = [
            {
                "level": criterion.level,
                "title": criterion.title,
                "state": criterion.state,
                "detail": criterion.detail,
                "inputs": list(criterion.inputs),
                "finding": criterion.finding,
                "topic": criterion.topic,
            }
            for criterion in self.criteria
        ]
        return {
            "guideline": self.guideline,
            "criteria": criteria,
            "surveillance": self.surveillance,
            "measurements": [list(measurement) for measurement in self.measurements],
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Invert `to_dict`."""
        criteria = tuple(
            CriterionResult(
                level=row["level"],
                title=row["title"],
                state=row["state"],
                detail=row["detail"],
                inputs=tuple(row["inputs"]),
                finding=row["finding"],
                topic=row["topic"],
            )
            for row in data["criteria"]
        )
        measurements = tuple((title, text) for title, text in data["measurements"])
        return cls(data["guideline"], criteria, data["surveillance"], measurements)


@dataclass(frozen=True, kw_only=True)
class ScorerOutput:
    """The result of one kind of model for one case. Any part may be empty.

    Attributes
    ----------
    call
        The predicted class, or a guideline's verdict.
    threshold
        The probability of the positive class at or above which it is called.
    drivers
        The feature contributions, largest first.
    explained
        The class whose probability the contributions refer to.
    baseline
        The probability of that class for a case with the typical value of every input.
    statements
        Sentences for the reader.
    missing
        The names of the inputs that had no value.
    guideline
        The checklist, if the model is a guideline.
    error
        Why the score was withheld, as a serialised `InputError`; None if there is a score.
    """

    call: str = ""
    probabilities: Mapping[str, float] = field(default_factory=dict)
    threshold: float | None = None
    drivers: tuple[FeatureContribution, ...] = ()
    explained: str = ""
    baseline: float | None = None
    statements: tuple[str, ...] = ()
    missing: tuple[str, ...] = ()
    guideline: GuidelineResult | None = None
    error: SerializedInputError | None = None

    @property
    def caveats(self) -> tuple[str, ...]:
        """The `statements` that do not restate `guideline`."""
        restatements = self.guideline.describe() if self.guideline else ()
        return tuple(statement for statement in self.statements if statement not in restatements)

    @property
    def refusal(self) -> str:
        """Why the score was withheld, and the remedy; "" if there is a score."""
        return str(InputError.from_dict(self.error)) if self.error else ""

    @property
    def refusal_code(self) -> str:
        """The `InputError.code` of `refusal`."""
        return self.error["code"] if self.error else ""


#: Called with the value of each input, and with whether to compute feature contributions. Raises `InputError`
#: if the case cannot be scored.
type Scorer = Callable[[Mapping[str, InputValue], bool], ScorerOutput]


def list_missing_inputs(values: Mapping[str, InputValue]) -> tuple[str, ...]:
    """Return the names in `values` that have no value."""
    return tuple(name for name, value in values.items() if value is None)
