"""One row of a case list, and the names of a case list's columns.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import date
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ..errors import InputError
from ..images.segments.selection import Roles
from ..io.cases.options import CaseOptions
from ..protocol.settings import Protocol
from ..roles import PHASES, ROLES

if TYPE_CHECKING:
    from ..images.case import Case

IMAGE_COLUMNS = {"image": "", **{f"image_{phase}": phase for phase in PHASES}}
SEGMENTATION_COLUMNS = {"segmentation": "", **{f"segmentation_{phase}": phase for phase in PHASES}}
READER_COLUMNS = tuple(f"segmentation_reader{number}" for number in range(2, 10))
SECOND_READER_COLUMN = READER_COLUMNS[0]
FILE_COLUMNS = (*IMAGE_COLUMNS, *SEGMENTATION_COLUMNS, *READER_COLUMNS)
SEGMENT_COLUMNS = tuple(f"segment_{role}" for role in ROLES)
OPTION_COLUMNS = ("label_convention", "mask_alignment", "same_study")
REVIEW_COLUMN = "mask_review"
#: The columns that `read_case_list` interprets, in the order in which they are written.
COLUMNS = (
    *("case_id", "patient_id", "scan_date"),
    *(*FILE_COLUMNS, *SEGMENT_COLUMNS, "series", *OPTION_COLUMNS, REVIEW_COLUMN),
)
#: The columns in which `make_case_list` leaves remarks for its user.
REMARK_COLUMNS = ("found_as", "to_do")
#: The content of the `error` column for a case that was rejected at mask review.
EXCLUDED_MESSAGE = "Excluded at mask review."


@dataclass(frozen=True)
class CaseEntry:
    """One row of a case list.

    Attributes
    ----------
    files
        The path in each of `FILE_COLUMNS` that is not empty.
    series
        The UID or number of the series to read where a DICOM directory contains several.
    scan_date, duct_calibre_mm
        Set only if the list was read `with_dates`.
    review
        The decision at mask review: "accepted", "rejected" or "".
    label_cell
        The name and cell of a column like PyRadiomics' `Label`, in a list that is not a PyRadiomics batch
        file. It may be an outcome, so only a PyRadiomics parameter file makes it select a label.
    """

    case_id: str
    files: Mapping[str, Path]
    roles: Roles = field(default_factory=dict)
    patient_id: str = ""
    series: str | None = None
    options: CaseOptions = field(default_factory=CaseOptions)
    scan_date: date | None = None
    review: str = ""
    label_cell: tuple[str, str] | None = None
    duct_calibre_mm: float | None = None

    @property
    def excluded(self) -> bool:
        """Whether the case was rejected at mask review."""
        return self.review == "rejected"

    @property
    def settings(self) -> dict[str, object]:
        """JSON data of everything, apart from the files, that determines the case's results."""
        return {
            "roles": dict(self.roles),
            "series": self.series,
            "options": dict(self.options),
            "excluded": self.excluded,
        }

    @property
    def image(self) -> Path | dict[str, Path] | None:
        """The CT's path, or the paths by phase."""
        return self._get_phase_paths(IMAGE_COLUMNS)

    @property
    def segmentation(self) -> Path | dict[str, Path] | None:
        """The first reader's path, or the paths by phase."""
        return self._get_phase_paths(SEGMENTATION_COLUMNS)

    @property
    def other_readers(self) -> list[Path | None]:
        """The paths of the second and further readers, up to the last one that the case has."""
        paths = [self.files.get(column) for column in READER_COLUMNS]
        while paths and paths[-1] is None:
            paths.pop()
        return paths

    def to_arguments(self) -> dict[str, Any]:
        """Return the keyword arguments of `extract`, `stability` and `load_case`, except the protocol."""
        if self.excluded:
            raise InputError(EXCLUDED_MESSAGE.removesuffix("."), code="case_excluded", value=self.case_id)
        if self.segmentation is None:
            raise InputError(
                "The case has no segmentation",
                code="missing_input",
                remedy="fill in that cell of the case list",
                parameter="cases",
            )
        other_readers = self.other_readers
        return {
            "image": self.image,
            "segmentation": self.segmentation,
            "roles": dict(self.roles) or None,
            "series": self.series,
            "second_reader": other_readers
            if len(other_readers) > 1
            else self.files.get(SECOND_READER_COLUMN),
            **self.options,
        }

    def load(self, protocol: Protocol) -> "Case":
        """Read the case's files."""
        from ..io.cases.loading import load_case

        return load_case(protocol=protocol, **self.to_arguments())

    def _get_phase_paths(self, columns: Mapping[str, str]) -> Path | dict[str, Path] | None:
        paths = {phase: self.files[column] for column, phase in columns.items() if column in self.files}
        return paths if paths.keys() - {""} else paths.get("")
