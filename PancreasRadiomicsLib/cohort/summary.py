"""The summaries of a cohort run and of case discovery.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

from ..errors import InputError

if TYPE_CHECKING:
    import pandas as pd

_MAX_ROWS_LISTED = 10


@dataclass(frozen=True)
class CohortSummary:
    """The outcome of a run over a case list. The results themselves are in `out`.

    Attributes
    ----------
    cases
        The number of cases in the list.
    reused
        The number of cases whose results came from an earlier run.
    failed
        The error message of each failed case.
    flagged
        The number of cases with a quality warning.
    stable
        For a stability analysis, the features that are stable under every perturbation; None with too few
        cases.
    excluded
        The cases that were rejected at mask review, and so not run.
    warnings, undefined_counts
        For an extraction, the warning messages and the number of undefined features of each case that has
        any.
    errors
        The errors of `failed` as data, for an interface that formats them in its own terms.
    """

    out: Path
    cases: int
    reused: int
    failed: Mapping[str, str]
    flagged: int = 0
    report: Path | None = None
    stable: tuple[str, ...] | None = None
    excluded: tuple[str, ...] = ()
    warnings: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    undefined_counts: Mapping[str, int] = field(default_factory=dict)
    errors: Mapping[str, InputError] = field(default_factory=dict)

    def to_frame(self) -> "pd.DataFrame":
        """Read the run's main table: the features, the index of the maps, or the stability coefficients.

        A DataFrame of features keeps its protocol when it is filtered, so `train` and `predict` accept it.
        """
        from ..io.tables.table import read_table
        from .feature_table import read_features
        from .provenance import get_provenance_path

        if self.out.is_dir():
            return read_table(self.out / "stability.csv", key_columns=("feature",)).to_frame()
        return (read_features if get_provenance_path(self.out).exists() else read_table)(self.out).to_frame()

    def __str__(self) -> str:
        counts = {
            "from an earlier run": self.reused,
            "with quality warnings": self.flagged,
            "with empty features": len(self.undefined_counts),
            "excluded at mask review": len(self.excluded),
            "failed": len(self.failed),
        }
        details = ", ".join(f"{count:,} {description}" for description, count in counts.items() if count)
        text = f"Wrote {self.out}: {_format_case_count(self.cases)}" + (f" ({details})." if details else ".")
        if self.report is None:
            return text
        result = (
            "Too few cases for an ICC" if self.stable is None else f"Stable features: {len(self.stable):,}"
        )
        return f"{text} {result}. See {self.report}."


@dataclass(frozen=True)
class DiscoverySummary:
    """The case list that `make_case_list` wrote.

    Attributes
    ----------
    incomplete_cases
        The reason for each case that has a cell left to fill in.
    pseudonymized
        Whether the cases were given codes, because their directory names may be patients' names.
    repeated_patient_count
        The number of cases that share a patient with another case.
    unmatched_row_numbers
        The rows of the clinical table that match no case.
    """

    out: Path
    cases: int
    incomplete_cases: Mapping[str, str]
    pseudonymized: bool
    repeated_patient_count: int = 0
    unmatched_row_numbers: tuple[int, ...] = ()

    def __str__(self) -> str:
        sentences = [f"Wrote {self.out}: {_format_case_count(self.cases)}."]
        if self.incomplete_cases:
            count = len(self.incomplete_cases)
            sentences.append(f"Cases with a cell for you to fill in: {count:,}; see the column 'to_do'.")
        if self.unmatched_row_numbers:
            rows = ", ".join(map(str, self.unmatched_row_numbers[:_MAX_ROWS_LISTED]))
            remainder = " and others" if len(self.unmatched_row_numbers) > _MAX_ROWS_LISTED else ""
            sentences.append(f"Rows of the clinical table that match no case: {rows}{remainder}.")
        if self.pseudonymized:
            sentences.append(
                "Their names may be patients', so they were given codes; the column 'found_as' has the "
                "names, so do not share this list."
            )
        if self.repeated_patient_count:
            sentences.append(
                f"{self.repeated_patient_count:,} cases share a patient with another; see 'patient_id'."
            )
        else:
            sentences.append("If a patient has several cases, give those the same patient_id.")
        return " ".join(sentences)


def _format_case_count(count: int) -> str:
    return f"{count:,} {'case' if count == 1 else 'cases'}"
