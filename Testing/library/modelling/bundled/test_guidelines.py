"""The Kyoto, European and Fukuoka guidelines, through `predict` and `compare_guidelines`.

The expected thresholds are written out from the guidelines, not read from the model files.
"""

import pandas as pd
import pytest
import SimpleITK as sitk

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.main import main
from scripts.guidelines import CYST, DUCT, NODULE, NODULE_HEIGHT
from support.cohorts import read_rows
from support.input_errors import raises_code
from support.solids import get_role_labels, make_ellipsoid, make_tube, rasterize_solids

KYOTO = "ipmn-kyoto-2024"
EUROPEAN = "ipmn-european-2018"
FUKUOKA = "ipmn-fukuoka-2017"
GUIDELINES = (KYOTO, EUROPEAN, FUKUOKA)
#: The calls of each guideline, indexed by severity.
CALLS = {
    KYOTO: ("no criteria met", "worrisome features", "high-risk stigmata"),
    EUROPEAN: ("no criteria met", "relative indications", "absolute indications"),
    FUKUOKA: ("no criteria met", "worrisome features", "high-risk stigmata"),
}
GROWTH = "diameter_growth_mm_per_year"
UNCERTAINTY = "growth_uncertainty_mm_per_year"


def get_absent_findings(model):
    return {finding.name: "no" for finding in pr.load_model(model).clinical_inputs}


def predict_sizes(model, cyst=15.0, nodule=0.0, duct=2.0, **clinical):
    sizes = {CYST: cyst, NODULE: nodule, NODULE_HEIGHT: nodule, DUCT: duct}
    return pr.predict(sizes, model=model, clinical=get_absent_findings(model) | clinical)


@pytest.mark.parametrize(
    ("models", "name", "threshold", "step", "severities"),
    [
        ((KYOTO, FUKUOKA), "cyst", 30, 0.1, (0, 1, 1)),
        ((EUROPEAN,), "cyst", 40, 0.1, (0, 1, 1)),
        (GUIDELINES, "duct", 5, 0.1, (0, 1, 1)),
        (GUIDELINES, "duct", 10, 0.1, (1, 2, 2)),
        (GUIDELINES, "nodule", 5, 0.1, (1, 2, 2)),
        ((KYOTO, FUKUOKA), "cyst_mm", 30, 0.1, (0, 1, 1)),
        (GUIDELINES, "duct_mm", 10, 0.1, (1, 2, 2)),
        (GUIDELINES, "nodule_mm", 5, 0.1, (1, 2, 2)),
        ((KYOTO, FUKUOKA), GROWTH, 2.5, 0.01, (0, 1, 1)),
        ((EUROPEAN,), GROWTH, 5, 0.01, (0, 1, 1)),
        (GUIDELINES, "ca19_9_u_per_ml", 37, 0.1, (0, 0, 1)),
    ],
)
def test_every_threshold_below_on_and_above(models, name, threshold, step, severities):
    enhancing = {"nodule_enhancing": name.startswith("nodule")}
    for model in models:
        values = (threshold - step, threshold, threshold + step)
        calls = [predict_sizes(model, **{name: value}, **enhancing).call for value in values]
        assert calls == [CALLS[model][severity] for severity in severities]


@pytest.mark.parametrize(
    ("model", "severe", "worrisome"),
    [
        (
            KYOTO,
            "jaundice solid_mass suspicious_cytology",
            "nodule_enhancing thickened_wall abrupt_duct_change lymphadenopathy raised_ca19_9 rapid_growth "
            "pancreatitis new_diabetes",
        ),
        (
            EUROPEAN,
            "jaundice solid_mass positive_cytology",
            "nodule_enhancing raised_ca19_9 growth_5mm_per_year pancreatitis new_diabetes",
        ),
        (
            FUKUOKA,
            "jaundice",
            "nodule_enhancing thickened_wall abrupt_duct_change lymphadenopathy raised_ca19_9 rapid_growth "
            "pancreatitis",
        ),
    ],
)
def test_every_finding_alone_and_unknown(model, severe, worrisome):
    expected = dict.fromkeys(severe.split(), CALLS[model][2]) | dict.fromkeys(
        worrisome.split(), CALLS[model][1]
    )
    findings = get_absent_findings(model)
    assert {name: predict_sizes(model, **{name: "yes"}).call for name in findings} == expected
    assert {predict_sizes(model, nodule=3.0, **{name: None}).call for name in findings} == {"undetermined"}


