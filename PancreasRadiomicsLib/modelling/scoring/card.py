"""The model card and the description of a model's inputs."""

import math
import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Literal

from ...errors import InputError
from ...io.tables.cells import is_missing, parse_number
from ...protocol.titles import describe_column, get_column_title

#: A number, one of an input's categories, an upper bound of a size such as "<5", or None if it is missing.
type InputValue = float | str | None

RESEARCH_ONLY_NOTICE = "A research tool, not a medical device."
SYNTHETIC_NOTICE = "Synthetic: trained on phantoms, so it says nothing about patients."

_INTEGER_WITH_DECIMALS = re.compile(r"^(-?\d+)[.,]00?$")
_WORD_SEPARATOR = re.compile(r"(?<=[^\W\d])[-_\u2010-\u2013](?=[^\W\d])")
#: Apostrophes of any shape, and a period after a word.
_IGNORED_PUNCTUATION = re.compile(r"['`\u2018\u2019]|(?<=[^\W\d])\.")
_CATEGORY_SYNONYMS = {
    **dict.fromkeys(("y", "true", "1", "present"), "yes"),
    **dict.fromkeys(("n", "false", "0", "absent"), "no"),
    "m": "male",
    "f": "female",
}
_BOOLEAN_NUMBERS = {"yes": 1.0, "no": 0.0}
_NOT_VISIBLE = ("none", "not visible")
_UPPER_BOUND = re.compile(r"(?:<|under )\s*(\d.*)", re.IGNORECASE)


def is_missing_value(cell: object) -> bool:
    """Return whether `cell` is None, empty, or a token for a missing value, such as "NA"."""
    return cell is None or is_missing(str(cell).strip())


def get_upper_bound(value: InputValue) -> float | None:
    """Return 5.0 for the size "<5", and None for an exact or missing size."""
    return float(value[1:]) if isinstance(value, str) else None


def strip_zero_decimals(cell: str) -> str:
    """Convert "1.0" to "1". pandas writes an integer column that has missing values as floats."""
    return _INTEGER_WITH_DECIMALS.sub(r"\1", cell)


def normalize_category(cell: object) -> str:
    """Return the key that all spellings of a category share: "High-risk" and "high risk", "1.0" and "yes"."""
    tokens = _WORD_SEPARATOR.sub(" ", unicodedata.normalize("NFKC", str(cell))).casefold().split()
    text = strip_zero_decimals(_IGNORED_PUNCTUATION.sub("", " ".join(tokens)))
    return _CATEGORY_SYNONYMS.get(text, text)


