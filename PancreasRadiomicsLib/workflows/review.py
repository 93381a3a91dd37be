"""Check the masks of every case in a list, and write a contact sheet."""

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from ..cohort.case_entry import CaseEntry
from ..cohort.case_list import CasesLike, resolve_cases
from ..cohort.review import (
    REVIEW_TABLE_NAME,
    ReviewedCase,
    ReviewSummary,
    is_review_table,
    record_decisions,
    write_review,
)
from ..cohort.runner import CohortRun, run_cases
from ..errors import InputError, Parameter, make_unknown_name_error
from ..files import PathLike, check_output_directory, check_output_path
from ..images.case import Case, CasePhase
from ..images.phases import select_reference_phase
from ..images.quality.checks import check_region
from ..images.regions import build_region_mask
from ..images.segments.selection import Roles
from ..io.cases.options import CaseOptions
from ..notes import MASK_REVIEW_CODES, Note
from ..protocol.loading import ProtocolLike, load_protocol
from ..protocol.settings import FeatureSet, Protocol
from ..reports.review_report import REPORT_NAME, CasePreview, write_review_report
from ..results import ProgressCallback

_DEFAULT_REGIONS = ("gland", "lesion")
#: A case that cannot be read comes before any that can.
_ERROR_SUSPICION = 100
#: The median of PANORAMA. Among equally suspicious cases, the gland farthest from it comes first.
_TYPICAL_GLAND_ML = 75.0


def review(
    cases: CasesLike,
    out: PathLike = "review",
    protocol: ProtocolLike | None = None,
    *,
    roles: Roles | None = None,
    accept: Iterable[str] = (),
    reject: Iterable[str] = (),
    jobs: int | None = None,
    scheduler: str | None = None,
    overwrite: bool = False,
    progress: ProgressCallback | None = None,
    **case_options: Unpack[CaseOptions],
) -> ReviewSummary:
    """Check every case's masks for plausibility, and write a contact sheet with the most suspicious first.

    Parameters
    ----------
    cases : path or pandas.DataFrame
        A case list. Cases without an image get the checks that need only the masks.
    out : path
        The directory for `report.html` and `review.csv`. Running again checks only the cases that changed.
    protocol : str, path or Protocol, optional
        Check the regions and phases that this protocol measures. By default, the gland and the lesion.
    roles : mapping, optional
        For each role, a segment's name or label, or None if it is not visible. A row's own cells come first.
    accept, reject : iterable of str
        Case IDs whose decision is stored next to the case list. Later runs exclude the rejected cases.
    jobs : int, optional
        The number of cores to use; by default, all.
    scheduler : str, optional
        The address of a Dask scheduler to run the cases on.
    overwrite : bool
        Whether to replace files in `out` that are not from a review.
    progress : callable, optional
        Called with the number of finished cases, their total and a case ID.
    **case_options
        `label_convention`, `label_channel`, `mask_alignment` and `same_study`, as for `extract`.

    Returns
    -------
    ReviewSummary
        Its `cases` have the flags, messages and decision of each case, most suspicious first.

    Raises
    ------
    InputError
        If the list cannot be read, a decision names an unknown case, or `out` contains other results.

    Examples
    --------
    >>> summary = pr.review("three-cases.csv", "review", jobs=1)
    >>> len(summary.cases), summary.report.name
    (3, 'report.html')
    """
    check_output_directory(out)
    output_directory = Path(out)
    table_path = output_directory / REVIEW_TABLE_NAME
    study_protocol = None if protocol is None else load_protocol(protocol)
    entries = resolve_cases(
        cases, _make_review_protocol(study_protocol, None), roles, table_path, **case_options
    )
    check_output_path(table_path, overwrite=overwrite, is_same_job=is_review_table)
    # The table is written first, so a report without one is from another kind of job.
    check_output_path(
        output_directory / REPORT_NAME, overwrite=overwrite, is_same_job=lambda _: table_path.exists()
    )
    decisions = {entry.case_id: entry.review for entry in entries}
    decisions |= _store_decisions(cases, list(decisions), accept, reject)
    run = run_cases(
        [replace(entry, review="") for entry in entries],
        partial(review_entry, study_protocol=study_protocol),
        signature=["review", study_protocol and study_protocol.to_dict()],
        out=table_path,
        jobs=jobs,
        scheduler=scheduler,
        progress=progress,
    )
    reviewed_cases = _rank_cases(run, decisions)
    write_review(output_directory, reviewed_cases)
    report = write_review_report(output_directory, reviewed_cases, partial(_read_preview, run))
    return ReviewSummary(report, tuple(reviewed_cases), run.failed)