@pytest.mark.parametrize("model", GUIDELINES)
@pytest.mark.parametrize(
    ("inputs", "expected"),
    [
        ({"duct": None}, "undetermined"),
        ({"cyst": None}, "undetermined"),
        ({"duct": 9.9999}, "{2}"),
        ({"nodule": 8.0}, "{0}"),
        ({"nodule": 8.0, "nodule_enhancing": None}, "undetermined"),
        ({"nodule": 0.0, "nodule_enhancing": None}, "{0}"),
        ({"nodule": None, "nodule_enhancing": "no"}, "{0}"),
        ({"nodule": None, "nodule_enhancing": "yes"}, "at least {1}"),
        ({"cyst": 45.0, "jaundice": "unknown"}, "at least {1}"),
        ({"raised_ca19_9": "yes", "jaundice": "unknown"}, "at least {1}"),
        ({"cyst": 45.0, "pancreatitis": "NA"}, "{1}"),
        ({"duct": 12.0, "jaundice": None}, "{2}"),
    ],
)
def test_unknown_never_counts_as_absent(model, inputs, expected):
    assert predict_sizes(model, **inputs).call == expected.format(*CALLS[model])


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["yes", "YES", " Y ", "1", 1, 1.0, True, "True"], "high-risk stigmata"),
        (["no", "No", "n", "0", 0, 0.0, False, "FALSE"], "no criteria met"),
        (["", " ", None, float("nan"), "n/a"], "undetermined"),
    ],
)
def test_spellings_of_a_finding(cells, expected):
    assert {predict_sizes(KYOTO, jaundice=cell).call for cell in cells} == {expected}


@pytest.mark.parametrize(
    "clinical",
    [
        {"rapid_growth": 7},
        {"duct_mm": "no"},
        {"duct_mm": -1},
        {"duct_mm": ">5"},
        {"duct_mm": "<0"},
        {"cyst_mm": "3 cm"},
    ],
)
def test_an_invalid_finding_or_size_is_rejected(clinical):
    with raises_code("invalid_value", next(iter(clinical))):
        predict_sizes(KYOTO, **clinical)


@pytest.mark.parametrize("model", GUIDELINES)
@pytest.mark.parametrize(
    ("bound", "states"),
    [
        ("<5", ["absent", "absent"]),
        ("Under 4,5 mm", ["absent", "absent"]),
        ("< 5.1", ["absent", "unknown"]),
        ("<10", ["absent", "unknown"]),
        ("<10.1", ["unknown", "unknown"]),
    ],
)
def test_an_upper_bound_decides_only_the_criteria_above_it(model, bound, states):
    prediction = predict_sizes(model, duct=float("nan"), duct_mm=bound)
    assert [row.state for row in prediction.guideline.criteria if row.inputs == (DUCT,)] == states
    assert prediction.call == ("undetermined" if "unknown" in states else "no criteria met")
    assert "mm (stated, not measured)" in " ".join(prediction.statements)


def test_an_upper_bound_never_replaces_a_measured_size():
    prediction = predict_sizes(KYOTO, duct=11.0, duct_mm="<5")
    assert prediction.call == "high-risk stigmata"
    assert "entered as under 5 mm, but the measurement is 11.0 mm" in " ".join(prediction.statements)
    assert (
        dict(predict_sizes(KYOTO, duct=3.0, duct_mm="<5").guideline.measurements)["Main duct, widest calibre"]
        == "3.0 mm"
    )


