"""A score is given only when its inputs are valid, through images, tables and DataFrames alike."""

import json
import shutil
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.cohort.feature_writer import write_feature_table
from PancreasRadiomicsLib.cohort.provenance import CaseRow
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.modelling.classifiers.logistic import TunedLogisticRegression
from PancreasRadiomicsLib.modelling.scoring.input_checks import format_warnings, parse_warnings
from PancreasRadiomicsLib.notes import Note
from support.cohorts import make_lesion_images, make_small_protocol, read_rows
from support.exported_models import fit_and_export, make_feature_table
from support.input_errors import raises_code

PROTOCOL = make_small_protocol(phases=["venous"])
MEAN = "lesion_original_firstorder_Mean"
VOLUME = "lesion_original_shape_VoxelVolume"


def make_model(column=MEAN, protocol=PROTOCOL):
    table, y = make_feature_table(20, [column], prefix="")
    return fit_and_export(20 * table, y, TunedLogisticRegression(c_values=(1,)), protocol=protocol)[0]


def make_case(defect):
    image, mask = make_lesion_images(1)
    if defect == "air":
        image[32, 32, 8] = -1000
    return (image + 1024 if defect == "not_hu" else image), {"lesion": mask}


def write_table(path, protocol=PROTOCOL):
    rows = [
        CaseRow(defect, pr.extract(*make_case(defect), protocol)) for defect in ("valid", "air", "not_hu")
    ]
    write_feature_table(path, protocol, lambda: rows)
    return path


@pytest.fixture(scope="module")
def table_path(tmp_path_factory):
    return write_table(tmp_path_factory.mktemp("tables") / "features.csv")


@pytest.mark.parametrize("code", ["air", "not_hu"])
def test_invalid_intensities_withhold_only_a_score_that_reads_them(code):
    with raises_code(code, f"allow='{code}'"):
        pr.predict(*make_case(code), make_model())
    assert code in pr.predict(*make_case(code), make_model(), allow=code).caveats[0]
    volume_model = make_model(VOLUME)
    expected = pr.predict(*make_case("valid"), volume_model).probabilities
    assert pr.predict(*make_case(code), volume_model).probabilities == expected


@pytest.mark.parametrize(
    ("note", "is_withheld"),
    [
        (Note("air", "", regions=("lesion",)), True),
        (Note("air", ""), True),
        (Note("air", "", regions=("parenchyma",)), False),
        (Note("mask_misplaced", ""), True),
        (Note("calcification", "", regions=("lesion",)), False),
    ],
)
def test_a_warning_withholds_the_score_where_it_reaches_an_input(note, is_withheld):
    features = replace(pr.extract(*make_case("valid"), PROTOCOL), notes=(note,))
    row = {**features, "quality_warnings": format_warnings([note])}
    for source in (features, row):
        if is_withheld:
            with raises_code(note.code):
                pr.predict(source, model=make_model())
        else:
            assert pr.predict(source, model=make_model()).notes[0].code == note.code


def test_the_warnings_column_keeps_each_warnings_scope():
    notes = [Note("air", "", "warning", "venous", ("lesion", "lesion-rim-2.5mm")), Note("not_hu", "")]
    parsed = parse_warnings(format_warnings([*notes, Note("region_size", "", "info")]))
    assert [replace(note, message="") for note in parsed] == notes


@pytest.mark.parametrize("form", ["file", "copy", "read_csv", "to_frame", "version 1"])
def test_warnings_travel_with_the_table(form, table_path, tmp_path):
    features = table_path
    if form == "copy":
        features = shutil.copy(table_path, tmp_path / "copy.csv")
    elif form == "read_csv":
        features = pd.read_csv(table_path).iloc[::-1]
    elif form == "to_frame":
        features = pr.read_features(table_path).to_frame()[["case_id", MEAN]]
    elif form == "version 1":
        features = tmp_path / "old.csv"
        pd.read_csv(table_path).drop(columns=["protocol", "quality_warnings"]).to_csv(features, index=False)
        shutil.copy(table_path.with_suffix(".provenance.json"), features.with_suffix(".provenance.json"))
    predictions = pr.predict(features, model=make_model())
    assert {case_id: row.overridable for case_id, row in predictions.items()} == {
        "valid": (),
        "air": ("air",),
        "not_hu": ("not_hu",),
    }
    expected = pr.predict(*make_case("valid"), make_model()).probabilities["high"]
    assert predictions.to_frame().set_index("case_id")["p_high"].dropna().to_dict() == {
        "valid": pytest.approx(expected)
    }


def test_the_command_reports_withheld_scores_and_overrides_them_by_name(table_path, tmp_path, capsys):
    pr.save_model(make_model(), tmp_path / "model.json")
    command = [
        "predict",
        "--features",
        str(table_path),
        "--model",
        str(tmp_path),
        "--out",
        str(tmp_path / "p.csv"),
    ]
    assert main(command) == 1
    assert "--allow air" in capsys.readouterr().err
    assert main([*command, "--allow", "air"]) == 1
    assert [bool(row["prediction"]) for row in read_rows(tmp_path / "p.csv")] == [True, True, False]
    assert main([*command, "--allow", "ari"]) == 2