def _store_decisions(
    cases: CasesLike, case_ids: Sequence[str], accept: Iterable[str], reject: Iterable[str]
) -> dict[str, str]:
    decisions: dict[str, str] = {}
    for parameter, selected_ids in (("accept", accept), ("reject", reject)):
        for case_id in [selected_ids] if isinstance(selected_ids, str) else selected_ids:
            if case_id not in case_ids:
                raise make_unknown_name_error("case", case_id, case_ids[:1000], parameter)
            if decisions.setdefault(case_id, f"{parameter}ed") != f"{parameter}ed":
                raise InputError(
                    f"The case {case_id} is both accepted and rejected",
                    code="invalid_value",
                    remedy=("remove it from ", Parameter("accept"), " or from ", Parameter("reject")),
                    parameter=parameter,
                    value=case_id,
                )
    if isinstance(cases, str | os.PathLike):
        record_decisions(cases, decisions)
    elif decisions:
        raise InputError(
            "Decisions are stored next to the case list, which is not a file",
            code="invalid_value",
            remedy="put accepted or rejected in its column mask_review",
            parameter="cases",
        )
    return decisions


def _rank_cases(run: CohortRun, decisions: Mapping[str, str]) -> list[ReviewedCase]:
    ranked = []
    for entry, result in run.iter_results():
        if result is None:
            error = run.errors[entry.case_id]
            case = ReviewedCase(entry.case_id, _ERROR_SUSPICION, (error.code,), (str(error),))
            deviation = 0.0
        else:
            notes = [Note.from_dict(note) for note in result["notes"]]
            flags = tuple(dict.fromkeys(note.code for note in notes))
            messages = tuple(dict.fromkeys(note.message for note in notes))
            case = ReviewedCase(
                entry.case_id, sum(MASK_REVIEW_CODES[flag] for flag in flags), flags, messages
            )
            deviation = abs(math.log(result["gland_ml"] / _TYPICAL_GLAND_ML)) if result["gland_ml"] else 0.0
        ranked.append((case.suspicion, deviation, replace(case, decision=decisions[entry.case_id])))
    return [case for *_, case in sorted(ranked, key=lambda item: item[:2], reverse=True)]


def _read_preview(run: CohortRun, case_id: str) -> CasePreview:
    result = run.read_result(case_id)
    return CasePreview() if result is None else CasePreview(result["thumbnail"], result["sizes"])


def _make_review_protocol(protocol: Protocol | None, image_phases: tuple[str, ...] | None) -> Protocol:
    """Return a protocol that loads what `protocol` measures, with no CT if `image_phases` is None."""
    classes: dict[str, tuple[str, ...]] = {"size": ()} if image_phases is None else {"firstorder": ("Mean",)}
    if protocol is None:
        return Protocol((FeatureSet(_DEFAULT_REGIONS, classes),), name="review", phases=image_phases or ())
    phases = protocol.phases if protocol.requires_image else (image_phases or ())[-1:]
    return replace(
        protocol, features=(FeatureSet(protocol.regions, classes),), phases=phases, perturbations=()
    )


def review_entry(entry: CaseEntry, study_protocol: Protocol | None) -> dict[str, Any]:
    """Check and draw one case, in a worker."""
    from ..images.assembly import assemble_case
    from ..io.cases.loading import open_case_sources
    from ..io.cases.reading import read_case_inputs, run_steps
    from ..reports.review_thumbnail import draw_thumbnail

    image_phases = None
    if entry.image is not None:
        image_phases = tuple(filter(None, entry.image)) if isinstance(entry.image, dict) else ()
    protocol = _make_review_protocol(study_protocol, image_phases)
    sources = open_case_sources(protocol=protocol, **entry.to_arguments())
    # The thumbnail shows the surroundings too, where the part of the gland that a mask misses would be.
    inputs = run_steps(read_case_inputs(sources, protocol, entry.roles, crop=False, **entry.options))
    case = assemble_case(inputs)
    key = select_reference_phase(next(iter(inputs.masks)), case.phases)
    phase = (case.unselected_case or case).phases[key]
    image = inputs.images.get(key) or next(iter(inputs.images.values()), None)
    notes = [
        note
        for note in _collect_notes(case, protocol)
        if note.level == "warning" and note.code in MASK_REVIEW_CODES
    ]
    gland_ml = _measure_volume_ml(phase, "gland")
    sizes = [f"gland {gland_ml:.3g} mL"] if gland_ml else []
    sizes += [f"lesion {lesion.volume_ml:.3g} mL {lesion.location}".strip() for lesion in case.lesions[:5]]
    return {
        "notes": [note.to_dict() for note in notes],
        "gland_ml": gland_ml,
        "sizes": ", ".join(sizes),
        "thumbnail": draw_thumbnail(phase, image.patch if image else None),
    }


def _collect_notes(case: Case, protocol: Protocol) -> list[Note]:
    notes = list(case.notes)
    for key, phase in case.phases.items():
        for region in protocol.regions:
            if (mask := build_region_mask(region, phase.masks, phase.grid)) is not None:
                notes += check_region(phase, region, mask, protocol, key)
    return notes


def _measure_volume_ml(phase: CasePhase, region: str) -> float:
    mask = build_region_mask(region, phase.masks, phase.grid)
    return (
        0.0 if mask is None else int(np.count_nonzero(mask.array)) * math.prod(phase.grid.spacing_mm) / 1000
    )
