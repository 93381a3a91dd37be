"""The two models from published tables, and the script that builds all published models."""

import itertools

import numpy as np
import pytest
import SimpleITK as sitk
from sklearn.naive_bayes import CategoricalNB

import PancreasRadiomicsLib as pr
from scripts import published_models
from support.input_errors import raises_code
from support.solids import make_ellipsoid, rasterize_solids


@pytest.mark.parametrize("build_model", published_models.BUILDERS)
def test_the_script_rebuilds_the_bundled_file(build_model):
    model = build_model()
    assert pr.load_model(model.name).to_dict() == model.to_dict()


def predict_findings(solid_component, symptoms, sex):
    findings = {"solid_component": solid_component, "symptoms": symptoms, "sex": sex}
    return pr.predict(model="ipmn-clinical", clinical=findings)


def test_ipmn_clinical_is_naive_bayes_on_patients_with_the_published_counts():
    high_risk = np.arange(27)[:, None] < (14, 18, 17)
    low_risk = np.arange(76)[:, None] < (26, 26, 30)
    reference = CategoricalNB(alpha=1e-10).fit(np.vstack([high_risk, low_risk]), [1] * 27 + [0] * 76)
    for solid, symptoms, male in itertools.product((0, 1), repeat=3):
        prediction = predict_findings(solid, symptoms, "FM"[male])
        expected = reference.predict_proba([[solid, symptoms, male]])[0, 1]
        assert prediction.probabilities == pytest.approx({"high-risk": expected, "low-risk": 1 - expected})
        assert prediction.call == ("high-risk" if solid + symptoms + male >= 2 else "low-risk")
        assert 27 / 103 + sum(contribution.effect for contribution in prediction.drivers) == pytest.approx(
            expected
        )
        assert "summary statistics and has not been validated on patients" in str(prediction)


def test_ipmn_clinical_omits_unknown_findings():
    assert predict_findings("", "Yes", None).probabilities["high-risk"] == pytest.approx(18 / 44)
    with raises_code("missing_input", "fill in at least one"):
        predict_findings("", "", "")


def predict_attenuation(**means):
    lesion = rasterize_solids(("lesion", make_ellipsoid(20)), size=(40, 40, 40))
    images = {phase: sitk.Cast(lesion, sitk.sitkFloat32) * (mean + 80) - 80 for phase, mean in means.items()}
    return pr.predict(images, {"lesion": lesion}, model="aip-vs-pdac-attenuation")


def test_attenuation_is_compared_with_both_published_ranges():
    prediction = predict_attenuation(noncontrast=39.20 + 5.81, arterial=44.10, venous=81.47 - 2 * 11.43)
    assert [contribution.value for contribution in prediction.drivers] == pytest.approx([45.01, 44.10, 58.61])
    noncontrast, arterial, venous = prediction.statements
    assert "1.0 SD above the AIP mean" in noncontrast
    assert "1.8 SD above the PDAC mean" in noncontrast
    assert "1.5 SD below the AIP mean" in arterial
    assert "2.0 SD below the AIP mean" in venous
    assert "0.3 SD above the PDAC mean" in venous


def test_an_isoattenuating_lesion_gets_no_class_and_no_probability():
    prediction = predict_attenuation(noncontrast=40, arterial=120, venous=110)
    assert (prediction.call, dict(prediction.probabilities), prediction.refusal) == ("", {}, "")
    assert "from every group" in prediction.statements[2]
    assert "summary statistics and has not been validated on patients" in str(prediction)


def test_a_single_phase_is_compared_on_its_own():
    prediction = predict_attenuation(venous=60)
    assert (len(prediction.statements), len(prediction.missing)) == (1, 2)
