"""The outcome of a follow-up analysis of a case list.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True)
class GrowthSummary:
    """The result of `measure_growth`.

    Attributes
    ----------
    out, report
        The output directory and its report.
    rows
        The rows of growth.csv, by column. An empty cell has no entry.
    failed
        The error message for each patient_id that could not be analysed.
    reused
        The number of patients whose results came from an earlier run.
    """

    out: Path
    report: Path
    rows: Sequence[Mapping[str, object]] = field(repr=False)
    failed: Mapping[str, str]
    reused: int = 0

    def to_frame(self) -> "pd.DataFrame":
        """Return growth.csv as a DataFrame."""
        import pandas as pd

        from .growth_tables import GROWTH_HEADER

        return pd.DataFrame(list(self.rows), columns=list(GROWTH_HEADER))

    def __str__(self) -> str:
        counts = {
            "Patients": len({row["patient_id"] for row in self.rows}),
            "failed": len(self.failed),
            "lesions": sum("lesion_id" in row for row in self.rows),
            "grown beyond measurement noise": sum(
                "increase" in (row.get("diameter_trend"), row.get("recent_trend")) for row in self.rows
            ),
            "new": sum(row.get("status") == "new" for row in self.rows),
        }
        details = "; ".join(
            f"{name}: {count:,}" for name, count in counts.items() if count or name != "failed"
        )
        return f"Wrote {self.out}. {details}. See {self.report}."
