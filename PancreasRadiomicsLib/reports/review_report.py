"""The contact sheet of mask review."""

import re
from collections import Counter
from collections.abc import Callable, Sequence
from itertools import batched
from pathlib import Path
from typing import NamedTuple

from ..cohort.review import ReviewedCase
from ..files import write_text
from .page import render_page
from .review_thumbnail import FIELD_OF_VIEW_MM, ROLE_COLOURS, VIEW_PIXELS

REPORT_NAME = "report.html"
#: A page of this many cases is about 5 MB.
CASES_PER_PAGE = 200
_FURTHER_PAGE = re.compile(r"review-page-\d+\.html")


class CasePreview(NamedTuple):
    """What the sheet shows of a case besides its findings. Both are "" for a case that could not be read."""

    thumbnail: str = ""
    sizes: str = ""


def write_review_report(
    output_directory: Path, cases: Sequence[ReviewedCase], get_preview: Callable[[str], CasePreview]
) -> Path:
    """Write the sheet, with the previews of one page in memory at a time, and return its first page."""
    pages = list(batched(cases, CASES_PER_PAGE))
    page_names = [REPORT_NAME, *(f"review-page-{number}.html" for number in range(2, len(pages) + 1))]
    totals = {
        "case_count": len(cases),
        "flagged_count": sum(bool(case.flags) for case in cases),
        "decision_counts": Counter(case.decision for case in cases),
        "flag_counts": Counter(flag for case in cases for flag in case.flags).most_common(),
    }
    for index, (name, page_cases) in enumerate(zip(page_names, pages, strict=True)):
        text = render_page(
            "review.html",
            title="Mask review",
            rows=[(case, get_preview(case.case_id)) for case in page_cases],
            first_rank=index * CASES_PER_PAGE + 1,
            page_names=page_names,
            page_name=name,
            role_colours={role: colour for role, colour in ROLE_COLOURS.items() if role != "roi"},
            view_pixels=VIEW_PIXELS,
            field_of_view_mm=FIELD_OF_VIEW_MM,
            totals=totals,
        )
        write_text(output_directory / name, text)
    for path in output_directory.iterdir():
        if _FURTHER_PAGE.fullmatch(path.name) and path.name not in page_names:
            path.unlink()
    return output_directory / REPORT_NAME
