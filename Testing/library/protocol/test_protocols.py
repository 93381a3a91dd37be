"""Reading, validating and saving protocols."""

import json
import subprocess
import sys
from dataclasses import fields, replace

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.files import RESOURCES
from PancreasRadiomicsLib.protocol.loading import MAX_FILE_BYTES, list_bundled_protocols, save_protocol
from support.shared_data import ROOT

FEATURES = '[[features]]\nregions = ["lesion"]\nclasses = { glcm = [] }\n'
CONTENT = {"phases": ["venous"], "features": [{"regions": ["lesion"], "classes": {"glcm": []}}]}
PARAMETERS = {
    "setting": {"binWidth": 25, "resampledPixelSpacing": [1, 1, 1], "interpolator": "sitkBSpline",
                "force2D": True, "resegmentRange": [-100, 200], "weightingNorm": "euclidean", "label": 2,
                "label_channel": 1},
    "imageType": {"Original": {}, "LoG": {"sigma": [1.0, 2.0]}, "Wavelet": {"binWidth": 10}},
    "featureClass": {"shape": None, "glcm": ["Contrast"]},
    "voxelSetting": {"kernelRadius": 2, "maskedKernel": False},
}  # fmt: skip
#: A value other than that in `CONTENT` for each setting that changes feature values, and for each other one.
VALUE_SETTINGS = {
    "features": [{"regions": ["lesion"], "classes": {"glcm": []}, "filters": [{"type": "gradient"}]}],
    "phases": ["noncontrast"],
    "lesions": "union",
    "preprocessing": {"spacing_mm": [1, 1, 1]},
    "texture": {"bin_width": 10},
    "rif": {"boundary_mm": 2},
    "ivh": {"bin_count": 100},
}
DESCRIPTIVE_SETTINGS = {
    "format_version": 0,
    **dict.fromkeys(("name", "title", "description", "source"), "text"),
    "required_roles": ["lesion"],
    "label": 2,
    "label_channel": 1,
    "paper_acquisition": {"slice_mm": [1, 2]},
    "maps": {"radius_voxels": 3},
    "perturbations": [{"type": "shift"}],
}


@pytest.mark.parametrize("name", list_bundled_protocols())
def test_a_saved_protocol_reads_back_equal(tmp_path, name):
    assert main(["protocols", name, "--out", str(tmp_path / "é 胰.json")]) == 0
    assert pr.load_protocol(tmp_path / "é 胰.json") == pr.load_protocol(name)


def test_the_fingerprint_changes_with_exactly_the_settings_that_change_values():
    assert {*VALUE_SETTINGS, *DESCRIPTIVE_SETTINGS} == {field.name for field in fields(pr.Protocol)}
    content = CONTENT | {"lesions": "largest"}
    fingerprint = pr.load_protocol(content).fingerprint
    for key, value in (VALUE_SETTINGS | DESCRIPTIVE_SETTINGS).items():
        assert (pr.load_protocol(content | {key: value}).fingerprint != fingerprint) == (
            key in VALUE_SETTINGS
        ), key


def test_the_fingerprint_is_the_same_with_defaults_written_out_and_in_later_releases():
    protocol = pr.load_protocol(CONTENT)
    assert pr.load_protocol(protocol.to_dict()).fingerprint == protocol.fingerprint
    # Feature tables and models store the fingerprint, so it must never change.
    assert protocol.fingerprint == "535d6e6498f8d41468ace8bb529dd114378830a75419fa3a439ce9094987a546"


def test_a_mapping_loads_like_the_file_with_that_content(tmp_path):
    for content in (CONTENT, PARAMETERS):
        (tmp_path / "custom.yaml").write_text(yaml.safe_dump(content, sort_keys=False))
        assert pr.load_protocol(content) == pr.load_protocol(tmp_path / "custom.yaml")
    protocol = pr.load_protocol(PARAMETERS)
    assert (protocol.label, protocol.label_channel, protocol.maps.masked) == (2, 1, False)


def test_a_translated_protocol_stored_without_the_lesions_setting_still_measures_the_whole_label():
    protocol = pr.load_protocol(PARAMETERS)
    content = protocol.to_dict()
    del content["lesions"]
    assert pr.Protocol.from_dict(content) == protocol
    assert protocol.lesions == "union"


