"""The model file: what it keeps, what it keeps private, and what it rejects."""

import copy
import json
import math
import os
import pickle
import random
import subprocess
import sys
from contextlib import suppress
from dataclasses import fields, replace

import numpy as np
import pytest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.decomposition import PCA
from sklearn.ensemble import GradientBoostingClassifier, VotingClassifier
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import PolynomialFeatures, PowerTransformer
from sklearn.svm import SVC

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.modelling.classifiers.ensembles import FusionClassifier
from PancreasRadiomicsLib.modelling.classifiers.forest import TunedForest
from PancreasRadiomicsLib.modelling.classifiers.logistic import TunedLogisticRegression
from PancreasRadiomicsLib.modelling.classifiers.network import TunedNeuralNetwork
from PancreasRadiomicsLib.modelling.classifiers.svm import TunedSVM
from PancreasRadiomicsLib.modelling.scoring.card import ModelCard, ModelInput, PerformanceMetric
from PancreasRadiomicsLib.modelling.scoring.inference import predict_features
from PancreasRadiomicsLib.modelling.scoring.prediction import Prediction
from PancreasRadiomicsLib.modelling.serialization.export import recalibrate_model
from PancreasRadiomicsLib.modelling.serialization.model_file import compute_checksum, list_bundled_models
from support.exported_models import fit_and_export, make_feature_table
from support.input_errors import raises_code
from support.shared_data import ROOT

pytestmark = pytest.mark.slow

ATTEMPT_COUNT = int(os.environ.get("PANCREAS_RADIOMICS_FUZZ", "300"))
INVALID_VALUES = [None, True, -1, 0, 1, 7, 0.5, -1e308, 1e308, 10**400, math.nan, math.inf]
INVALID_VALUES += ["", "x", "\ud800", [], [[]], {}]
TABLE, Y = make_feature_table(24)


@pytest.fixture(scope="module")
def model():
    """A model that holds every type of predictor."""
    parts = [
        TunedForest(tree_counts=(3,)),
        TunedLogisticRegression(c_values=(1,)),
        TunedSVM(),
        TunedNeuralNetwork(hidden_units=(2,), weight_decays=(0.1,)),
    ]
    fusion = FusionClassifier({str(index): make_pipeline(part) for index, part in enumerate(parts)})
    table = TABLE.assign(sex=["F", "M", "M"] * 8, site=["a", "a", "b", "b"] * 6)
    return fit_and_export(table, Y, fusion, protocol=pr.load_protocol("whole-pancreas"), site="site")[0]


@pytest.fixture(scope="module")
def transform_model():
    """A model that holds most types of transform."""
    members = [
        ("svm", CalibratedClassifierCV(SVC(), method="isotonic", cv=2, ensemble=False)),
        ("neighbours", KNeighborsClassifier(3)),
        ("boosting", GradientBoostingClassifier(n_estimators=2)),
    ]
    steps = [PowerTransformer(), PCA(2), PolynomialFeatures(), VotingClassifier(members, voting="soft")]
    return fit_and_export(TABLE, Y, *steps, passthrough=True)[0]


@pytest.fixture(params=["model", "transform_model", *list_bundled_models()])
def any_model(request):
    is_fixture = request.param.endswith("model")
    return request.getfixturevalue(request.param) if is_fixture else pr.load_model(request.param)


def make_valid_values(model):
    return {item.name: item.categories[0] if item.categories else 1.0 for item in model.inputs}


def iter_key_paths(data, path=()):
    yield path
    if isinstance(data, dict | list):
        for key in data if isinstance(data, dict) else range(min(len(data), 4)):
            yield from iter_key_paths(data[key], (*path, key))


def corrupt_value(data, key_path, rng):
    data = copy.deepcopy(data)
    parent = data
    for key in key_path[:-1]:
        parent = parent[key]
    action = rng.random()
    if action < 0.2:
        del parent[key_path[-1]]
    elif action < 0.3:
        parent[key_path[-1]] = [parent[key_path[-1]]] * 2
    else:
        parent[key_path[-1]] = rng.choice(INVALID_VALUES)
    return data


def dump_with_checksum(data):
    with suppress(UnicodeError):
        data = data | {"checksum": compute_checksum(data)}
    return json.dumps(data)


def corrupt_byte(content, rng):
    index = rng.randrange(len(content))
    digit = b"%d" % rng.randrange(10)
    replacement = rng.choice([b"", digit, digit, bytes([rng.randrange(256)])])
    return content[:index] if rng.random() < 0.1 else content[:index] + replacement + content[index + 1 :]


