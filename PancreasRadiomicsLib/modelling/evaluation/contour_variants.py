"""Score the held-out cases on perturbed contours too, as the IPMN risk paper does."""

from collections.abc import Mapping, Sequence

import numpy as np
import pandas as pd

from ..dataset import Dataset
from .cross_validation import FoldResult, gather_fold_values
from .performance import PerformanceEvaluator, Scores
from .schema import Performance

_ORIGINAL_TITLE = "Drawn"


def build_variant_tables(dataset: Dataset, titles_by_type: Mapping[str, str]) -> dict[str, pd.DataFrame]:
    """Return, by title, the table of `dataset` as measured on the first variant of each perturbation type."""
    measurements = dataset.stability
    if measurements is None:
        return {}
    # Without a protocol, a family has its default name, which is its type.
    perturbations = measurements.protocol.perturbations if measurements.protocol else ()
    types_by_name = {perturbation.name: perturbation.type for perturbation in perturbations}
    tables = {}
    for name, family in measurements.families.items():
        title = titles_by_type.get(types_by_name.get(name, name))
        if title and title not in tables and family.values.shape[1] > 1:
            features = pd.DataFrame(
                family.values[:, 1], list(measurements.case_ids), list(measurements.features)
            )
            features = features.reindex(index=dataset.case_ids, columns=list(dataset.features))
            if features.notna().to_numpy().any():
                other_columns = dataset.table.drop(columns=list(dataset.features))
                tables[title] = pd.concat([features.set_axis(dataset.table.index), other_columns], axis=1)
    return tables


def compare_variants(
    dataset: Dataset,
    evaluator: PerformanceEvaluator,
    scores: Scores,
    folds: Sequence[FoldResult],
    tables: Mapping[str, pd.DataFrame],
) -> dict[str, Performance]:
    """Compare the scores on the original and the perturbed contours, in the cases that have all of them."""
    has_variants = [table[list(dataset.features)].notna().any(axis=1) for table in tables.values()]
    rows = np.flatnonzero(np.all(has_variants, axis=0))
    evaluator = evaluator.select_rows(rows)
    original = Scores(scores.probabilities, None).select_rows(rows)
    results = {_ORIGINAL_TITLE: evaluator.summarize(original)}
    for title in tables:
        probabilities = [fold.variant_probabilities[title] for fold in folds]
        variant = Scores(gather_fold_values(folds, probabilities, len(dataset.y)), None)
        results[title] = evaluator.compare(original, variant.select_rows(rows))
    return results
