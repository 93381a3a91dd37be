"""Parsing of dates, in which the order of day and month is never guessed.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

import re
import unicodedata
from contextlib import suppress
from datetime import date, datetime

#: The orders of a date's fields: day first, month first and year first.
FIELD_ORDERS = ("dmy", "mdy", "ymd")

_TIME_SUFFIX = re.compile(
    r"[T ,]+\d{1,2}:\d\d(:\d\d([.,]\d+)?)? ?([AP]M)? ?(Z|UTC|[+-]\d\d:?\d\d)?$", re.IGNORECASE
)
_WEEKDAY_PREFIX = re.compile(r"^(mon|tue|wed|thu|fri|sat|sun)[a-z]*[.,]* ", re.IGNORECASE)
_ORDINAL_SUFFIX = re.compile(r"(?<=\d)(st|nd|rd|th)\b", re.IGNORECASE)
_COMPACT_DATE = re.compile(r"(\d{4})(\d\d)(\d\d)(\.0)?")
_DOTTED_DATE = re.compile(r"\d{1,2}\. ?\d{1,2}\. ?\d+")
_FIELD = re.compile(r"[0-9]+|[A-Za-z]+")
_MIN_YEAR = 1900
_MAX_DATE_LENGTH = 60


def parse_date_candidates(cell: str) -> dict[str, date]:
    """Return the value of `cell` under each of `FIELD_ORDERS` that makes it a date.

    A date that can be read in only one way whatever the local convention, such as 2024-04-03 or
    3 April 2024, has that value under every order.
    """
    text = unicodedata.normalize("NFKC", cell[:_MAX_DATE_LENGTH]).strip()
    for pattern in (_TIME_SUFFIX, _WEEKDAY_PREFIX, _ORDINAL_SUFFIX):
        text = pattern.sub("", text)
    compact = _COMPACT_DATE.fullmatch(text)
    fields = list(compact.groups()[:3]) if compact else _FIELD.findall(text)
    if len(fields) != 3:
        return {}
    candidates = {order: value for order in FIELD_ORDERS if (value := _parse_fields(fields, order))}
    if len(fields[0]) == 4 and fields[0].isdigit():
        fixed_order = "ymd"
    elif fields[0].isalpha():
        fixed_order = "mdy"
    elif fields[1].isalpha() or _DOTTED_DATE.fullmatch(text):
        fixed_order = "dmy"
    else:
        return candidates
    return dict.fromkeys(FIELD_ORDERS, candidates[fixed_order]) if fixed_order in candidates else {}


def parse_date(cell: str) -> date | None:
    """Parse a single date that has no table around it; return None if it is invalid or ambiguous."""
    values = set(parse_date_candidates(cell).values())
    return values.pop() if len(values) == 1 else None


def _parse_fields(fields: list[str], order: str) -> date | None:
    year, month, day = (fields[order.index(letter)] for letter in "ymd")
    year_format = "%y" if len(year) == 2 else "%Y"
    month_format = "%b" if month.isalpha() else "%m"
    month = month[:3] if month.isalpha() else month
    with suppress(ValueError):
        value = datetime.strptime(f"{year} {month} {day}", f"{year_format} {month_format} %d").date()
        return value if value.year >= _MIN_YEAR else None
    return None
