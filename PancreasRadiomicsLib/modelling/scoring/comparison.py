"""The results of several guidelines for one case, side by side."""

import textwrap
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from .output import CriterionResult, GuidelineResult
from .prediction import Prediction


@dataclass(frozen=True)
class ComparisonRow:
    """One topic, such as cyst size, across the guidelines.

    Attributes
    ----------
    cells
        For each guideline, its decisive criterion on this topic; None if it has none.
    differs
        Whether a criterion is present under some guidelines and not under others.
    """

    topic: str
    cells: tuple[CriterionResult | None, ...]
    differs: bool


@dataclass(frozen=True)
class GuidelineComparison:
    """The results of several guidelines for one case.

    Attributes
    ----------
    predictions
        The prediction of each guideline, by model name.
    titles, calls, surveillance
        One entry for each guideline, in the order of `predictions` and of the cells in `rows`.
    disagree
        Whether the guidelines put the case at different levels of severity.
    """

    predictions: Mapping[str, Prediction]
    titles: tuple[str, ...]
    calls: tuple[str, ...]
    surveillance: tuple[str, ...]
    rows: tuple[ComparisonRow, ...]
    disagree: bool

    @property
    def headline(self) -> str:
        calls = "; ".join(f"{title}: {call}" for title, call in zip(self.titles, self.calls, strict=True))
        return f"The guidelines {'disagree' if self.disagree else 'agree'} on the level. {calls}."

    def __str__(self) -> str:
        lines = [self.headline]
        for row in self.rows:
            if row.differs:
                lines.append(f"{row.topic}:")
                for title, cell in zip(self.titles, row.cells, strict=True):
                    text = f"{cell.title}: {cell.state}" if cell else "not a criterion"
                    lines.append(textwrap.indent(f"{title}, {text}", "  "))
        return "\n".join(lines)


def compare_predictions(predictions: Iterable[Prediction]) -> GuidelineComparison:
    """Align the checklists of guideline predictions by topic. Predictions without a checklist are omitted."""
    by_model = {prediction.model: prediction for prediction in predictions if prediction.guideline}
    results = [prediction.guideline for prediction in by_model.values() if prediction.guideline]
    topics = dict.fromkeys(row.topic or row.title for result in results for row in result.criteria)
    rows = []
    for topic in topics:
        cells = tuple(_select_criterion(result, topic) for result in results)
        levels = {
            result.levels.index(cell.level) if cell and cell.state == "present" else None
            for result, cell in zip(results, cells, strict=True)
        }
        rows.append(ComparisonRow(topic, cells, differs=len(levels) > 1))
    return GuidelineComparison(
        predictions=by_model,
        titles=tuple(result.guideline for result in results),
        calls=tuple(prediction.call for prediction in by_model.values()),
        surveillance=tuple(result.surveillance for result in results),
        rows=tuple(rows),
        disagree=len(set(map(_find_highest_level, results))) > 1,
    )


def _select_criterion(result: GuidelineResult, topic: str) -> CriterionResult | None:
    """Return the most severe criterion that is present, or else the least severe unknown or absent one."""
    criteria = [criterion for criterion in result.criteria if (criterion.topic or criterion.title) == topic]
    present = [criterion for criterion in criteria if criterion.state == "present"]
    unknown = [criterion for criterion in criteria if criterion.state == "unknown"]
    return next(iter(present or unknown[::-1] or criteria[::-1]), None)


def _find_highest_level(result: GuidelineResult) -> int | None:
    return next((index for index, level in enumerate(result.levels) if result.count_present(level)), None)
