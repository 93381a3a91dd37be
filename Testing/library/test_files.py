"""Atomic writes, and the guard against replacing users' files."""

import pytest

from PancreasRadiomicsLib.errors import InputError
from PancreasRadiomicsLib.files import check_output_path, open_atomic_path, write_text


def test_failed_write_leaves_the_target_and_no_temporary_file(tmp_path):
    target_path = tmp_path / "table.csv"
    target_path.write_text("old")
    with pytest.raises(ZeroDivisionError), open_atomic_path(target_path) as temp_path:
        temp_path.write_text("new")
        raise ZeroDivisionError
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old"]


def test_write_removes_abandoned_temporary_files_but_not_those_in_use(tmp_path):
    target_path = tmp_path / "table.csv"
    with open_atomic_path(target_path) as temp_path:
        temp_path.write_text("first run")
        (tmp_path / ".partial-0123abcd-model.json").touch()
        write_text(target_path, "second run")
    assert [path.read_text() for path in tmp_path.iterdir()] == ["first run"]


def test_name_of_255_bytes_can_be_written_and_keeps_its_suffixes(tmp_path):
    target_path = tmp_path / f"{'𠮷' * 62}.nii.gz"
    with open_atomic_path(target_path) as temp_path:
        assert temp_path.name.endswith(".nii.gz")
    assert list(tmp_path.iterdir()) == [target_path]


def raise_parse_error(path):
    raise ValueError(path)


@pytest.mark.parametrize("is_same_job", [None, lambda path: False, raise_parse_error])
def test_unrelated_output_needs_overwrite(tmp_path, is_same_job):
    path = tmp_path / "clinical.csv"
    check_output_path(path, overwrite=False, is_same_job=is_same_job)
    path.write_text("case_id,risk")
    with pytest.raises(InputError) as error_info:
        check_output_path(path, overwrite=False, is_same_job=is_same_job)
    assert error_info.value.code == "output_exists"
    check_output_path(path, overwrite=True, is_same_job=is_same_job)
    check_output_path(path, overwrite=False, is_same_job=lambda path: True)


def test_input_is_never_replaced_even_through_a_link(tmp_path):
    input_path = tmp_path / "cases.csv"
    input_path.write_text("case_id")
    (tmp_path / "link.csv").symlink_to(input_path)
    with pytest.raises(InputError) as error_info:
        check_output_path(tmp_path / "link.csv", overwrite=True, input_paths=[input_path])
    assert error_info.value.code == "output_is_input"
