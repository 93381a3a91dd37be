"""Models of one run share a selection only where the selector's input and parameters are equal."""

from dataclasses import dataclass

import numpy as np
import pytest

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.modelling.selection.filters import SignificanceFilter
from PancreasRadiomicsLib.modelling.shared_selections import share_selections
from support.feature_tables import QUICK_OPTIONS, get_recipe_columns, make_matrix, make_synthetic_table


@dataclass(eq=False, repr=False, kw_only=True)
class ReversedFilter(SignificanceFilter):
    def select_columns(self, candidates):
        return super().select_columns(candidates)[::-1]


def test_an_exempt_column_does_not_prevent_sharing():
    table, y = make_matrix()
    cache = {}
    with share_selections(cache):
        expected = SignificanceFilter().fit(table, y).selected_columns_
        with_age = table.assign(age=np.arange(len(y), dtype=float))[["age", *table]]
        assert SignificanceFilter(exempt=("age",)).fit(with_age, y).selected_columns_ == [*expected, "age"]
    assert len(cache) == 1


def test_another_input_parameter_or_selector_is_not_shared():
    table, y = make_matrix()
    fits = [
        (SignificanceFilter(), table, y, None),
        (SignificanceFilter(alpha=0.9), table, y, None),
        (ReversedFilter(), table, y, None),
        (SignificanceFilter(), table.assign(**{table.columns[0]: 0.0}), y, None),
        (SignificanceFilter(), table, np.arange(len(y)) // 45, None),
        (SignificanceFilter(), table, y, np.arange(len(y)) // 45),
    ]
    expected = [selector.fit(*arguments).selected_columns_ for selector, *arguments in fits]
    cache = {}
    with share_selections(cache):
        assert [selector.fit(*arguments).selected_columns_ for selector, *arguments in fits] == expected
    assert len(cache) == len(fits)


@pytest.mark.slow
@pytest.mark.usefixtures("reduced_searches")
def test_the_radiomics_baseline_equals_a_run_without_clinical_predictors():
    table = make_synthetic_table((30, 24), get_recipe_columns("ipmn-risk", 20), effect=1)
    table["age"] = np.arange(len(table)) % 30 + 50
    with_age = pr.train(table, "label", "ipmn-risk", predictors=["age"], **QUICK_OPTIONS)
    without_age = pr.train(table, "label", "ipmn-risk", **QUICK_OPTIONS)
    assert with_age.metrics["baselines"]["Radiomics only"]["roc"] == without_age.metrics["roc"]