def test_an_enhancing_nodule_with_a_bounded_size_is_a_worrisome_feature():
    prediction = predict_sizes(KYOTO, nodule=float("nan"), nodule_mm="<5", nodule_enhancing="yes")
    assert prediction.call == "worrisome features"


def test_a_misspelled_input_is_rejected():
    with raises_code("unknown_name", "duct_mm"):
        predict_sizes(KYOTO, ductmm=12)


@pytest.mark.parametrize(
    ("rate", "uncertainty", "entered", "expected"),
    [
        (4.0, 1.0, None, "present"),
        (4.0, 1.0, "no", "present"),
        (0.5, 1.0, None, "absent"),
        (0.5, 1.0, "yes", "present"),
        (3.0, 6.0, None, "unknown"),
        (0.0, 6.0, None, "unknown"),
        (3.0, 6.0, "no", "absent"),
        (-9.0, 6.0, None, "absent"),
    ],
)
def test_measured_growth_decides_the_criterion_only_beyond_its_noise(rate, uncertainty, entered, expected):
    prediction = predict_sizes(KYOTO, rapid_growth=entered, **{GROWTH: rate, UNCERTAINTY: uncertainty})
    (criterion,) = (row for row in prediction.guideline.criteria if row.topic == "Growth")
    assert criterion.state == expected
    assert ("within measurement noise" in criterion.detail) == (abs(rate) <= uncertainty)
    assert bool(prediction.caveats) == ((rate, entered) in [(4.0, "no"), (0.5, "yes")])


def test_ca19_9_is_no_european_indication_with_jaundice():
    counts = [
        predict_sizes(EUROPEAN, ca19_9_u_per_ml=">500", jaundice=state).guideline.worrisome_count
        for state in "ny"
    ]
    assert counts == [1, 0]


def test_worrisome_features_are_counted():
    prediction = predict_sizes(KYOTO, cyst=31.0, duct=6.0, new_diabetes="yes", jaundice="yes")
    assert (
        prediction.guideline.worrisome_count,
        prediction.guideline.count_present("high-risk stigmata"),
    ) == (3, 1)


@pytest.mark.parametrize(
    ("model", "cyst", "expected"),
    [
        (KYOTO, 19.9, "every 18 months"),
        (KYOTO, 20.0, "every 12 months"),
        (KYOTO, 29.9, "every 12 months"),
        (KYOTO, 30.0, "1 to 6 months"),
        (EUROPEAN, 39.9, "then yearly"),
        (FUKUOKA, 9.9, "then every 2 years"),
        (FUKUOKA, 10.0, "yearly for 2 years"),
        (FUKUOKA, 19.9, "yearly for 2 years"),
        (FUKUOKA, 20.0, "3 to 6 months"),
    ],
)
def test_the_surveillance_interval_follows_the_cyst_size(model, cyst, expected):
    assert expected in predict_sizes(model, cyst=cyst).guideline.surveillance


def test_the_interval_of_an_undetermined_case_is_conditional():
    assert predict_sizes(KYOTO, jaundice=None).guideline.surveillance.startswith("If none of the unknown")


def test_kyoto_measures_a_flat_nodule_by_its_height():
    sizes = {CYST: 20.0, NODULE: 9.0, NODULE_HEIGHT: 3.0, DUCT: 2.0}
    comparison = pr.compare_guidelines(features=sizes, clinical={"nodule_enhancing": "yes"})
    assert comparison.calls == ("at least worrisome features", "absolute indications", "high-risk stigmata")
    assert [row.topic for row in comparison.rows if row.differs] == ["Mural nodule"]


