"""Errors are data, and each interface formats them in its own terms."""

import json
import pickle

import pytest

import PancreasRadiomicsLib as pr
from PancreasRadiomicsLib.commands.flags import format_flag
from PancreasRadiomicsLib.commands.main import main
from PancreasRadiomicsLib.errors import Parameter, format_python_parameter, use_parameter_formatter

ERROR = pr.InputError(
    "The segment '{0} --out' is missing",
    code="missing_segment",
    remedy=("pass ", Parameter("roles", None, key="duct"), " or ", Parameter("image")),
    parameter="roles",
    value=5,
)


@pytest.mark.parametrize(
    ("parameter", "keyword", "flag"),
    [
        (Parameter("case_id"), "case_id=...", "--case-id"),
        (Parameter("overwrite", True), "overwrite=True", "--overwrite"),
        (Parameter("folds", 1), "folds=1", "--folds 1"),
        (Parameter("positive", "high; risk"), "positive='high; risk'", "--positive 'high; risk'"),
        (Parameter("roles", None, key="duct"), "roles={'duct': None}", "--segment duct=none"),
        (Parameter("roles", key="lesion"), "roles={'lesion': ...}", "--segment lesion=NAME_OR_LABEL"),
    ],
)
def test_parameter_is_a_keyword_in_python_and_a_flag_on_the_command_line(parameter, keyword, flag):
    assert format_python_parameter(parameter) == keyword
    assert format_flag(parameter) == flag


def test_only_parameter_references_change_with_the_interface():
    with use_parameter_formatter(format_flag):
        assert str(ERROR) == "The segment '{0} --out' is missing: pass --segment duct=none or --image."
    assert str(ERROR) == "The segment '{0} --out' is missing: pass roles={'duct': None} or image=..."


def test_error_keeps_its_fields_across_processes():
    json_copy = pr.InputError.from_dict(json.loads(json.dumps(ERROR.to_dict())))
    for copy in (json_copy, pickle.loads(pickle.dumps(ERROR))):
        assert vars(copy) == vars(ERROR)


def test_missing_image_names_the_keyword_in_python_and_the_flag_in_a_command(tmp_path, capsys):
    from PancreasRadiomicsLib.images.phantoms import make_phantom, write_phantom

    mask_path = write_phantom(make_phantom(phases=["venous"]), tmp_path)["segmentation"]
    with pytest.raises(pr.InputError) as error_info:
        pr.extract(None, mask_path, "whole-pancreas")
    assert "image=" in str(error_info.value)
    assert "--" not in str(error_info.value)
    arguments = ["--segmentation", mask_path, "--protocol", "whole-pancreas", "--out", tmp_path / "out.csv"]
    assert main(["extract", *map(str, arguments)]) == 2
    assert "--image" in capsys.readouterr().err
