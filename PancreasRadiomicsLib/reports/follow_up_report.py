"""The follow-up report of a cohort, and the section on one patient that the case report embeds too."""

import heapq
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import replace

from markupsafe import Markup

from ..longitudinal.result import FollowUp
from ..longitudinal.thumbnails import FIELD_OF_VIEW_MM
from .follow_up_figures import plot_growth
from .page import embed_figure, render_page

#: Images and plots are shown for this many patients, in order of priority. The table lists every patient.
MAX_DETAILED_PATIENTS = 12


def render_growth_section(follow_up: FollowUp) -> Markup:
    """Return one patient's growth table, size plot and visits side by side, as an HTML fragment."""
    figure = embed_figure(plot_growth(follow_up), "Size against time") if len(follow_up.visits) > 1 else None
    return Markup(
        render_page(
            "growth_section.html",
            title="Growth",
            follow_up=follow_up,
            figure=figure,
            field_of_view_mm=FIELD_OF_VIEW_MM,
        )
    )


def render_follow_up_report(
    follow_ups: Iterable[FollowUp], failed: Mapping[str, str], excluded_count: int
) -> str:
    """Return the report's HTML. `follow_ups` is consumed once, and only the shown thumbnails are retained."""
    patients = []
    detailed: list[tuple[tuple[bool, bool, float], int, FollowUp]] = []
    for index, follow_up in enumerate(follow_ups):
        patients.append(_drop_thumbnails(follow_up))
        heapq.heappush(detailed, (_get_priority(follow_up), -index, follow_up))
        if len(detailed) > MAX_DETAILED_PATIENTS:
            heapq.heappop(detailed)
    lesions = [lesion for patient in patients for lesion in patient.lesions]
    return render_page(
        "follow_up.html",
        title="Follow-up",
        patients=sorted(patients, key=_get_priority, reverse=True),
        sections=[
            (patient.patient_id, render_growth_section(patient))
            for *_, patient in sorted(detailed, reverse=True)
        ],
        lesion_count=len(lesions),
        grown_count=sum(lesion.has_grown for lesion in lesions),
        status_counts=Counter(lesion.status for lesion in lesions),
        duct_increase_count=sum(
            bool(patient.duct and patient.duct.trend == "increase") for patient in patients
        ),
        flagged_count=sum(any(note.level == "warning" for note in patient.notes) for patient in patients),
        failed=failed,
        excluded_count=excluded_count,
    )


def _get_priority(follow_up: FollowUp) -> tuple[bool, bool, float]:
    """Rank growth beyond the noise first, then changes in the set of lesions, then the growth rate."""
    has_grown = any(lesion.has_grown for lesion in follow_up.lesions)
    has_wider_duct = follow_up.duct is not None and follow_up.duct.trend == "increase"
    has_changed = any(lesion.status not in ("matched", "single visit") for lesion in follow_up.lesions)
    change = follow_up.fastest_change
    return has_grown or has_wider_duct, has_changed and not has_grown, change.mm_per_year if change else 0.0


def _drop_thumbnails(follow_up: FollowUp) -> FollowUp:
    lesions = (
        replace(
            lesion,
            observations=tuple(replace(observation, thumbnail="") for observation in lesion.observations),
        )
        for lesion in follow_up.lesions
    )
    return replace(follow_up, lesions=tuple(lesions))