@pytest.mark.parametrize(
    ("file_name", "text", "code", "message"),
    [
        ("p.toml", "[texture]\nbinwidth = 5\n" + FEATURES, "unknown_name", "did you mean 'bin_width'"),
        ("p.toml", "[texture]\nbin_width = -5\n" + FEATURES, "invalid_value", "'texture.bin_width' must be"),
        ("p.toml", "[texture]\nbin_width = nan\n" + FEATURES, "invalid_value", "must be a number"),
        ("p.toml", "[texture]\nbin_count = true\n" + FEATURES, "invalid_value", "must be a whole number"),
        ("p.toml", FEATURES.replace("glcm", "glcmm"), "unknown_name", "did you mean 'glcm'"),
        ("p.toml", FEATURES.replace("[] }", '["Contrst"] }'), "unknown_name", "did you mean 'Contrast'"),
        ("p.toml", FEATURES.replace("lesion", "lesoin"), "unknown_name", "did you mean 'lesion'"),
        ("p.toml", FEATURES + 'filters = [{ type = "wavlet" }]', "unknown_name", "did you mean 'wavelet'"),
        ("p.toml", FEATURES + 'filters = ["wavelet"]', "invalid_value", "'features.filters.type' must be"),
        ("p.toml", FEATURES * 2, "duplicate_column", "twice"),
        ("p.toml", 'name = "empty"', "missing_input", "'features' is missing"),
        ("p.toml", "format_version = 2\nnovelty = 1\n" + FEATURES, "newer_format", "newer release"),
        ("p.toml", "[texture", "parse_failed", "cannot be parsed"),
        ("p.toml", "#" * (MAX_FILE_BYTES + 1), "limit_exceeded", "200,000 bytes"),
        ("p.json", "[" * 100_000, "parse_failed", "cannot be parsed"),
        ("p.txt", FEATURES, "unsupported_format", "unknown suffix"),
        ("p.yaml", "setting:\n  binwidth: 5\n", "unknown_name", "did you mean 'binWidth'"),
        ("p.yaml", "settings:\n  binWidth: 5\n", "unknown_name", "did you mean 'setting'"),
        ("p.yaml", "setting:\n  binWidth: -5\n", "invalid_value", "'binWidth' must be between"),
        ("p.yaml", "setting:\n  weightingNorm: taxi\n", "unknown_name", "value for 'weightingNorm'"),
        ("p.yaml", "imageType:\n  LBP3D: {}\n", "unsupported_setting", "'LBP3D'"),
        ("p.yaml", "setting: !!python/object/apply:os.getcwd []\n", "parse_failed", "cannot be parsed"),
        ("p.yaml", "a: &a [1]\nb: [" + "*a," * 99 + "]\n", "limit_exceeded", "aliases"),
        ("p.yaml", "[" * 100_000, "parse_failed", "nested too deeply"),
    ],
    ids=lambda value: value[:24],
)
def test_an_invalid_file_is_rejected_with_its_name_and_the_cause(tmp_path, file_name, text, code, message):
    (tmp_path / file_name).write_text(text)
    with pytest.raises(pr.InputError, match=message) as caught:
        pr.load_protocol(tmp_path / file_name)
    assert caught.value.code == code
    assert file_name in str(caught.value)


@pytest.mark.parametrize("argument", [None, 3, ["whole-pancreas"]])
def test_an_argument_of_another_type_is_rejected(argument):
    with pytest.raises(pr.InputError) as caught:
        pr.load_protocol(argument)
    assert (caught.value.code, caught.value.parameter) == ("invalid_value", "protocol")


def test_a_misspelled_protocol_is_rejected_with_the_closest_name(capsys):
    assert main(["protocols", "whole_pancreas"]) == 2
    assert "did you mean 'whole-pancreas'" in capsys.readouterr().err


def test_an_edited_protocol_is_replaced_only_with_overwrite(tmp_path, capsys):
    path = tmp_path / "mine.json"
    argv = ["protocols", "whole-pancreas", "--out", str(path)]
    assert main(argv) == main(argv) == 0
    protocol = pr.load_protocol(path)
    edited = replace(protocol, description="edited")
    save_protocol(edited, path)
    assert main(argv) == 2
    assert "--overwrite" in capsys.readouterr().err
    assert pr.load_protocol(path) == edited
    assert main([*argv, "--overwrite"]) == 0
    assert pr.load_protocol(path) == protocol


def test_a_file_with_a_byte_order_mark_and_windows_line_endings_reads_the_same(tmp_path):
    text = (RESOURCES / "Protocols" / "whole-pancreas.toml").read_text(encoding="utf-8")
    (tmp_path / "P.TOML").write_text(text, encoding="utf-8-sig", newline="\r\n")
    assert pr.load_protocol(tmp_path / "P.TOML") == pr.load_protocol("whole-pancreas")


JSON_VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(max_size=5), inner, max_size=3),
    max_leaves=4,
)


def corrupt_content(content, draw):
    """Return a copy in which one value, at some depth, is replaced or removed."""
    if not isinstance(content, dict | list) or not content or draw(st.integers(0, 7)) == 0:
        return draw(JSON_VALUES)
    copy = content.copy()
    key = draw(st.sampled_from(list(copy) if isinstance(copy, dict) else range(len(copy))))
    copy[key] = corrupt_content(copy[key], draw)
    if draw(st.integers(0, 15)) == 0:
        del copy[key]
    return copy


@pytest.mark.slow
@given(
    source=st.sampled_from([*list_bundled_protocols(), *[None] * 5]),
    is_truncated=st.booleans(),
    data=st.data(),
)
@settings(max_examples=400)
def test_a_corrupt_protocol_loads_or_raises_an_input_error(tmp_path_factory, source, is_truncated, data):
    if source is None:
        path = tmp_path_factory.getbasetemp() / "corrupt.yaml"
        text = yaml.safe_dump(corrupt_content(PARAMETERS, data.draw))
        text = text[: data.draw(st.integers(0, len(text)))] if is_truncated else text
    else:
        path = tmp_path_factory.getbasetemp() / "corrupt.json"
        text = json.dumps(corrupt_content(pr.load_protocol(source).to_dict(), data.draw))
    path.write_text(text, encoding="utf-8")
    try:
        assert pr.load_protocol(path).columns
    except pr.InputError as error:
        assert error.code
        assert path.name in str(error)


def test_the_parts_that_slicer_imports_need_nothing_that_it_lacks():
    script = """
import sys, PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.protocol.titles import describe_column
pr.load_protocol("whole-pancreas"), pr.Features, pr.load_model("pdac-morphology")
describe_column("gland_wavelet-HLL_glcm_Idn")
print(*sorted({"numba", "sklearn", "pandas", "yaml", "pywt", "skimage", "matplotlib"} & set(sys.modules)))
"""
    assert subprocess.check_output([sys.executable, "-c", script], text=True, cwd=ROOT).strip() == ""
