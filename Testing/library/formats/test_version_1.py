"""What the first release stored opens in full, and has the same meaning.

`version-1` holds a study of the synthetic lesions of `support.cohorts`. Never regenerate it: a new format
gets a directory of its own.
"""

import json
import shutil
from pathlib import Path

import pytest

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.cohort.feature_writer import check_feature_output
from PancreasRadiomicsLib.cohort.stability_tables import read_repeated_measurements
from support.cohorts import make_lesion_images, read_rows

DIRECTORY = Path(__file__).with_name("version-1")
PROTOCOL_PATH = DIRECTORY / "protocol.json"


def contains_settings(loaded, stored):
    """Return whether `loaded` has every setting of `stored`. Later releases may add others."""
    if isinstance(stored, dict):
        return all(contains_settings(loaded[key], stored[key]) for key in stored.keys() - {"format_version"})
    if isinstance(stored, list):
        return len(loaded) == len(stored) and all(map(contains_settings, loaded, stored))
    return loaded == stored


def test_a_protocol_keeps_every_setting():
    assert contains_settings(
        pr.load_protocol(PROTOCOL_PATH).to_dict(), json.loads(PROTOCOL_PATH.read_bytes())
    )


def test_a_feature_table_has_its_protocol_and_the_values_that_it_gives_today():
    table = pr.read_features(DIRECTORY / "features.csv")
    assert table.protocol == pr.load_protocol(PROTOCOL_PATH)
    image, mask = make_lesion_images(7)
    stored = table.to_frame().set_index("case_id").loc["007", table.feature_columns].to_dict()
    assert dict(pr.extract(image, {"lesion": mask}, table.protocol)) == pytest.approx(stored, rel=1e-9)


def test_a_feature_table_counts_as_an_earlier_result_of_its_job():
    table = pr.read_features(DIRECTORY / "features.csv")
    options = {"source": "0123", "overwrite": False}
    check_feature_output(DIRECTORY / "features.csv", table.protocol, table.case_ids, **options)
    with pytest.raises(pr.InputError):
        check_feature_output(DIRECTORY / "features.csv", table.protocol, ["another case"], **options)


def test_a_stability_directory_gives_its_agreement_coefficients():
    measurements = read_repeated_measurements(DIRECTORY / "stability")
    rows = read_rows(DIRECTORY / "stability" / "stability.csv")
    expected = {row["feature"]: float(row["icc"]) for row in rows if row["family"] == "grow-shrink"}
    assert measurements.protocol == pr.load_protocol(PROTOCOL_PATH)
    actual = dict(
        zip(measurements.features, measurements.cohort_agreements["grow-shrink"].value, strict=True)
    )
    assert actual == pytest.approx(expected, rel=1e-9)


@pytest.mark.parametrize("kind", ["logistic", "forest", "svm", "network"])
def test_a_model_gives_its_scores_before_and_after_it_is_exported(kind, tmp_path):
    path = shutil.copy(DIRECTORY / f"{kind}.model.json", tmp_path)
    pr.save_model(path, tmp_path / "exported.json")
    assert "training_fingerprints" not in (tmp_path / "exported.json").read_text(encoding="utf-8")
    expected = {row["case_id"]: float(row[kind]) for row in read_rows(DIRECTORY / "scores.csv")}
    tables = {"features": DIRECTORY / "features.csv", "clinical": DIRECTORY / "clinical.csv"}
    for model in (path, tmp_path / "exported.json"):
        # One synthetic image has no negative value, for which the provenance file has a warning.
        predictions = pr.predict(model=model, allow="not_hu", **tables)
        actual = {case_id: predictions[case_id].probabilities["bright"] for case_id in expected}
        assert actual == pytest.approx(expected, rel=1e-9)
    assert [row.refusal_code for row in pr.predict(model=path, **tables).values() if row.refusal] == [
        "not_hu"
    ]


def test_a_guideline_gives_its_calls():
    model = pr.load_model(DIRECTORY / "rule.model.json")
    findings = {finding.name: "no" for finding in model.clinical_inputs}
    names = [feature.name for feature in model.feature_inputs]
    calls = [
        pr.predict(dict(zip(names, sizes, strict=True)), model=model, clinical=findings).call
        for sizes in ((20.0, 0.0, 2.0), (30.0, 0.0, 2.0), (20.0, 0.0, 10.0), (20.0, 0.0, None))
    ]
    assert calls == ["no criteria met", "worrisome features", "high-risk stigmata", "undetermined"]
