"""Reading and writing of CSV files and workbooks, as users save them."""

import csv
import math
import subprocess
import sys
import zipfile
from datetime import date, datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from PancreasRadiomicsLib.cohort.case_list import read_case_list
from PancreasRadiomicsLib.io.tables import table as table_module
from PancreasRadiomicsLib.io.tables.stream import stream_table
from PancreasRadiomicsLib.io.tables.table import Table, match_identifiers, read_table, write_csv
from support.input_errors import raises_code
from support.shared_data import ROOT

CLEAN = "case_id,image,segmentation,size\n007,a/ct.nrrd,a/seg.nrrd,1.5\n008,b/ct.nrrd,b/seg.nrrd,1.234\n"
VARIANTS = {
    "clean": CLEAN,
    "semicolons and decimal commas": CLEAN.replace(",", ";").replace("1.", "1,"),
    "quoted decimal commas": CLEAN.replace("1.5", '"1,5"').replace("1.234", '"1,234"'),
    "tabs": CLEAN.replace(",", "\t"),
    "BOM and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "letter case": CLEAN.replace("case_id,image,segmentation,size", "Case ID,IMAGE, Segmentation ,Size"),
    "title rows": 'Cysts; our "2026 study\nSorted by,case_id\n\n' + CLEAN,
    "title with an unbalanced quote": '"Cysts 2026\n' + CLEAN,
    "title with a line break": '"Cysts\n2026",,,\n' + CLEAN,
    "line break in the key column": CLEAN.replace("case_id", '"Case\nID"'),
    "separator line": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty rows": CLEAN.replace("\n", "\n,,,\n \n"),
    "empty columns": "".join(f",{line},\n" for line in CLEAN.splitlines()),
    "Windows paths": CLEAN.replace("/", "\\"),
    "pasted paths": CLEAN.replace("a/ct.nrrd", '"""a/ct.nrrd"""'),
    "totals": CLEAN + "Total,,,2.734\n",
}


def write_file(directory, content):
    path = directory / "cases.csv"
    path.write_bytes(content.encode() if isinstance(content, str) else content)
    return path


def write_workbook(directory):
    workbook = openpyxl.Workbook()
    workbook.active.append(["Read me first"])
    sheet = workbook.create_sheet()
    sheet.append(["Cysts"])
    sheet.append([])
    sheet.append(["Case_ID", "image", "segmentation", "size", "Date of\nsurgery"])
    sheet.append([7, "a/ct.nrrd", "a/seg.nrrd", 1.5, datetime(2024, 4, 3)])
    sheet["A4"].number_format = "000"
    sheet.append(["008", "b\\ct.nrrd", "b/seg.nrrd", 1.234])
    workbook.save(directory / "cases.xlsx")
    return directory / "cases.xlsx"


@pytest.mark.parametrize("variant", [*VARIANTS, "xlsx"])
def test_a_case_list_is_the_same_however_it_was_saved(variant, tmp_path):
    path = write_workbook(tmp_path) if variant == "xlsx" else write_file(tmp_path, VARIANTS[variant])
    assert {entry.case_id: entry.files for entry in read_case_list(path)} == {
        case_id: {"image": tmp_path / name / "ct.nrrd", "segmentation": tmp_path / name / "seg.nrrd"}
        for case_id, name in (("007", "a"), ("008", "b"))
    }
    assert read_table(path).get_numbers("size").tolist() == [1.5, 1.234]


def test_workbook_dates_are_unambiguous(tmp_path):
    assert read_table(write_workbook(tmp_path)).get_dates("Date of surgery") == [date(2024, 4, 3), None]


@pytest.mark.parametrize("delimiter", ",;\t")
@pytest.mark.parametrize("wrapped_count", [1, 80])
def test_header_cells_with_line_breaks_precede_the_key_column(tmp_path, delimiter, wrapped_count):
    with (tmp_path / "table.csv").open("w", newline="") as file:
        writer = csv.writer(file, delimiter=delimiter)
        writer.writerow([*(f"Age {n}\n(years)" for n in range(wrapped_count)), "case_id", "risk"])
        writer.writerow([*range(wrapped_count), "p1", "low"])
    table = read_table(tmp_path / "table.csv")
    assert table.columns == (*(f"Age {n} (years)" for n in range(wrapped_count)), "case_id", "risk")
    assert (table.get_text("Age 0 (years)"), table.get_text("case_id")) == (["0"], ["p1"])


@given(
    st.text("aéôüßÀÉ±µ°²€“—", min_size=1, max_size=8),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
    st.sampled_from([0, 2000]),
)
def test_each_of_excels_encodings_is_decoded(tmp_path, text, encoding, ascii_row_count):
    content = "case_id\tnotes\r\n" + "p\tnone\r\n" * ascii_row_count + f"q\tx {text} y\r\n"
    assert read_table(write_file(tmp_path, content.encode(encoding))).get_text("notes")[-1] == f"x {text} y"


@given(st.text(st.characters(categories=["L", "N", "S"], exclude_characters="|"), min_size=1, max_size=8))
def test_any_utf8_text_is_decoded_as_utf8(tmp_path, text):
    assert read_table(write_file(tmp_path, f"case_id,notes\np,{text}\n")).get_text("notes") == [text]


