"""Feature contributions against the definition of the Shapley value."""

from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import expit

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.modelling.classifiers.forest import TunedForest
from PancreasRadiomicsLib.modelling.classifiers.logistic import TunedLogisticRegression
from PancreasRadiomicsLib.modelling.scoring.contributions import MAX_EXACT_INPUTS, compute_shapley_values
from PancreasRadiomicsLib.protocol.catalogue import get_feature_class
from support.exported_models import fit_and_export, make_feature_table


def average_over_all_orders(evaluate, input_count):
    positions = np.array(list(permutations(range(input_count))))
    return [
        np.mean(evaluate(positions <= positions[:, [index]]) - evaluate(positions < positions[:, [index]]))
        for index in range(input_count)
    ]


@pytest.mark.slow
@given(st.lists(st.floats(-1, 1), min_size=1, max_size=7))
def test_shapley_values_of_a_logistic_model(weights):
    def evaluate(coalitions):
        return expit(coalitions @ weights - 0.5)

    actual = compute_shapley_values(evaluate, len(weights))
    tolerance = 1e-12 if len(weights) <= MAX_EXACT_INPUTS else 0.04
    assert actual == pytest.approx(average_over_all_orders(evaluate, len(weights)), abs=tolerance)
    assert actual.sum() == pytest.approx(expit(sum(weights) - 0.5) - expit(-0.5))


def test_sampled_orders_are_exact_for_pairwise_interactions():
    interactions = np.random.default_rng(0).normal(size=(7, 7))

    def evaluate(coalitions):
        return np.einsum("ci,ij,cj->c", coalitions, interactions, coalitions)

    assert compute_shapley_values(evaluate, 7) == pytest.approx(average_over_all_orders(evaluate, 7))


@pytest.mark.slow
@pytest.mark.parametrize(
    "classifier", [TunedLogisticRegression(c_values=(1,)), TunedForest(tree_counts=(30,))]
)
@pytest.mark.parametrize("feature_count", [3, 10, 18])
def test_contributions_add_up_from_the_median_case_to_the_score(classifier, feature_count):
    table, y = make_feature_table(40, list(get_feature_class("firstorder").features)[:feature_count])
    model, pipeline = fit_and_export(table, y, classifier)
    prediction = pr.predict(table.iloc[3].to_dict(), model=model)
    baseline, expected = (
        pipeline.predict_proba(table.agg(["median"]))[0, 1],
        pipeline.predict_proba(table)[3, 1],
    )
    assert prediction.baseline == pytest.approx(baseline)
    assert baseline + sum(contribution.effect for contribution in prediction.drivers) == pytest.approx(
        expected
    )
    assert len(prediction.drivers) <= 10
    assert (prediction.drivers[-1].name == "other_inputs") == (feature_count > 10)


def test_a_contribution_is_named_in_words_with_its_typical_range():
    table, y = make_feature_table(41, ["Mean"])
    table.iloc[:, 0] = np.arange(41.0)
    model, _ = fit_and_export(table, table.iloc[:, 0] > 20 - 3 * y, TunedLogisticRegression(c_values=(1,)))
    (contribution,) = pr.predict({table.columns[0]: 35.0}, model=model).drivers
    assert (
        contribution.describe()
        == f"Lesion: mean attenuation = 35 HU ({contribution.effect:+.3f}, typically 10 to 30)"
    )
