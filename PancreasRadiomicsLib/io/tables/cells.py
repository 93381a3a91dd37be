"""Parsing of table cells: missing values, numbers with either decimal separator, and censored values.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import math
import re
import unicodedata
from collections.abc import Sequence

import numpy as np

from ...images.geometry import Array

#: Spellings of a missing value, in lower case.
MISSING_TOKENS = frozenset(
    {"", "-", "--", "\N{EN DASH}", "\N{EM DASH}", ".", "?", "na", "n/a", "n.a.", "nan", "null", "<na>"}
    | {"#n/a", "#div/0!", "#value!", "#num!", "#ref!", "#name?", "#null!", "unknown", "missing"}
)
CENSORING_CONVENTION = "a value below a limit (<x) is read as x/2, and a value above a limit (>x) as x"

_CENSORING_PREFIX = re.compile(r"(<=?|>=?|=<|=>|[≤≥≦≧⩽⩾])\s*")
_BELOW_LIMIT_PREFIXES = ("<", "<=", "=<", "≤", "≦", "⩽")
_FLOAT_LITERAL = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?")
#: A number in which the only separator could mark either the decimals or the thousands, such as 1,234.
_AMBIGUOUS_NUMBER = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
#: For each decimal separator, the numbers that use it, with optional thousands separators.
_NUMBER_PATTERNS = {
    decimal: re.compile(
        rf"[+-]?(\d*|[1-9]\d{{0,2}}([{thousands} '\u2019]\d{{3}})+)([{decimal}]\d+)?([eE][+-]?\d+)?"
    )
    for decimal, thousands in ((".", ","), (",", "."))
}
#: A measurement's unit may differ from the one that a model expects, so it is dropped only if the
#: column's name states it.
_UNIT_SUFFIX = re.compile(r"\s*(%|[mc]m|ml|hu|kg|[^\W\d]+/[^\W\d]+)$", re.IGNORECASE)
#: An age, as in DICOM's 042Y.
_AGE_IN_YEARS = re.compile(r"(\d{1,3}) ?(y|yrs?|years?)", re.IGNORECASE)


def is_missing(cell: object) -> bool:
    """Return whether `cell` is None or one of `MISSING_TOKENS`."""
    return cell is None or str(cell).strip().casefold() in MISSING_TOKENS


def is_censored(cell: str) -> bool:
    """Return whether `cell` states a bound instead of a value, as `<37` and `>10000` do."""
    return bool(_split_censoring_prefix(cell)[0] and parse_number_candidates(cell))


def is_number_with_unit(cell: str) -> bool:
    """Return whether `cell` is a number followed by a unit, such as `37 U/mL`."""
    match = _UNIT_SUFFIX.search(cell[:40])
    return bool(match and parse_number_candidates(cell[: match.start()]))


def strip_column_unit(cell: str, column_name: str) -> str:
    """Remove the unit of `cell` if the column's name ends with it, as for `12 mm` in `size_mm`."""
    match = _UNIT_SUFFIX.search(cell[:40])
    if match and re.search(rf"[\W_]{re.escape(match[1])}\W*$", column_name, re.IGNORECASE):
        return cell[: match.start()]
    return cell


def is_ambiguous_number(cell: str) -> bool:
    """Return whether the value of `cell` depends on the decimal separator, as that of `1,234` does."""
    return bool(_AMBIGUOUS_NUMBER.fullmatch(_split_censoring_prefix(cell)[1]))


def parse_number_candidates(cell: str) -> dict[str, float]:
    """Return the value of `cell` for each decimal separator ("." or ",") with which it is a number.

    A censored value follows `CENSORING_CONVENTION`.
    """
    prefix, text = _split_censoring_prefix(cell)
    if age := _AGE_IN_YEARS.fullmatch(text):
        text = age[1]
    candidates = {}
    for separator, pattern in _NUMBER_PATTERNS.items():
        if not pattern.fullmatch(text):
            continue
        literal = re.sub(rf"[^\deE+{separator}-]", "", text).replace(",", ".")
        if _FLOAT_LITERAL.fullmatch(literal) and math.isfinite(float(literal)):
            candidates[separator] = _substitute_censored_value(prefix, float(literal))
    return candidates


def parse_number(cell: str) -> float | None:
    """Parse a single value that has no table around it.

    Returns None if `cell` is not a number, or if it is ambiguous like `1,234`. `1.234` has a decimal point.
    """
    candidates = parse_number_candidates(cell.strip())
    if not candidates or ("," in cell and is_ambiguous_number(cell.strip())):
        return None
    return next(iter(candidates.values()))


def parse_float_cells(cells: Sequence[str]) -> Array | None:
    """Parse cells that are all empty or finite float literals; return None otherwise. The fast path."""
    try:
        values = np.array([float(cell) if cell else math.nan for cell in cells])
    except ValueError:
        return None
    return None if np.isinf(values).any() or "_" in "".join(cells) else values


def _split_censoring_prefix(cell: str) -> tuple[str, str]:
    if not cell.isascii():
        cell = unicodedata.normalize("NFKC", cell).replace("\N{MINUS SIGN}", "-")
    match = _CENSORING_PREFIX.match(cell)
    return (match[1], cell[match.end() :]) if match else ("", cell)


def _substitute_censored_value(prefix: str, limit: float) -> float:
    """Return a value on the side of `limit` that `prefix` states, so a threshold at `limit` still holds."""
    if prefix in _BELOW_LIMIT_PREFIXES and limit > 0:
        return limit / 2
    if prefix in ("<", ">"):
        return math.nextafter(limit, math.inf if prefix == ">" else -math.inf)
    return limit
