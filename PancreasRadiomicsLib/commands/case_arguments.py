"""The options that select a command's case or case list, and the output that such commands share."""

import argparse
import sys
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

from ..cohort.case_entry import FILE_COLUMNS, CaseEntry
from ..cohort.feature_writer import DEFAULT_CASE_ID
from ..cohort.summary import CohortSummary
from ..errors import InputError, make_unknown_name_error
from ..images.segments.assignment import parse_role
from ..images.segments.selection import Roles, SegmentKey, parse_segments
from ..modelling.scoring.input_checks import OVERRIDABLE_CODES
from ..notes import Note
from ..protocol.loading import list_bundled_protocols
from ..results import ProgressCallback
from ..roles import PHASES
from .case_options import add_case_option_arguments, get_case_options

if TYPE_CHECKING:
    from tqdm import tqdm

_SINGLE_CASE_OPTIONS = ("image", "segmentation", "second_reader", "series", "case_id")
_MAX_FAILURES_PRINTED = 20


def add_protocol_argument(parser: argparse.ArgumentParser) -> None:
    """Add the required option `--protocol`."""
    parser.add_argument(
        "--protocol",
        required=True,
        metavar="NAME_OR_FILE",
        help=f"{', '.join(list_bundled_protocols())}, a protocol file or a PyRadiomics parameter file",
    )


def add_allow_argument(parser: argparse.ArgumentParser) -> None:
    """Add `--allow`, which overrides the checks that withhold a score."""
    parser.add_argument(
        "--allow",
        action="extend",
        nargs="+",
        default=[],
        metavar="CHECK",
        help=f"score cases that fail these checks: {', '.join(OVERRIDABLE_CODES)}",
    )


def add_input_arguments(parser: argparse.ArgumentParser) -> None:
    """Add the options for one case and for a case list."""
    single_case = parser.add_argument_group("one case")
    for flag, metavar, description in (
        ("--image", "[PHASE=]CT", f"a file or DICOM directory; phases: {', '.join(PHASES)}"),
        ("--segmentation", "[PHASE=]SEG", "a label map, .seg.nrrd, RTSTRUCT or DICOM SEG"),
        ("--second-reader", "SEG", "other readers' segmentations, for stability"),
    ):
        single_case.add_argument(flag, action="extend", nargs="+", metavar=metavar, help=description)
    single_case.add_argument("--series", metavar="UID", help="the DICOM series to read, if there are several")
    single_case.add_argument(
        "--case-id", metavar="ID", help=f"its identifier in tables (default: {DEFAULT_CASE_ID})"
    )
    parser.add_argument_group("roles").add_argument(
        "--segment",
        action="extend",
        nargs="+",
        metavar="ROLE=NAME_OR_LABEL",
        help="assign a segment to a role, as in lesion=Cyst or pancreas=4; repeat a role to join segments; "
        "duct=none states that the duct was looked for and is not visible",
    )
    add_case_option_arguments(parser)
    case_list = parser.add_argument_group("a list of cases")
    case_list.add_argument("--cases", metavar="TABLE", help="a case list, CSV or xlsx")
    case_list.add_argument("--jobs", type=int, metavar="N", help="the number of cores to use (default: all)")
    case_list.add_argument("--scheduler", metavar="ADDRESS", help="run the cases on this Dask cluster")


def parse_role_arguments(arguments: argparse.Namespace) -> Roles:
    """Parse the `--segment` options."""
    selections: dict[str, list[SegmentKey | None]] = {}
    for argument in arguments.segment or ():
        role, _, text = argument.partition("=")
        if not text.strip():
            raise InputError(
                f"--segment {argument} lacks a role or a segment",
                code="invalid_value",
                remedy="write it like pancreas=4",
                parameter="roles",
                value=argument,
            )
        segments = parse_segments(text)
        role_segments = selections.setdefault(parse_role(role), [])
        if role_segments and (segments is None) != (role_segments == [None]):
            raise InputError(
                f"--segment gives the {parse_role(role)} both a segment and 'none'",
                code="invalid_value",
                remedy="keep one of them",
                parameter="roles",
            )
        role_segments.extend(segments if isinstance(segments, list) else [segments])
    return {
        role: segments if len(set(segments)) > 1 else segments[0] for role, segments in selections.items()
    }


