"""Figures that the five papers and Riley et al. print, recomputed from the counts that they print."""

import numpy as np
import pytest

from PancreasRadiomicsLib.modelling import significance
from PancreasRadiomicsLib.modelling.evaluation import metrics, sample_size
from PancreasRadiomicsLib.modelling.evaluation.performance import PerformanceEvaluator, Scores


@pytest.mark.parametrize(("high", "low", "printed"), [(14, 26, 0.1089), (18, 26, 0.0036), (17, 30, 0.0366)])
def test_ipmn_risk_table_6(high, low, printed):
    present = np.concatenate([np.arange(27) < high, np.arange(76) < low]).astype(float)
    assert (
        round(significance.compute_rank_sum_p(present[:, None], np.repeat([1, 0], [27, 76]))[0], 4) == printed
    )


@pytest.mark.parametrize(
    ("auc", "printed"), [(0.74, 0.15), (0.83, 0.13), (0.91, 0.10), (0.88, 0.11), (0.97, 0.06), (0.98, 0.05)]
)
def test_ipmn_multimodal_table_1(auc, printed):
    assert round(auc - metrics.estimate_proportion(auc, 33, "wald").low, 2) == printed


@pytest.mark.parametrize(
    ("counts", "test", "printed"),
    [
        ([[35, 12], [80, 37]], "corrected chi-square", 0.5605),
        ([[53, 23], [28, 12], [34, 14]], None, 0.9914),
    ],
)
def test_cyst_subtype_table_1(counts, test, printed):
    assert round(significance.compute_contingency_p(counts, test), 4) == printed


#: Rows are predictions of IPMN, MCN and SCA: the three counts, then precision, recall and F1.
CYST_TABLES = {
    "SVM, training": (0.7304, "27 3 5 .7714 .7941 .7826; 2 16 7 .6400 .5714 .6038; 5 9 41 .7455 .7736 .7593"),
    "SVM, validation": (0.7143, "11 0 4 .7333 .7857 .7586; 0 7 2 .7778 .5833 .6667; 3 5 17 .68 .7391 .7083"),
    "RF, training": (0.8435, "30 4 1 .8571 .8824 .8696; 1 18 3 .8182 .6429 .7200; 3 6 49 .8448 .9245 .8829"),
    "RF, validation": (0.7959, "9 0 1 .9000 .6429 .7500; 0 9 1 .9000 .7500 .8182; 5 3 21 .7241 .9130 .8077"),
    "ANN, training": (0.7739, "31 4 7 .7381 .9118 .8158; 1 15 3 .7895 .5357 .6383; 2 9 43 .7963 .8113 .8037"),
    "ANN, validation": (
        0.7143,
        "13 1 5 .6842 .9286 .7879; 0 8 4 .6667 .6667 .6667; 1 3 14 .7778 .6087 .6829",
    ),
}


@pytest.mark.parametrize("name", CYST_TABLES)
def test_cyst_subtype_tables_2_to_4(name):
    accuracy, text = CYST_TABLES[name]
    printed = np.array([row.split() for row in text.split(";")], float)
    calls, y = np.divmod(np.arange(9).repeat(printed[:, :3].astype(int).ravel()), 3)
    result = PerformanceEvaluator(y, np.arange(len(y)), ("IPMN", "MCN", "SCA")).summarize(
        Scores(None, calls[None])
    )
    rates = [[row["precision"], row["recall"], row["f1"]] for row in result["by_class"].values()]
    assert result["confusion"] == printed[:, :3].tolist()
    assert np.round(rates, 4).tolist() == printed[:, 3:].tolist()
    assert round(result["accuracy"], 4) == accuracy


@pytest.mark.parametrize(
    ("aip", "pdac", "test", "printed"),
    [
        (17, 15, None, 0.386),
        (19, 33, None, 0.027),
        (11, 16, None, 0.451),
        (2, 0, None, 0.217),
        (5, 0, "Fisher", 0.020),
    ],
)
def test_aip_vs_pdac_table_3(aip, pdac, test, printed):
    assert round(significance.compute_contingency_p([[aip, pdac], [45 - aip, 51 - pdac]], test), 3) == printed


@pytest.mark.parametrize(
    "printed", [(0.827, 0.737, 0.897), (0.890, 0.810, 0.945), (0.953, 0.890, 0.986), (0.977, 0.924, 0.997)]
)
def test_aip_vs_pdac_figure_3(printed):
    assert metrics.estimate_proportion(printed[0], 96, "clopper-pearson") == pytest.approx(printed, abs=0.001)


def test_whole_pancreas_interval_takes_the_controls_as_positives():
    assert np.round(metrics.estimate_hanley_mcneil_interval(0.910, 52, 25)[1:], 2).tolist() == [0.85, 0.97]
    assert np.round(metrics.estimate_hanley_mcneil_interval(0.910, 25, 52)[1:], 2).tolist() == [0.83, 0.99]


@pytest.mark.parametrize(
    ("parameter_count", "prevalence", "r2", "printed"), [(24, 0.174, 0.288, 662), (30, 0.05, 0.05, 5249)]
)
def test_rileys_worked_examples(parameter_count, prevalence, r2, printed):
    assert sample_size.compute_minimum_sample_size(parameter_count, prevalence, r2) == printed


def test_r2_from_an_auc_equals_pmsampsizes_simulation():
    assert sample_size.convert_auc_to_r2(0.89, 0.174) == pytest.approx(0.2902, abs=0.001)


def test_the_overall_risk_sets_the_minimum_for_one_parameter():
    assert sample_size.compute_minimum_sample_size(1, 0.5, 0.3) == 385