def test_the_comparison_shows_where_the_guidelines_disagree():
    assert not pr.compare_guidelines(clinical={"cyst_mm": 45}).disagree
    comparison = pr.compare_guidelines(clinical={"cyst_mm": 20, GROWTH: 3, "thickened_wall": "yes"})
    assert comparison.disagree
    states = {
        row.topic: [cell and cell.state for cell in row.cells] for row in comparison.rows if row.differs
    }
    assert states == {
        "Thickened or enhancing wall": ["present", None, "present"],
        "Growth": ["present", "absent", "present"],
    }


def test_a_typed_size_replaces_the_measured_one_and_both_are_shown():
    prediction = predict_sizes(KYOTO, duct=0.0, duct_mm="6,5 mm")
    assert prediction.call == "worrisome features"
    assert (
        dict(prediction.guideline.measurements)["Main duct, widest calibre"]
        == "6.5 mm (typed; segmentation: not visible)"
    )
    assert predict_sizes(KYOTO, duct=None, duct_mm="not visible").call == "no criteria met"


@pytest.mark.parametrize("slice_mm", [1, 2.5])
@pytest.mark.parametrize(
    ("cyst", "nodule", "duct", "severity"),
    [(28, 0, 4, 0), (32, 0, 4, 1), (20, 0, 6, 1), (20, 0, 11, 2), (20, 7, 3, 2)],
)
def test_sizes_are_measured_from_the_segments(slice_mm, cyst, nodule, duct, severity):
    labels = rasterize_solids(
        ("lesion", make_ellipsoid(cyst, (0, -15, 0))),
        ("lesion", make_ellipsoid(15, (0, -15, 50))),
        ("duct", make_tube(duct, (-6, 15, -60), (6, 22, 60))),
        *([("nodule", make_ellipsoid(nodule, (0, -15, 7)))] if nodule else []),
        spacing=(slice_mm, 0.75, 0.75),
    )
    case_roles = get_role_labels("lesion", "duct", "nodule") | ({} if nodule else {"nodule": None})
    findings = get_absent_findings(KYOTO) | {"nodule_enhancing": bool(nodule)}
    comparison = pr.compare_guidelines(labels, roles=case_roles, clinical=findings)
    assert [comparison.predictions[model].call for model in (KYOTO, FUKUOKA)] == [CALLS[KYOTO][severity]] * 2


def test_a_cyst_alone_leaves_the_other_criteria_unknown():
    prediction = pr.predict(
        None, rasterize_solids(("lesion", make_ellipsoid(20))), model=FUKUOKA, roles=get_role_labels("lesion")
    )
    assert prediction.call == "undetermined"
    assert [row.topic for row in prediction.guideline.criteria if row.state != "unknown"] == ["Cyst size"]
    assert "unknown: obstructive jaundice; enhancing nodule of 5 mm or more; main duct of 10" in str(
        prediction
    )


@pytest.mark.parametrize("model", GUIDELINES)
def test_a_main_duct_ipmn_needs_no_cyst(model):
    labels = rasterize_solids(("duct", make_tube(14, (0, 0, -50), (0, 0, 50))))
    prediction = pr.predict(None, labels, model=model, roles=get_role_labels("duct") | {"lesion": None})
    assert prediction.call == CALLS[model][2]
    assert dict(prediction.guideline.measurements)["Largest cyst, 3D diameter"] == "not visible"


def test_a_label_that_the_mask_lacks_is_unknown():
    labels = rasterize_solids(
        ("lesion", make_ellipsoid(16, (0, -15, 0))), ("duct", make_tube(12, (0, 15, -50), (0, 15, 50)))
    )
    case_roles = get_role_labels("lesion") | {"duct": 9, "nodule": None}
    assert (
        pr.predict(None, labels, KYOTO, roles=case_roles, clinical=get_absent_findings(KYOTO)).call
        == "undetermined"
    )


