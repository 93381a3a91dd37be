"""Findings of one guideline that decide a finding of another."""

from collections.abc import Mapping

from .card import is_missing_value, normalize_category

#: Pairs of (stronger, weaker): the first finding cannot be present without the second.
_IMPLICATIONS = (("positive_cytology", "suspicious_cytology"), ("growth_5mm_per_year", "rapid_growth"))
RELATED_FINDINGS = tuple(name for pair in _IMPLICATIONS for name in pair)


def infer_findings(cells: Mapping[str, object]) -> dict[str, str]:
    """Return the findings that are missing from `cells`, and that follow from others in it."""
    inferred = {}
    for stronger, weaker in _IMPLICATIONS:
        for source, target, value in ((stronger, weaker, "yes"), (weaker, stronger, "no")):
            if is_missing_value(cells.get(target)) and normalize_category(cells.get(source)) == value:
                inferred[target] = value
    return inferred
