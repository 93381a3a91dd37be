"""Reference ranges: the z-score of each value in each group. There is no probability and no class."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Annotated

from ....errors import InputError
from ....protocol.schema import Between, parse_dataclass
from ..card import InputValue
from ..output import FeatureContribution, Scorer, ScorerOutput, list_missing_inputs

if TYPE_CHECKING:
    from ...serialization.model import Model

_OUTLIER_Z_SCORE = 2


@dataclass(frozen=True)
class ReferenceRange:
    """The published mean and standard deviation of one input in one group."""

    group: str
    mean: Annotated[float, Between(-1e12, 1e12)]
    sd: Annotated[float, Between(1e-12, 1e12)]


@dataclass(frozen=True)
class ReferenceRanges:
    """The range of every group, by input name."""

    ranges: dict[str, tuple[ReferenceRange, ...]]


def build_scorer(model: "Model") -> Scorer:
    """Validate the ranges of `model`, and return its scorer."""
    ranges = parse_dataclass(ReferenceRanges, model.parameters, "parameters").ranges
    if not all(ranges.get(model_input.name) and not model_input.categories for model_input in model.inputs):
        raise ValueError("an input has no reference range")

    def score(values: Mapping[str, InputValue], _explain: bool) -> ScorerOutput:
        statements = []
        contributions = []
        for model_input in model.inputs:
            if isinstance(value := values[model_input.name], float):
                text = _describe_z_scores(value, ranges[model_input.name])
                statements.append(f"{model_input.title} is {value:.1f} {model_input.unit}: {text}.")
                contributions.append(FeatureContribution.from_input(model_input, value, text=text))
        if not statements:
            raise InputError(
                "None of the model's inputs could be measured",
                code="missing_input",
                remedy="check the segmentation and the phases",
            )
        return ScorerOutput(
            drivers=tuple(contributions), statements=tuple(statements), missing=list_missing_inputs(values)
        )

    return score


def _describe_z_scores(value: float, ranges: tuple[ReferenceRange, ...]) -> str:
    z_scores = [(value - reference.mean) / reference.sd for reference in ranges]
    text = " and ".join(
        f"{abs(z_score):.1f} SD {'below' if z_score < 0 else 'above'} the {reference.group} mean "
        f"({reference.mean:g} ± {reference.sd:g})"
        for z_score, reference in zip(z_scores, ranges, strict=True)
    )
    is_outlier = min(map(abs, z_scores)) > _OUTLIER_Z_SCORE
    return f"{text}, so more than {_OUTLIER_Z_SCORE} SD from every group" if is_outlier else text
