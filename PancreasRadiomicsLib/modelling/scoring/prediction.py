"""The result of a model for one case."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Self

from ...errors import InputError
from ...notes import Note
from ...protocol.titles import get_column_title
from .input_checks import format_name_list
from .output import FeatureContribution, GuidelineResult, ScorerOutput

if TYPE_CHECKING:
    import pandas as pd

_MAX_OUT_OF_RANGE_LISTED = 5

type PredictionColumns = dict[str, list[str | float | None]]


@dataclass(frozen=True)
class OutOfRangeInput:
    """A value outside the range of the model's training data."""

    name: str
    value: float
    low: float
    high: float

    def __str__(self) -> str:
        training_range = f"{self.low:.4g} to {self.high:.4g}"
        return (
            f"{get_column_title(self.name)} is {self.value:.4g}, outside the training range {training_range}"
        )


@dataclass(frozen=True)
class PredictionRange:
    """How a result varies under the protocol's perturbations.

    Attributes
    ----------
    variants, unscored
        The numbers of perturbed variants that could and could not be scored.
    flips
        The number of variants whose call differs from that of the unperturbed case.
    low, high
        The bounds of each class's probability, over the variants and the unperturbed case.
    """

    variants: int
    flips: int
    unscored: int
    low: Mapping[str, float]
    high: Mapping[str, float]

    @property
    def flip_rate(self) -> float | None:
        return self.flips / self.variants if self.variants else None


@dataclass(frozen=True, kw_only=True)
class Prediction(ScorerOutput):
    """A model's result for one case, with everything that must be shown with it.

    It has the attributes of `ScorerOutput`, such as `call`, `probabilities`, `drivers`, `guideline` and
    `refusal`, and the following.

    Attributes
    ----------
    model
        The model's name.
    derived_from, notices
        From the model card.
    spread
        The variation under perturbation, if it was requested.
    notes
        The quality notes of the extraction.
    overridable
        If the score was withheld, the codes to pass as `allow` to get it regardless; () if none would.
    """

    model: str
    derived_from: str
    notices: tuple[str, ...] = ()
    out_of_range: tuple[OutOfRangeInput, ...] = ()
    spread: PredictionRange | None = None
    notes: tuple[Note, ...] = ()
    overridable: tuple[str, ...] = ()

    @property
    def headline(self) -> str:
        """The result in one line."""
        if self.error:
            return f"No score. {self.refusal}"
        if self.explained not in self.probabilities:
            return self.call or "This model gives no class and no probability."
        text = f"probability of {self.explained}: {format_probability(self.probabilities[self.explained])}"
        if self.threshold is not None:
            text += f"; threshold: {format_probability(self.threshold)}"
        return f"{self.call} ({text})" if self.call else text[0].upper() + text[1:]

    @property
    def robustness(self) -> str:
        """`spread` in one sentence; "" if it was not measured."""
        spread = self.spread
        if not spread:
            return ""
        clauses = []
        if self.explained in spread.low:
            bounds = f"{spread.low[self.explained]:.3f} to {spread.high[self.explained]:.3f}"
            clauses.append(f"the probability of {self.explained} ranged from {bounds}")
        if self.call:
            clauses.append(
                f"the call changed in {spread.flips} of them" if spread.flips else "the call never changed"
            )
        if spread.unscored:
            clauses.append(f"{spread.unscored} more could not be scored")
        noun = "perturbation" if spread.variants == 1 else "perturbations"
        return f"Over {spread.variants} {noun}, {'; '.join(clauses)}." if clauses else ""

    @property
    def cautions(self) -> tuple[str, ...]:
        """Sentences on the out-of-range and missing inputs. A guideline's checklist shows its own."""
        sentences = [f"{flag}." for flag in self.out_of_range[:_MAX_OUT_OF_RANGE_LISTED]]
        if (unlisted_count := len(self.out_of_range) - _MAX_OUT_OF_RANGE_LISTED) > 0:
            sentences.append(f"{unlisted_count} more inputs are outside the training range.")
        if self.missing and not self.guideline:
            sentences.append(f"No value for {format_name_list(list(map(get_column_title, self.missing)))}.")
        return tuple(sentences)

    def raise_if_withheld(self) -> None:
        """Raise the `InputError` for which the score was withheld, if it was."""
        if self.error:
            raise InputError.from_dict(self.error)

    def __str__(self) -> str:
        lines = [self.headline]
        if self.drivers and self.baseline is not None:
            lines.append(f"Contributions to the probability, from {self.baseline:.3f} for a typical case:")
        lines += [
            f"  {contribution.describe()}" for contribution in self.drivers if contribution.effect is not None
        ]
        lines += [*self.statements, self.robustness, *self.cautions, self.derived_from, *self.notices]
        return "\n".join(filter(None, lines))

    def to_dict(self) -> dict[str, object]:
        """Convert the prediction to strict JSON data. Saved scenes store it."""
        spread = self.spread and {
            "variants": self.spread.variants,
            "flips": self.spread.flips,
            "unscored": self.spread.unscored,
            "low": dict(self.spread.low),
            "high": dict(self.spread.high),
        }
        return {
            "call": self.call,
            "probabilities": dict(self.probabilities),
            "threshold": self.threshold,
            "drivers": [contribution.to_dict() for contribution in self.drivers],
            "explained": self.explained,
            "baseline": self.baseline,
            "statements": list(self.statements),
            "missing": list(self.missing),
            "guideline": self.guideline and self.guideline.to_dict(),
            "error": self.error,
            "model": self.model,
            "derived_from": self.derived_from,
            "notices": list(self.notices),
            "out_of_range": [
                {"name": flag.name, "value": flag.value, "low": flag.low, "high": flag.high}
                for flag in self.out_of_range
            ],
            "spread": spread,
            "notes": [note.to_dict() for note in self.notes],
            "overridable": list(self.overridable),
        }

    @classmethod
    def from_dict(cls, data: Mapping[str, Any]) -> Self:
        """Invert `to_dict`. Version-1 scenes lack some keys, and have the error as text, in `refusal`."""
        error = data.get("error")
        if data.get("refusal"):
            error = InputError(data["refusal"], code="missing_input").to_dict()
        spread = data["spread"]
        return cls(
            call=data["call"],
            probabilities=data["probabilities"],
            threshold=data["threshold"],
            drivers=tuple(map(FeatureContribution.from_dict, data["drivers"])),
            explained=data["explained"],
            baseline=data.get("baseline"),
            statements=tuple(data["statements"]),
            missing=tuple(data["missing"]),
            guideline=GuidelineResult.from_dict(data["guideline"]) if data.get("guideline") else None,
            error=error,
            model=data["model"],
            derived_from=data["derived_from"],
            notices=tuple(data["notices"]),
            out_of_range=tuple(
                OutOfRangeInput(flag["name"], flag["value"], flag["low"], flag["high"])
                for flag in data["out_of_range"]
            ),
            spread=spread
            and PredictionRange(*(spread[key] for key in ("variants", "flips", "unscored", "low", "high"))),
            notes=tuple(map(Note.from_dict, data["notes"])),
            overridable=tuple(data.get("overridable", ())),
        )