@pytest.mark.parametrize(
    ("content", "code", "pattern"),
    [
        (CLEAN + CLEAN.splitlines()[1], "duplicate_identifier", "case_id '007'"),
        (CLEAN.replace("008", ""), "missing_identifier", "Row 3"),
        (CLEAN.replace("case_id", "name"), "missing_header", "no column named case_id"),
        (CLEAN.replace("size", "Case ID"), "duplicate_column", "2 columns named 'case_id'"),
        (CLEAN.replace("1.5", "1,5"), "invalid_csv", "Row 2 .* has 5 cells"),
        (CLEAN.replace("a/ct", '"a/ct'), "invalid_csv", "Row 2"),
        (CLEAN.splitlines()[0], "empty_table", None),
        (CLEAN.encode() + b"\x81\x8d\x90", "invalid_encoding", None),
        ("", "missing_header", None),
    ],
)
def test_an_invalid_table_is_rejected_with_its_cause(content, code, pattern, tmp_path):
    with raises_code(code, pattern):
        read_table(write_file(tmp_path, content)).get_identifiers()


def test_a_truncated_row_is_rejected_if_full_rows_are_required(tmp_path):
    path = write_file(tmp_path, CLEAN[:-12])
    assert read_table(path).get_text("size") == ["1.5", ""]
    with raises_code("truncated_file", "Row 3"):
        read_table(path, require_full_rows=True)


def test_a_frame_keeps_identifiers_and_categories_as_text(tmp_path):
    path = write_file(tmp_path, "case_id,sex,nodule,age\n007,F,none,61\nNA,?,solid,\n")
    actual = read_table(path).to_frame().astype(object).fillna(-1).to_numpy().tolist()
    assert actual == [["007", "F", "none", 61], ["NA", -1, "solid", -1]]


def test_a_dataframe_becomes_a_table():
    frame = pd.DataFrame({"case_id": ["a", "b"], "patient_id": [1001, None], "x": [1 / 3, math.nan]})
    for indexed_frame in (frame, frame.set_index("case_id"), frame.set_index("case_id", drop=False)):
        table = Table.from_frame(indexed_frame, "the table")
        assert (table.get_identifiers(), table.get_text("patient_id")) == (["a", "b"], ["1001", ""])
        np.testing.assert_array_equal(table.get_numbers("x"), frame["x"])


def test_a_missing_identifier_column_is_requested_without_listing_the_others():
    table = Table.from_frame(pd.DataFrame({"original_firstorder_Mean": [1]}), "the table")
    with raises_code("missing_column", "add a column named case_id") as caught:
        table.get_identifiers()
    assert "firstorder" not in str(caught.value)


def test_identifiers_match_after_normalization_only_if_unique():
    assert match_identifiers(["007", "P1", "08", "8"], ["7.0", "p1", "8", "P1"]) == [[0], [3], [], [2]]


@given(
    st.text("'=+-@ \t\n\r\",;07aé", min_size=1).map(str.strip).filter(bool), st.floats(allow_infinity=False)
)
def test_text_and_numbers_round_trip_and_no_cell_is_a_formula(tmp_path, text, number):
    path = tmp_path / "table.csv"
    write_csv(path, ["case_id", "x"], [[text, number]])
    with path.open(encoding="utf-8", newline="") as file:
        assert not next(csv.DictReader(file))["case_id"].startswith(("=", "+", "-", "@"))
    table = read_table(path)
    assert table.get_text("case_id") == [text]
    np.testing.assert_array_equal(table.get_numbers("x"), [number])


def test_tables_past_the_limits_are_rejected(tmp_path, monkeypatch):
    with zipfile.ZipFile(tmp_path / "large.xlsx", "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("sheet.xml", bytes(2_000_000))
    with raises_code("limit_exceeded", "1,000,000 bytes"):
        list(stream_table(tmp_path / "large.xlsx", "table", max_bytes=1_000_000))
    monkeypatch.setattr(table_module, "MAX_CELLS", 7)
    with raises_code("limit_exceeded", "more than 7 cells"):
        read_table(write_file(tmp_path, CLEAN))


def test_a_row_beyond_the_end_of_a_sheet_is_rejected(tmp_path):
    path = tmp_path / "long.xlsx"
    with zipfile.ZipFile(write_workbook(tmp_path)) as source, zipfile.ZipFile(path, "w") as target:
        for name in source.namelist():
            target.writestr(name, source.read(name).replace(b'<row r="5"', b'<row r="4294967296"'))
    with raises_code("limit_exceeded", "1,048,576 rows"):
        read_table(path)


def test_a_csv_file_named_as_a_workbook_is_rejected(tmp_path):
    with raises_code("invalid_workbook", "not an xlsx archive"):
        read_table(write_file(tmp_path, CLEAN).rename(tmp_path / "cases.xlsx"))


@pytest.mark.slow
def test_table_modules_import_no_heavy_library():
    modules = (
        "cohort.case_list",
        "cohort.feature_table",
        "cohort.summary",
        "perturbation.result",
        "commands.extract",
    )
    heavy_libraries = {"pandas", "numba", "openpyxl", "matplotlib", "pydicom", "charset_normalizer"}
    code = "".join(f"import PancreasRadiomicsLib.{name};" for name in modules)
    code += f"import sys; print(*sys.modules.keys() & {heavy_libraries})"
    assert subprocess.check_output([sys.executable, "-c", code], cwd=ROOT).split() == []