def test_predict_proba_makes_the_same_checks(table_path):
    model = make_model()
    frame = pd.read_csv(table_path)
    with raises_code("air", "Row 1"):
        model.predict_proba(frame)
    with raises_code("unverified_protocol"):
        model.predict_proba(frame[[MEAN]])
    selection = pr.read_features(table_path).to_frame().set_index("case_id")[[MEAN]]
    assert model.predict_proba(selection[:1]).shape == (1, 2)
    with raises_code("not_hu", "Row not_hu"):
        model.predict_proba(selection[2:])
    with raises_code("air"):
        model.predict_proba(selection.reset_index(drop=True))
    probabilities = model.predict_proba(frame, allow=["air", "not_hu"])
    np.testing.assert_array_equal(
        probabilities, model.predict_proba(frame[[MEAN]].to_numpy(), allow="unverified_protocol")
    )
    assert probabilities.shape == (3, 2)


@pytest.mark.parametrize(
    "settings", [{"phases": ["noncontrast"]}, {"phases": ["venous"], "texture": {"bin_width": 5}}]
)
def test_another_protocol_is_rejected_with_or_without_its_provenance_file(settings, table_path, tmp_path):
    path = write_table(tmp_path / "features.csv", make_small_protocol(**settings))
    with raises_code("protocol_mismatch"):
        pr.predict(path, model=make_model(), allow="unverified_protocol")
    shutil.copy(table_path.with_suffix(".provenance.json"), path.with_suffix(".provenance.json"))
    mixed = pd.concat([pd.read_csv(table_path)[:1], pd.read_csv(path)[1:]])
    for features in (path, pd.read_csv(path), pd.read_csv(path).iloc[0].to_dict(), mixed):
        with raises_code("protocol_mismatch"):
            pr.predict(features, model=make_model())


def test_a_table_of_unknown_protocol_is_scored_only_on_request(table_path):
    frame = pd.read_csv(table_path).drop(columns="protocol")
    with raises_code("unverified_protocol"):
        pr.predict(frame, model=make_model())
    assert (
        "not verified"
        in pr.predict(frame, model=make_model(), allow="unverified_protocol")["valid"].caveats[0]
    )


def test_a_model_that_knows_only_its_protocols_fingerprint_still_checks_it(table_path):
    model = replace(make_model(protocol=None), training_protocol_label="custom@0123456789abcdef")
    with raises_code("protocol_mismatch"):
        pr.predict(table_path, model=model)


@pytest.mark.parametrize("site", ["C", None])
def test_combat_gives_no_score_for_a_site_that_it_has_no_correction_for(site):
    table, y = make_feature_table(24)
    model, _ = fit_and_export(table.assign(site=list("AABB") * 6), y, TunedLogisticRegression(), site="site")
    row = table.iloc[0].to_dict()
    assert pr.predict(row, model=model, clinical={"site": "b"}).call
    with raises_code("unseen_site"):
        pr.predict(row, model=model, clinical={"site": site})
    assert pr.predict(row, model=model, clinical={"site": site}, allow="unseen_site").call


def test_a_model_of_pyradiomics_columns_scores_the_same_parameter_file(tmp_path):
    parameters = {
        "imageType": {"Original": {}},
        "featureClass": {"firstorder": ["Mean"]},
        "setting": {"label": 1},
    }
    model = make_model("original_firstorder_Mean", protocol=None)
    image, mask = make_lesion_images(1)
    mean = float(sitk.GetArrayFromImage(image)[sitk.GetArrayFromImage(mask) == 1].mean())
    expected = pytest.approx(pr.predict({"original_firstorder_Mean": mean}, model=model).probabilities)
    features = pr.extract(image, mask, parameters)
    assert pr.predict(features, model=model).probabilities == expected
    assert pr.predict(image, mask, model, protocol=parameters).probabilities == expected
    write_feature_table(tmp_path / "f.csv", features.protocol, lambda: [CaseRow("a", features)])
    assert pr.predict(tmp_path / "f.csv", model=model)["a"].probabilities == expected
    with raises_code("missing_input", MEAN):
        pr.predict(pr.extract(image, {"lesion": mask}, PROTOCOL), model=model)


def test_a_plain_mapping_is_scored_with_a_statement():
    assert "not verified" in pr.predict({MEAN: 10.0}, model=make_model()).caveats[0]


@pytest.mark.parametrize(("noted_case_ids", "expected"), [("ab", "unknown"), ("a", "absent")])
def test_a_label_that_no_case_of_a_version_1_table_has_is_unknown(noted_case_ids, expected, tmp_path):
    (tmp_path / "f.csv").write_text(
        "case_id,lesion_original_pieces_LargestDiameter,duct_original_tube_MaximumCalibre\na,16,0\nb,16,0\n"
    )
    message = "The segmentation has no label 3, so the duct counts as not visible."
    notes = [{"code": "segment_absent", "message": message, "level": "warning"}]
    provenance = {
        "format_version": 1,
        "protocol": pr.load_protocol("ipmn-fukuoka-2017").to_dict(),
        "cases": [{"case_id": case_id, "notes": notes} for case_id in noted_case_ids],
    }
    (tmp_path / "f.provenance.json").write_text(json.dumps(provenance))
    criteria = pr.predict(tmp_path / "f.csv", model="ipmn-fukuoka-2017")["a"].guideline.criteria
    assert {criterion.state for criterion in criteria if criterion.topic == "Main duct"} == {expected}
