"""The results of mask review, and the reviewer's decisions.

Decisions are stored next to the case list, so that every command that reads the list applies them.

Imported by Slicer's process: must not import numba, pandas or scikit-learn.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from ..errors import InputError, make_unknown_name_error
from ..files import PathLike
from ..io.tables.cells import is_missing
from ..io.tables.stream import stream_table
from ..io.tables.table import read_table, write_csv

REVIEW_TABLE_NAME = "review.csv"
REVIEW_TABLE_COLUMNS = ("case_id", "suspicion", "flags", "decision", "messages")
_DECISIONS = {"accepted": "accepted", "accept": "accepted", "rejected": "rejected", "reject": "rejected"}
_MESSAGE_SEPARATOR = " | "


@dataclass(frozen=True)
class ReviewedCase:
    """The findings on one case's masks.

    Attributes
    ----------
    suspicion
        The sum of the weights of its flags; 0 for a case without any.
    flags
        The codes of its findings: note codes, or the code of the error that rejected it.
    decision
        "accepted", "rejected" or "".
    """

    case_id: str
    suspicion: int = 0
    flags: tuple[str, ...] = ()
    messages: tuple[str, ...] = ()
    decision: str = ""


@dataclass(frozen=True)
class ReviewSummary:
    """The outcome of `review`. `cases` are in order of decreasing suspicion."""

    report: Path
    cases: tuple[ReviewedCase, ...]
    failed: Mapping[str, str]

    @property
    def flagged(self) -> int:
        """The number of cases with a flag."""
        return sum(bool(case.flags) for case in self.cases)

    @property
    def excluded(self) -> int:
        """The number of rejected cases."""
        return sum(case.decision == "rejected" for case in self.cases)

    def __str__(self) -> str:
        accepted_count = sum(case.decision == "accepted" for case in self.cases)
        return (
            f"Wrote {self.report}: {len(self.cases):,} case{'s' * (len(self.cases) != 1)}, {self.flagged:,} "
            f"flagged, {accepted_count:,} accepted, {self.excluded:,} rejected."
        )


def get_decisions_path(case_list: PathLike) -> Path:
    """Return the file of a case list's decisions: cases.review.csv for cases.csv."""
    return Path(case_list).with_suffix(".review.csv")


def parse_decision(text: str) -> str:
    """Return "accepted", "rejected", or "" for an empty cell."""
    if is_missing(text):
        return ""
    if text.strip().casefold() not in _DECISIONS:
        raise make_unknown_name_error("review decision", text, ("accepted", "rejected"))
    return _DECISIONS[text.strip().casefold()]


def read_decisions(case_list: PathLike) -> dict[str, str]:
    """Return the stored decision of each case that has one. "" is a decision that was withdrawn."""
    path = get_decisions_path(case_list)
    if not path.is_file():
        return {}
    try:
        table = read_table(path, "review decisions")
    except InputError as error:
        if error.code == "empty_table":
            return {}
        raise
    return dict(zip(table.get_identifiers(), map(parse_decision, table.get_text("decision")), strict=True))


def record_decisions(case_list: PathLike, decisions: Mapping[str, str]) -> None:
    """Store "accepted", "rejected" or "" (undecided) for some cases, and keep the other stored decisions."""
    new_decisions = {case_id: parse_decision(decision) for case_id, decision in decisions.items()}
    if new_decisions:
        rows = (read_decisions(case_list) | new_decisions).items()
        write_csv(get_decisions_path(case_list), ("case_id", "decision"), rows)


def record_decision(case_list: PathLike, case_id: str, decision: str) -> None:
    """Store "accepted", "rejected" or "" (undecided) for one case."""
    record_decisions(case_list, {case_id: decision})


def write_review(output_directory: PathLike, cases: Sequence[ReviewedCase]) -> None:
    rows = (
        (
            case.case_id,
            case.suspicion,
            " ".join(case.flags),
            case.decision,
            _MESSAGE_SEPARATOR.join(case.messages),
        )
        for case in cases
    )
    write_csv(Path(output_directory) / REVIEW_TABLE_NAME, REVIEW_TABLE_COLUMNS, rows)


def is_review_table(path: Path) -> bool:
    """Return whether `write_review` wrote the file."""
    return tuple(next(stream_table(path, "review table")).cells) == REVIEW_TABLE_COLUMNS


def read_review(output_directory: PathLike, case_list: PathLike) -> list[ReviewedCase]:
    """Return the cases of a finished review, most suspicious first, with the current decisions."""
    table = read_table(Path(output_directory) / REVIEW_TABLE_NAME, "review table")
    decisions = read_decisions(case_list)
    cases = [
        ReviewedCase(
            case_id,
            int(suspicion),
            tuple(flags.split()),
            tuple(filter(None, messages.split(_MESSAGE_SEPARATOR))),
            parse_decision(decision),
        )
        for case_id, suspicion, flags, decision, messages in zip(
            table.get_identifiers(),
            table.get_numbers("suspicion"),
            *map(table.get_text, ("flags", "decision", "messages")),
            strict=True,
        )
    ]
    return [replace(case, decision=decisions.get(case.case_id, case.decision)) for case in cases]
