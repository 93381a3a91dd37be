"""Column names: their recognition, their titles and their duplicates."""

from collections import defaultdict

import numpy as np
import pytest

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.protocol.catalogue import (
    get_canonical_column,
    get_feature_class,
    list_feature_class_names,
)
from PancreasRadiomicsLib.protocol.columns import FeatureColumn, parse_column
from PancreasRadiomicsLib.protocol.filters import get_filter_classes
from PancreasRadiomicsLib.protocol.loading import list_bundled_protocols
from PancreasRadiomicsLib.protocol.titles import describe_column, get_column_title
from support.synthetic_regions import extract_lesion_features, make_lesion_protocol


@pytest.mark.parametrize("name", list_bundled_protocols())
def test_a_bundled_protocols_columns_are_recognised_and_have_distinct_titles(name):
    protocol = pr.load_protocol(name)
    assert {column: parse_column(column) for column in protocol.columns} == protocol.columns
    titles = {describe_column(column).title for column in protocol.columns}
    assert len(titles) == len(protocol.columns)
    assert not any("_" in title for title in titles)
    assert protocol.display_title != protocol.name


@pytest.mark.parametrize("filter_type", get_filter_classes())
def test_every_registered_filters_columns_are_recognised(filter_type):
    protocol = make_lesion_protocol("ngtdm", filters=[{"type": filter_type}])
    assert {column: parse_column(column) for column in protocol.columns} == protocol.columns


def test_every_feature_of_the_catalogue_is_recognised():
    for class_name in list_feature_class_names():
        for feature in get_feature_class(class_name).features:
            assert describe_column(f"bile_duct_original_{class_name}_{feature}").formula


@pytest.mark.parametrize(
    "name", ["age", "lesion_size_on_mri", "duct_dilated", "acq_slice_mm", "delta_ca19_9", ""]
)
def test_a_clinical_column_is_no_feature(name):
    assert parse_column(name) is None
    assert describe_column(name) is None
    assert get_column_title(name) == get_canonical_column(name) == name


def test_delta_and_pyradiomics_columns_round_trip():
    for column in (
        FeatureColumn("venous", "bile_duct", "original", "shape", "VoxelVolume", is_delta=True),
        FeatureColumn("", "", "log-sigma-1-0-mm-3D", "glcm", "Idn"),
    ):
        assert parse_column(str(column)) == column


@pytest.mark.parametrize(
    ("column", "title", "unit"),
    [
        ("lesion_original_rif_EBF", "Lesion: enhanced boundary fraction", ""),
        ("noncontrast_lesion_original_firstorder_Mean", "Lesion, non-contrast phase: mean attenuation", "HU"),
        (
            "gland_log-sigma-1-5-mm-3D_firstorder_Mean",
            "Gland: mean intensity (Laplacian of Gaussian sigma 1.5 mm 3D)",
            "",
        ),
        ("lesion-rim-2.5mm_original_shape_SurfaceArea", "Lesion rim 2.5 mm: surface area", "mm²"),
        ("duct_original_tube_MaximumCalibre", "Main duct: maximum calibre", "mm"),
        ("lesion_original_lbp_L111", "Lesion: LBP Fourier term 3 of patterns with 7 set bits (L111)", ""),
        ("original_glszm_GrayLevelNonUniformity", "GLSZM grey level non-uniformity", ""),
        ("delta_lesion_original_shape_VoxelVolume", "Lesion: change per year of volume", "mm³/year"),
    ],
)
def test_a_column_has_a_title_and_a_unit_in_words(column, title, unit):
    description = describe_column(column)
    assert (description.title, description.unit) == (title, unit)


def test_the_declared_lbp_duplicates_are_exactly_the_columns_with_equal_values():
    protocol = make_lesion_protocol("lbp")
    images = np.random.default_rng(0).normal(50, 20, (4, 2, 90, 90))
    results = [extract_lesion_features(image, np.ones(image.shape, bool), protocol) for image in images]
    columns_by_values = defaultdict(list)
    for column in protocol.columns:
        columns_by_values[tuple(round(features[column], 12) for features in results)].append(column)
    expected = {column: group[0] for group in columns_by_values.values() for column in group}
    assert {column: get_canonical_column(column) for column in protocol.columns} == expected
    assert len(expected) - len(columns_by_values) == 13