@dataclass(frozen=True)
class ModelInput:
    """One value that a model reads.

    Attributes
    ----------
    name
        The column name.
    source
        "feature" is extracted with the model's protocol. "clinical" is a finding or clinical variable from
        the user. "measurement" is an optional number from the user, such as a typed size or a growth rate.
    categories
        The valid values. An input without categories is a number.
    low, high
        The range of a number in the training data. For a measurement, the range of valid values.
    typical_low, typical_high
        The interquartile range in the training data.
    required
        Whether a case with no value for this input gets no score.
    may_be_absent
        Whether the column may be omitted altogether.
    open_ended
        Whether an unlisted category, such as a new site, is read as missing instead of being rejected.
    replaces
        For a typed size, the name of the feature whose measured value it replaces.
    """

    name: str
    source: Literal["feature", "clinical", "measurement"] = "feature"
    categories: tuple[str, ...] = ()
    low: float | None = None
    high: float | None = None
    required: bool = False
    may_be_absent: bool = False
    open_ended: bool = False
    label: str = ""
    unit: str = ""
    description: str = ""
    typical_low: float | None = None
    typical_high: float | None = None
    replaces: str = ""

    @property
    def type(self) -> Literal["category", "number"]:
        return "category" if self.categories else "number"

    @cached_property
    def title(self) -> str:
        """The input's name in words."""
        return self.label or get_column_title(self.name)

    @cached_property
    def display_unit(self) -> str:
        """The stored unit, or else the unit of the feature's definition."""
        column = describe_column(self.name) if self.source == "feature" and not self.unit else None
        return column.unit if column else self.unit

    @cached_property
    def typical_range(self) -> str:
        """The interquartile range of the training data, as text; "" if it is unknown."""
        if self.typical_low is None or self.typical_high is None:
            return ""
        return f"{self.typical_low:.4g} to {self.typical_high:.4g}"

    def parse_value(self, cell: object) -> InputValue:
        """Convert a cell or argument to an `InputValue`. A number is finite."""
        if self.categories:
            return self._parse_category(cell)
        if self.replaces and (match := _UPPER_BOUND.fullmatch(str(cell).strip())):
            bound = self.parse_value(match[1])
            if not isinstance(bound, float) or not bound:
                raise self._make_value_error(cell, "a number, or an upper bound above 0")
            return f"<{bound:g}"
        number = cell if isinstance(cell, float) else self._parse_number(cell)
        if number is None or not math.isfinite(number):
            return None
        has_limits = self.source == "measurement" and self.low is not None and self.high is not None
        if has_limits and not self.low <= number <= self.high:  # type: ignore[operator]
            raise self._make_value_error(cell, f"from {self.low:g} to {self.high:g} {self.unit}".strip())
        return float(number)

    def _parse_category(self, cell: object) -> str | None:
        if cell is not None:
            key = normalize_category(cell)
            for category in self.categories:
                if normalize_category(category) == key:
                    return category
        if is_missing_value(cell) or self.open_ended:
            return None
        raise self._make_value_error(cell, f"one of {', '.join(self.categories)}")

    def _parse_number(self, cell: object) -> float | None:
        key = normalize_category(cell)
        if cell is not None and self.replaces and key in _NOT_VISIBLE:
            return 0.0
        if is_missing_value(cell) or self.open_ended:
            return None
        text = str(cell).strip()
        with suppress(ValueError):
            return float(text)
        if self.source != "measurement" and key in _BOOLEAN_NUMBERS:
            return _BOOLEAN_NUMBERS[key]
        if self.source == "measurement":
            text = text.removesuffix(self.unit).strip()
        # The convention for censored laboratory values would read ">5" mm as one exact size.
        number = None if self.replaces and not text[:1].isdigit() else parse_number(text)
        if number is None:
            raise self._make_value_error(cell, "a number")
        return number

    def _make_value_error(self, cell: object, expected: str) -> InputError:
        return InputError(
            f"The value '{str(cell)[:40]}' of {self.name} must be {expected}",
            code="invalid_value",
            remedy="correct it",
            parameter=self.name,
            value=str(cell)[:40],
        )


@dataclass(frozen=True)
class PerformanceMetric:
    """A measured metric, with its 95% confidence interval and the number of cases it was measured on."""

    name: str
    value: float
    low: float | None = None
    high: float | None = None
    cases: int | None = None

    def __str__(self) -> str:
        interval = "" if self.low is None or self.high is None else f" ({self.low:.3f} to {self.high:.3f})"
        case_count = f", {self.cases} cases" if self.cases else ""
        return f"{self.name}: {self.value:.3f}{interval}{case_count}"


@dataclass(frozen=True)
class ModelCard:
    """What a model was derived from, how it performed, and its limits.

    Attributes
    ----------
    derived_from
        One sentence, shown with every score.
    notices
        Further sentences shown with every score.
    short_title
        A title for lists and table headers, if `title` is too long for them.
    """

    title: str
    derived_from: str
    source_data: str = ""
    methods: str = ""
    performance: tuple[PerformanceMetric, ...] = ()
    limits: tuple[str, ...] = ()
    licence: str = ""
    notices: tuple[str, ...] = ()
    synthetic: bool = False
    short_title: str = ""

    @property
    def display_title(self) -> str:
        return self.short_title or self.title

    @property
    def all_notices(self) -> tuple[str, ...]:
        synthetic_notices = (SYNTHETIC_NOTICE,) if self.synthetic else ()
        return (*synthetic_notices, *self.notices, RESEARCH_ONLY_NOTICE)

    def get_sections(self) -> dict[str, list[str]]:
        """Return the paragraphs of the card under each heading."""
        sections = {
            "Derived from": [self.derived_from, *self.all_notices],
            "Source data": [self.source_data],
            "Measured performance": list(map(str, self.performance)) or ["Not measured."],
            "Limits": list(self.limits),
            "Methods": [self.methods],
            "Licence": [self.licence],
        }
        return {heading: paragraphs for heading, paragraphs in sections.items() if any(paragraphs)}
