"""Case lists and feature tables, written and read back through the table reader."""

import json
import math

import numpy as np
import pandas as pd
import pytest

from PancreasRadiomicsLib.cohort.case_list import read_case_list, write_case_list
from PancreasRadiomicsLib.cohort.feature_table import read_features
from PancreasRadiomicsLib.cohort.feature_writer import write_features
from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.notes import Note
from PancreasRadiomicsLib.results import Features
from support.cohorts import make_small_protocol, read_rows
from support.input_errors import raises_code


def write_file(path, text):
    path.write_text(text, encoding="utf-8")
    return path


def write_sample_features(path):
    protocol = make_small_protocol(texture={"bin_width": 7})
    columns = list(protocol.columns)
    values = dict(zip(columns, (1 / 3, -1e-300, math.nan, 2.0), strict=True))
    features = Features(
        values,
        protocol,
        reasons={columns[2]: "too small"},
        notes=(Note("air", "Air."),),
        acquisition={"acq_model": "=cmd()"},
        input_hashes={"image": "abc"},
    )
    write_features(path, features, case_id="007")
    return features


@pytest.mark.parametrize(
    ("header", "pattern"),
    [
        ("case_id,image,contours,size", "segmentation"),
        ("case_id,Image,segmentation,IMAGE", "2 columns named 'image'"),
        ("case_id,image,segmentation,segment_pancrea", "did you mean 'segment_pancreas'"),
    ],
)
def test_a_case_list_with_invalid_columns_is_rejected(tmp_path, header, pattern):
    with pytest.raises(InputError, match=pattern):
        read_case_list(write_file(tmp_path / "cases.csv", f"{header}\n007,ct.nrrd,seg.nrrd,1\n"))


def test_roles_in_a_row_take_precedence_and_round_trip(tmp_path):
    text = "case_id,segmentation,segment_duct,Segment Lesion,patient_id\n1,s,Not visible,1+4,07\n2,s,,Cyst\n"
    entries = read_case_list(write_file(tmp_path / "cases.csv", text), {"duct": 5})
    assert [entry.roles for entry in entries] == [
        {"duct": None, "lesion": [1, 4]},
        {"duct": 5, "lesion": "Cyst"},
    ]
    assert [entry.patient_id for entry in entries] == ["07", ""]
    write_case_list(tmp_path / "copy.csv", entries)
    assert read_case_list(tmp_path / "copy.csv") == entries


def test_features_round_trip_with_their_protocol(tmp_path):
    path = tmp_path / "f.csv"
    features = write_sample_features(path)
    table = read_features(path)
    assert (table.protocol, table.case_ids, table.errors) == (features.protocol, ["007"], {})
    np.testing.assert_array_equal(table.to_frame()[list(features)], [list(features.values())])
    assert read_rows(path)[0]["acq_model"] == "'=cmd()"
    provenance_path = tmp_path / "f.provenance.json"
    provenance = json.loads(provenance_path.read_text(encoding="utf-8"))
    assert provenance["versions"]["numpy"] == np.__version__
    assert provenance["cases"][0]["undefined"] == {"too small": list(features.reasons)}
    write_file(provenance_path, json.dumps(provenance | {"format_version": 99}))
    with pytest.raises(InputError, match="newer release"):
        read_features(path)
    provenance_path.unlink()
    assert read_features(path).protocol is None


def test_feature_names_are_recognised_in_any_letter_case(tmp_path):
    names = ["gland_wavelet-HLL_glcm_Idn", "log-sigma-1-0-mm-3D_firstorder_Mean", "original_shape_Unlisted"]
    header = ",".join(["case_id", "patient_id", names[0].upper(), names[1].lower(), names[2]])
    table = read_features(write_file(tmp_path / "f.csv", f"{header}\n1,1001.0,1,2,3\n2,,1,2,3\n"))
    assert (table.feature_columns, table.table.get_text("patient_id")) == (names, ["1001", ""])


def test_a_truncated_feature_table_is_rejected(tmp_path):
    path = tmp_path / "f.csv"
    write_sample_features(path)
    path.write_bytes(path.read_bytes()[:-12])
    with raises_code("truncated_file"):
        read_features(path)


def test_a_third_party_table_equals_pandas_reading(data):
    path = data / "pdac-feature-table" / "features.csv"
    table = read_features(path)
    expected = pd.read_csv(path)[table.feature_columns]
    assert len(table.feature_columns) == 107
    np.testing.assert_allclose(table.to_frame()[table.feature_columns], expected, rtol=1e-11)