def test_the_command_scores_a_table_of_typed_sizes(tmp_path):
    table = pd.DataFrame(
        {"case_id": ["a", "b", "c"], "cyst_mm": [12, 33, 12], "duct_mm": ["none", "6", ">5"]}
    )
    table.assign(nodule_mm=0, **get_absent_findings(KYOTO)).to_csv(tmp_path / "sizes.csv", index=False)
    out = tmp_path / "predictions.csv"
    assert (
        main(["predict", "--model", KYOTO, "--clinical", str(tmp_path / "sizes.csv"), "--out", str(out)]) == 1
    )
    rows = read_rows(out)
    assert [(row["prediction"], row["worrisome_count"]) for row in rows] == [
        ("no criteria met", "0"),
        ("worrisome features", "2"),
        ("", ""),
    ]
    assert "18 months" in rows[0]["surveillance"]
    assert "duct_mm" in rows[2]["error"]


@pytest.mark.parametrize("model", GUIDELINES)
def test_the_card_says_what_the_criteria_were_checked_against(model):
    assert "were checked against" in pr.load_model(model).card.source_data


@pytest.mark.slow
def test_growth_from_a_follow_up_analysis_fills_in_the_criterion(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for diameter in (20, 24):
        sitk.WriteImage(
            rasterize_solids(("lesion", make_ellipsoid(diameter)), size=(40, 40, 40)), f"{diameter}.nrrd"
        )
    visits = pd.DataFrame(
        {
            "case_id": ["a1", "a2", "b1", "b2"],
            "patient_id": ["a", "a", "b", "b"],
            "scan_date": ["2023-01-15", "2024-01-15"] * 2,
            "segmentation": ["20.nrrd", "24.nrrd", "20.nrrd", "20.nrrd"],
            "segment_lesion": 1,
        }
    )
    visits.to_csv("visits.csv", index=False)
    visits[1::2].to_csv("latest.csv", index=False)
    pr.measure_growth("visits.csv", "follow-up", jobs=1)
    command = ["predict", "--model", KYOTO, "--growth", "follow-up/growth.csv", "--jobs", "1"]
    (tmp_path / "follow-up" / "growth-details.jsonl").unlink()  # The table alone does not name the visits.
    assert main([*command, "--cases", "visits.csv", "--out", "all.csv"]) == 2
    assert main([*command, "--cases", "latest.csv", "--out", "p.csv"]) == 0
    growing, stable = read_rows("p.csv")
    assert (growing["prediction"], stable["prediction"]) == ("at least worrisome features", "undetermined")
    assert "rapid_growth" not in stable["missing"]
    typed = ["--value", "cyst_mm=24", "--out", "one.csv"]
    assert [main([*command, *typed, *case_id]) for case_id in ([], ["--case-id", "a"])] == [2, 0]
    assert read_rows("one.csv")[0]["worrisome_count"] == "1"


@pytest.mark.parametrize(
    ("model", "findings", "finding", "expected"),
    [
        (EUROPEAN, {"suspicious_cytology": "no"}, "positive_cytology", "absent"),
        (EUROPEAN, {"suspicious_cytology": "yes"}, "positive_cytology", "unknown"),
        (EUROPEAN, {"Rapid_growth": "N"}, "growth_5mm_per_year", "absent"),
        (EUROPEAN, {"rapid_growth": "no", "growth_5mm_per_year": "yes"}, "growth_5mm_per_year", "present"),
        (KYOTO, {"positive_cytology": "yes"}, "suspicious_cytology", "present"),
        (KYOTO, {"positive_cytology": "no"}, "suspicious_cytology", "unknown"),
        (KYOTO, {"growth_5mm_per_year": 1}, "rapid_growth", "present"),
        (KYOTO, {"growth_5mm_per_year": "no"}, "rapid_growth", "unknown"),
    ],
)
def test_a_finding_of_one_guideline_decides_only_what_it_implies(model, findings, finding, expected):
    values = {"cyst_mm": 20, **findings}
    table = pd.DataFrame([{"case_id": "a", **values}])
    for prediction in (pr.predict(model=model, clinical=values), pr.predict(table, model=model)["a"]):
        assert [row.state for row in prediction.guideline.criteria if row.finding == finding] == [expected]