class Predictions(dict[str, Prediction]):
    """The prediction for each `case_id` of a table or case list."""

    def to_columns(self) -> PredictionColumns:
        """Return the columns of predictions.csv."""
        rows = list(self.values())
        classes = dict.fromkeys(name for row in rows for name in row.probabilities)
        columns: PredictionColumns = {"case_id": list(self), "prediction": [row.call for row in rows]}
        for name in classes:
            columns[f"p_{name}"] = [row.probabilities.get(name) for row in rows]
        if any(row.spread for row in rows):
            for name in classes:
                columns[f"low_p_{name}"] = [row.spread.low.get(name) if row.spread else None for row in rows]
                columns[f"high_p_{name}"] = [
                    row.spread.high.get(name) if row.spread else None for row in rows
                ]
            columns["flip_rate"] = [row.spread.flip_rate if row.spread else None for row in rows]
        if any(row.guideline for row in rows):
            for name in ("worrisome_count", "unknown_count", "surveillance"):
                columns[name] = [getattr(row.guideline, name, None) for row in rows]
        if any(row.baseline is not None for row in rows):
            columns["baseline"] = [row.baseline for row in rows]
        columns["drivers"] = ["; ".join(map(str, row.drivers)) for row in rows]
        columns["out_of_range"] = ["; ".join(flag.name for flag in row.out_of_range) for row in rows]
        columns["missing"] = ["; ".join(row.missing) for row in rows]
        columns["notes"] = [
            " ".join((*row.statements, *(note.message for note in row.notes if note.level == "warning")))
            for row in rows
        ]
        columns["error"] = [row.refusal for row in rows]
        columns["derived_from"] = [" ".join((row.derived_from, *row.notices)) for row in rows]
        return columns

    def to_frame(self) -> "pd.DataFrame":
        """Return the columns of predictions.csv as a DataFrame, with one row per case."""
        import pandas as pd

        return pd.DataFrame(self.to_columns())


def format_probability(probability: float) -> str:
    """Round `probability` for display, without making it look certain."""
    if probability < 0.01:
        return "below 0.01"
    return "above 0.99" if probability > 0.99 else f"{probability:.2f}"


def summarize_input_warnings(predictions: Sequence[Prediction]) -> list[str]:
    """Return sentences that count the scored cases with out-of-range inputs, missing inputs or warnings."""
    scored = [prediction for prediction in predictions if not prediction.error]
    counts = {
        "have an input outside the training range (column out_of_range": sum(
            bool(row.out_of_range) for row in scored
        ),
        "lack some input (column missing": sum(bool(row.missing) for row in scored),
        "have a quality warning (column notes": sum(
            any(note.level == "warning" for note in row.notes) for row in scored
        ),
    }
    return [
        f"{count} of {len(scored)} cases {text} of the predictions)."
        for text, count in counts.items()
        if count
    ]