def parse_single_case(arguments: argparse.Namespace) -> CaseEntry:
    """Return the case that the options describe."""
    if not arguments.segmentation:
        raise InputError(
            "There is no segmentation",
            code="missing_input",
            remedy="give --image and --segmentation, or a list with --cases",
            parameter="segmentation",
        )
    if arguments.scheduler:
        raise InputError(
            "--scheduler runs a case list",
            code="invalid_value",
            remedy="give --cases, or omit it",
            parameter="scheduler",
        )
    files = _parse_phase_paths("image", arguments.image or ()) | _parse_phase_paths(
        "segmentation", arguments.segmentation
    )
    for reader_number, path in enumerate(arguments.second_reader or (), 2):
        column = f"segmentation_reader{reader_number}"
        if column not in FILE_COLUMNS:
            raise InputError(
                f"--second-reader has more than {reader_number - 2} files",
                code="limit_exceeded",
                remedy="give fewer",
            )
        files[column] = Path(path).expanduser()
    return CaseEntry(
        arguments.case_id or DEFAULT_CASE_ID,
        files,
        parse_role_arguments(arguments),
        series=arguments.series,
        options=get_case_options(arguments),
    )


def check_case_list_arguments(arguments: argparse.Namespace) -> None:
    """Raise `InputError` if an option for one case is combined with `--cases`."""
    for name in _SINGLE_CASE_OPTIONS:
        if getattr(arguments, name):
            raise InputError(
                f"--{name.replace('_', '-')} is for one case",
                code="invalid_value",
                remedy="omit it, or omit --cases",
                parameter=name,
            )


def run_cohort(
    workflow: Callable[..., CohortSummary], arguments: argparse.Namespace, *option_names: str
) -> tuple[CohortSummary, int]:
    """Run `workflow` on the case list and print its outcome. Return its summary and the exit status.

    `option_names` are the command's own options, which are passed as keywords.
    """
    check_case_list_arguments(arguments)
    options = {
        name: getattr(arguments, name) for name in ("protocol", "out", "jobs", "scheduler", *option_names)
    }
    with show_progress_bar("case") as progress:
        summary = workflow(
            arguments.cases,
            roles=parse_role_arguments(arguments),
            progress=progress,
            **options,
            **get_case_options(arguments),
        )
    status = report_failures(summary.failed)
    print(summary)
    return summary, status


def _parse_phase_paths(option: str, values: Iterable[str]) -> dict[str, Path]:
    """Parse [PHASE=]PATH values into the columns of a case list."""
    files: dict[str, Path] = {}
    for value in values:
        phase, separator, path = value.partition("=")
        if separator and phase.replace("-", "").isalpha() and not Path(value).exists():
            column = f"{option}_{phase.casefold().replace('-', '')}"
        else:
            column = option
            path = value
        if column not in FILE_COLUMNS:
            raise make_unknown_name_error("phase", phase, PHASES, option)
        if column in files:
            raise InputError(
                f"--{option} is given twice for one phase",
                code="invalid_value",
                remedy=f"name each phase, as in venous={path}",
                parameter=option,
            )
        files[column] = Path(path).expanduser()
    return files


@contextmanager
def show_progress_bar(unit: str, *, in_logs: bool = True) -> Iterator[ProgressCallback]:
    """Yield a callback that draws a progress bar on a terminal, and with `in_logs` prints lines elsewhere."""
    bar: tqdm | None = None

    def update_bar(done: int, total: int, _description: str) -> None:
        nonlocal bar
        is_terminal = sys.stderr.isatty()
        if bar is None and (in_logs or is_terminal):
            from tqdm import tqdm as create_bar

            bar = create_bar(
                total=total,
                initial=done,
                unit=unit,
                file=sys.stderr,
                mininterval=0.1 if is_terminal else 30.0,
                maxinterval=60,
                miniters=0,
                smoothing=0,
            )
        if bar is not None:
            bar.update(done - bar.n)

    try:
        yield update_bar
    finally:
        if bar is not None:
            bar.close()


def print_notes(notes: Iterable[Note]) -> None:
    """Print the distinct warnings among `notes`."""
    for message in dict.fromkeys(note.message for note in notes if note.level == "warning"):
        print(f"Note: {message}", file=sys.stderr)


def report_failures(failed: Mapping[str, str], unit: str = "case") -> int:
    """Print the error message of each failed case or other `unit`, and return the exit status."""
    for case_id in list(failed)[:_MAX_FAILURES_PRINTED]:
        print(f"{unit.capitalize()} {case_id}: {failed[case_id]}", file=sys.stderr)
    if (unlisted_count := len(failed) - _MAX_FAILURES_PRINTED) > 0:
        print(f"{unlisted_count} more {unit}s failed; the results list them.", file=sys.stderr)
    return 1 if failed else 0