@pytest.mark.filterwarnings("error")
def test_a_damaged_file_gives_a_valid_result_or_a_one_line_error(any_model, tmp_path):
    """The checksum is recomputed, so that the checks behind it are reached."""
    data = any_model.to_dict()
    key_paths = [path for path in iter_key_paths(data) if path]
    rng = random.Random(0)
    attempt_count = ATTEMPT_COUNT if any_model.name == "test" else ATTEMPT_COUNT // 4
    error_count = 0
    for _ in range(attempt_count):
        (tmp_path / "m.json").write_text(dump_with_checksum(corrupt_value(data, rng.choice(key_paths), rng)))
        try:
            loaded = pr.load_model(tmp_path / "m.json")
            prediction = predict_features(make_valid_values(loaded), loaded)
        except pr.InputError as error:
            error_count += 1
            assert "\n" not in str(error)
        else:
            assert all(0 <= probability <= 1 for probability in prediction.probabilities.values())
            shown = [prediction.to_dict(), str(prediction), loaded.card.get_sections()]
            json.dumps(shown, ensure_ascii=False, allow_nan=False).encode()
    assert error_count > attempt_count / 2


def test_a_changed_byte_is_rejected_unless_it_changes_no_value(any_model, tmp_path):
    path = tmp_path / "m.json"
    pr.save_model(any_model, path, include_patient_data=True)
    content = path.read_bytes()
    rng = random.Random(0)
    error_count = 0
    for _ in range(50):
        path.write_bytes(corrupt_byte(content, rng))
        try:
            assert pr.load_model(path).to_dict() == any_model.to_dict()
        except pr.InputError:
            error_count += 1
    assert error_count > 25


def test_line_endings_indentation_and_key_order_do_not_matter(model, tmp_path):
    pr.save_model(model, tmp_path / "m.json")
    text = json.dumps(json.loads((tmp_path / "m.json").read_text()), indent=3, sort_keys=True)
    (tmp_path / "m.json").write_text(text, "utf-8-sig", newline="\r\n")
    assert pr.load_model(tmp_path / "m.json").to_dict() == model.to_dict()


def test_saving_and_pickling_keep_everything(any_model, tmp_path):
    pr.save_model(any_model, tmp_path / "m.json")
    for loaded in (pr.load_model(tmp_path / "m.json"), pickle.loads(pickle.dumps(any_model))):
        assert loaded.to_dict() == any_model.to_dict()
        assert loaded.protocol_label == any_model.protocol_label


def test_the_stored_keys_of_the_card_and_the_inputs():
    """These fields are stored by name, so renaming one would change the file format."""
    assert [
        " ".join(field.name for field in fields(kind)) for kind in (ModelCard, PerformanceMetric, ModelInput)
    ] == [
        "title derived_from source_data methods performance limits licence notices synthetic short_title",
        "name value low high cases",
        "name source categories low high required may_be_absent open_ended label unit description "
        "typical_low typical_high replaces",
    ]


def replace_predictor(data, predictor):
    return dump_with_checksum(data | {"parameters": data["parameters"] | {"predictor": predictor}})


def make_looping_tree(data):
    tree = copy.deepcopy(data["parameters"]["predictor"]["parts"][0])
    tree["predictor"]["left"][0] = 0
    return replace_predictor(data, tree)


@pytest.mark.parametrize(
    ("make_text", "code", "pattern"),
    [
        (
            lambda data: json.dumps(data | {"format_version": 3, "kind": None}),
            "newer_format",
            "newer release",
        ),
        (lambda data: dump_with_checksum(data | {"kind": "..os"}), "unknown_name", "not known"),
        (lambda data: json.dumps(data)[:500], "damaged_file", "is damaged"),
        (json.dumps, "damaged_file", "'checksum' is missing"),
        (
            lambda data: dump_with_checksum(data | {"classes": list(map(str, range(101)))}),
            "limit_exceeded",
            "100",
        ),
        (
            lambda data: dump_with_checksum(data).replace("From noise", "From patients"),
            "damaged_file",
            "was changed",
        ),
        (lambda data: json.dumps(data["protocol"]), "invalid_value", "not a model file"),
        (lambda data: "[" * 100_000, "damaged_file", "is damaged"),
        (make_looping_tree, "damaged_file", "not trees"),
        (
            lambda data: replace_predictor(data, {"type": "average", "parts": [{}] * 1000}),
            "damaged_file",
            "1 to 8",
        ),
    ],
)
def test_errors_name_the_cause(model, tmp_path, make_text, code, pattern):
    (tmp_path / "m.json").write_text(make_text(model.to_dict()))
    with raises_code(code, pattern):
        pr.load_model(tmp_path / "m.json")


def iter_numbers(data):
    for value in data.values() if isinstance(data, dict) else data:
        if isinstance(value, dict | list):
            yield from iter_numbers(value)
        elif isinstance(value, float):
            yield value


