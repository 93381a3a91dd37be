"""Every default interval holds the true value about as often as it claims. The benchmark runs more."""

import pytest

from support.interval_coverage import simulate_coverage


@pytest.mark.slow
@pytest.mark.parametrize(
    ("patient_count", "prevalence", "auc", "max_scan_count"),
    [(33, 7 / 33, 0.88, 1), (103, 27 / 103, 0.8, 3)],
    ids=["ipmn-multimodal", "ipmn-risk with repeat scans"],
)
def test_default_intervals_cover_at_the_papers_sizes(patient_count, prevalence, auc, max_scan_count):
    # With 500 cohorts, the standard error of a coverage of 95% is 1%.
    coverage = simulate_coverage(patient_count, prevalence, auc, 500, max_scan_count)
    assert len(coverage) == 11
    assert {name: value for name, value in coverage.items() if not 0.92 <= value <= 0.995} == {}
