"""IBSI's reference values and maps, and the page that reports them."""

import pytest

from PancreasRadiomicsLib.protocol.catalogue import get_feature_class
from scripts.ibsi_page import PAGE, ibsi1, ibsi2, render_page  # Its modules cache the comparisons.

REFERENCE_COUNTS = {"digital phantom": 482, "A": 346, "B": 346, "C": 210, "D": 210, "E": 210}


@pytest.mark.slow
@pytest.mark.parametrize("configuration", REFERENCE_COUNTS)
def test_every_ibsi_1_value_is_within_tolerance(data, configuration):
    rows = ibsi1.compare_with_reference(data, configuration)
    assert len(rows) == REFERENCE_COUNTS[configuration]
    assert [row for row in rows if not row.has_passed] == []


def test_every_ibsi_1_feature_has_an_identifier():
    for class_name, feature in ibsi1.FEATURES.values():
        assert len(get_feature_class(class_name).features[feature].ibsi) == 4, (class_name, feature)


@pytest.mark.slow
def test_all_33_ibsi_2_maps_are_matched(data):
    rows = ibsi2.compare_maps(data)
    assert sorted(row.test_id for row in rows) == sorted(ibsi2.list_reference_maps(data))
    assert len(rows) == 33
    assert [row for row in rows if not row.has_passed] == []


def test_pyradiomics_filters_match_only_the_maps_whose_conventions_they_share(data):
    outcomes = {row.test_id: row.has_passed for row in ibsi2.compare_pyradiomics_filters(data)}
    assert outcomes == {"2.a": False, "2.b": False, "5.a.1": True, "6.a.1": True}


@pytest.mark.slow
@pytest.mark.parametrize("configuration", "AB")
def test_every_ibsi_2_feature_of_the_filtered_ct_is_within_tolerance(data, configuration):
    rows = ibsi2.compare_ct_features(data, configuration)
    assert len(rows) >= 161
    assert [row for row in rows if not row.has_passed] == []


@pytest.mark.slow
def test_the_compliance_page_is_current(data):
    assert PAGE.read_text(encoding="utf-8") == render_page(data), "run python -m scripts.ibsi_page"