@pytest.mark.parametrize("passthrough", [False, True])
def test_the_shared_file_holds_no_value_of_any_patient(passthrough, tmp_path):
    classifier = KNeighborsClassifier() if passthrough else TunedSVM()
    model, pipeline = fit_and_export(TABLE, Y, classifier, passthrough=passthrough)
    model = replace(model, parameters={**model.parameters, "training_fingerprints": ["0123abcd"]})
    pr.save_model(model, tmp_path / "model.json")
    shared_text = (tmp_path / "model.json").read_text()
    patient_values = np.concatenate([TABLE.to_numpy().ravel(), np.ravel(pipeline[0].transform(TABLE))])
    assert not np.isclose(np.c_[list(iter_numbers(json.loads(shared_text)))], patient_values, rtol=1e-9).any()
    assert "0123abcd" not in shared_text
    np.testing.assert_allclose(pr.load_model(tmp_path).predict_proba(TABLE), pipeline.predict_proba(TABLE))

    assert (
        main(["models", str(tmp_path), "--export", str(tmp_path / "all.json"), "--include-patient-data"]) == 0
    )
    for path in tmp_path.glob("*.private.json"):
        path.unlink()
    assert "0123abcd" not in (tmp_path / "all.json").read_text()
    np.testing.assert_allclose(
        pr.load_model(tmp_path / "all.json").predict_proba(TABLE), pipeline.predict_proba(TABLE)
    )
    assert pr.load_model(tmp_path).card == model.card
    with raises_code("private_data_missing"):
        pr.predict(TABLE.iloc[0].to_dict(), model=tmp_path)


def test_a_linear_svm_is_shared_without_its_support_vectors(tmp_path):
    model, pipeline = fit_and_export(TABLE, Y, TunedSVM(kernels=("linear",)))
    pr.save_model(model, tmp_path / "model.json")
    assert [path.name for path in tmp_path.iterdir()] == ["model.json"]
    np.testing.assert_allclose(
        pr.load_model(tmp_path).predict_proba(TABLE), pipeline.predict_proba(TABLE), atol=1e-12
    )


def test_the_private_file_of_another_model_is_ignored(model, transform_model, tmp_path):
    pr.save_model(model, tmp_path / "a.json")
    pr.save_model(transform_model, tmp_path / "b.json")
    (tmp_path / "a.private.json").replace(tmp_path / "b.private.json")
    with raises_code("private_data_missing"):
        pr.load_model(tmp_path / "b.json").predict_proba(TABLE)


def test_saving_replaces_only_the_same_model(model, tmp_path):
    for _ in range(2):
        pr.save_model(model, tmp_path / "m.json")
    with raises_code("output_exists"):
        pr.save_model("ipmn-clinical", tmp_path / "m.json")
    pr.save_model("ipmn-clinical", tmp_path / "m.json", overwrite=True)
    assert pr.load_model(tmp_path / "m.json").name == "ipmn-clinical"


@pytest.mark.parametrize("name", ["", "ipmn-clinical"])
def test_recalibration_maps_the_log_odds_and_keeps_the_call(model, name):
    model = pr.load_model(name or model)
    values = make_valid_values(model)
    original = predict_features(values, model)
    recalibrated = recalibrate_model(
        recalibrate_model(model, -1, 0.5, card=model.card), 2, 1.5, card=model.card
    )
    prediction = predict_features(values, recalibrated)
    odds = original.probabilities[model.positive] / original.probabilities[model.classes[0]]
    expected = 1 / (1 + math.exp(-(2 + 1.5 * (-1 + 0.5 * math.log(odds)))))
    assert prediction.probabilities[model.positive] == pytest.approx(expected)
    assert prediction.baseline + sum(
        contribution.effect for contribution in prediction.drivers
    ) == pytest.approx(expected)
    assert prediction.call == original.call


def test_a_prediction_round_trips_through_json(any_model):
    variant = {feature.name: -50.0 for feature in any_model.feature_inputs}
    prediction = predict_features(make_valid_values(any_model), any_model, variants=[variant])
    assert prediction.spread.variants == 1
    assert Prediction.from_dict(json.loads(json.dumps(prediction.to_dict()))) == prediction


def test_predicting_from_features_imports_no_heavy_package(transform_model, tmp_path):
    pr.save_model(transform_model, tmp_path / "m.json")
    script = (
        "import sys, PancreasRadiomicsLib as pr;"
        f"assert pr.predict({make_valid_values(transform_model)}, model=sys.argv[1]).call;"
        "print(*sorted({'sklearn', 'pandas', 'numba', 'matplotlib'} & set(sys.modules)))"
    )
    assert (
        subprocess.check_output([sys.executable, "-c", script, tmp_path / "m.json"], cwd=ROOT).strip() == b""
    )
