"""Numbers, censored values and dates in table cells."""

import math
from datetime import date

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from PancreasRadiomicsLib.io.tables.cells import parse_number
from PancreasRadiomicsLib.io.tables.dates import parse_date
from PancreasRadiomicsLib.io.tables.table import Table
from support.input_errors import raises_code


def make_table(cells):
    return Table.from_frame(pd.DataFrame({"x": cells}), "the table")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["1,234.5", "2,000"], [1234.5, 2000]),
        (["1.234,5", "2,000"], [1234.5, 2]),
        (["1\u202f234,5", "\N{MINUS SIGN}2e-1"], [1234.5, -0.2]),
        (["042Y", "61 years", ">=89y"], [42, 61, 89]),
        (["n/a", "#DIV/0!", "3"], [math.nan, math.nan, 3]),
        (["<37", "< 2", "<=5", "≤0.6", "\uff1c8", "4"], [18.5, 1, 2.5, 0.3, 4, 4]),
        ([">10000", ">= 1200", "≥7", ">1,000.5"], [10000, 1200, 7, 1000.5]),
        (["<0,6", "1,250", ">10 000"], [0.3, 1.25, 10000]),
    ],
)
def test_numbers_are_parsed(cells, expected):
    np.testing.assert_allclose(make_table(cells).get_numbers("x"), expected, rtol=1e-15)


@pytest.mark.parametrize(
    ("cells", "code", "pattern"),
    [
        (["1,234", "5"], "ambiguous_number", "could be 1.234 or 1234"),
        (["1.234", "5,5"], "ambiguous_number", "could be 1234 or 1.234"),
        ([">10,000", "5"], "ambiguous_number", "could be 10 or 10000"),
        (["4", "normal"], "invalid_number", "'normal' in row 3, column 'x'"),
        (["4", "<37 U/mL"], "invalid_number", "remove the unit"),
        (["4", "<"], "invalid_number", None),
        (["4", "1_000"], "invalid_number", None),
        (["4", "inf"], "invalid_number", None),
    ],
)
def test_invalid_or_ambiguous_numbers_are_rejected(cells, code, pattern):
    with raises_code(code, pattern):
        make_table(cells).get_numbers("x")


@given(st.integers(-1000, 10**6))
def test_a_strict_bound_stays_on_its_side_of_a_threshold_at_the_limit(limit):
    assert parse_number(f"<{limit}") < limit < parse_number(f">{limit}")
    assert parse_number(f"<={limit}") <= limit == parse_number(f">={limit}")


@pytest.mark.parametrize(("name", "unit"), [("size_mm", "mm"), ("CA 19-9 (U/mL)", "U/ml")])
def test_a_unit_is_dropped_only_if_the_column_name_states_it(name, unit):
    table = Table.from_frame(pd.DataFrame({name: [f"12.5 {unit}", f"<8{unit}"], "x_cm": "3 mm"}), "the table")
    assert table.to_frame([name])[name].tolist() == [12.5, 4]
    assert len(table.make_censoring_notes([name])) == 1
    with raises_code("invalid_number"):
        table.get_numbers("x_cm")


def test_a_single_ambiguous_value_is_not_parsed():
    assert [parse_number(text) for text in ("1,234", "1.234", " 1,5", "high")] == [None, 1.234, 1.5, None]


@pytest.mark.parametrize("censored_count", [1, 20, 58])
def test_a_censored_column_is_numeric_and_reported_whatever_the_proportion(censored_count):
    table = make_table(["<37"] * censored_count + [str(100 + n) for n in range(60 - censored_count)])
    assert table.to_frame()["x"].tolist()[censored_count - 1 : censored_count + 1] == [18.5, 100]
    (note,) = table.make_censoring_notes(["x", "absent column"])
    assert f"'x': {censored_count} of 60" in note.message
    assert "x/2" in note.message


@pytest.mark.parametrize("cells", [["<3", ">=3", "<3"], ["<50", "50-70", ">70"], ["1", "2a", "2b", "3c"]])
def test_ranges_and_stages_are_categories(cells):
    table = make_table(cells)
    assert table.to_frame()["x"].tolist() == cells
    assert table.make_censoring_notes(["x"]) == []


@pytest.mark.parametrize(
    "cells",
    [["normal"] * 40 + [str(n) for n in range(12)], [f"{n} mm" for n in range(12)]],
    ids=["text", "unit"],
)
def test_measurements_never_become_categories(cells):
    with raises_code("invalid_number", "row 2"):
        make_table(cells).to_frame()


@pytest.mark.parametrize(
    "text",
    [
        *("2024-04-03", "2024/4/3", "2024.04.03", "20240403", "20240403.0", "2024年4月3日", "03.04.2024"),
        *("2024-04-03 00:00:00", "2024-04-03T17:05:09+02:00", "3.4.24", "3 April 2024", "03-Apr-24"),
        *("Apr 3, 2024", "Wednesday, April 3rd, 2024 5:05 PM"),
    ],
)
def test_unambiguous_dates_are_parsed(text):
    assert parse_date(text) == date(2024, 4, 3)


@pytest.mark.parametrize(
    ("other_cell", "expected"), [("25/04/2024", date(2024, 4, 3)), ("4/25/2024", date(2024, 3, 4))]
)
def test_the_column_establishes_the_order_of_day_and_month(other_cell, expected):
    assert make_table(["03/04/2024", "", other_cell]).get_dates("x") == [expected, None, date(2024, 4, 25)]


@pytest.mark.parametrize(
    ("cells", "code", "pattern"),
    [
        (["2024-01-20", "03/04/2024"], "ambiguous_date", "row 3.*2024-03-04 or 2024-04-03"),
        (["25/04/24"], "ambiguous_date", "2024-04-25 or 2025-04-24"),
        (["25/04/2024", "04/26/2024"], "invalid_date", "row 3.*another order"),
        (["2024-02-30"], "invalid_date", "not a date"),
        (["45385"], "invalid_date", "not a date"),
        (["April 2024"], "invalid_date", "not a date"),
    ],
)
def test_invalid_or_ambiguous_dates_are_rejected(cells, code, pattern):
    with raises_code(code, pattern):
        make_table(cells).get_dates("x")


@given(st.dates(date(1950, 1, 1), date(2100, 1, 1)), st.sampled_from(["%d/%m/%Y", "%m/%d/%Y", "%d-%m-%Y"]))
def test_a_date_is_never_misread(value, date_format):
    is_ambiguous = value.month != value.day <= 12
    assert parse_date(value.strftime(date_format)) == (None if is_ambiguous else value)
