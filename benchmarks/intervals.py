"""The simulated coverage of every default 95% confidence interval, at the sizes of the papers' cohorts.

    python -m benchmarks.intervals [--cohorts N]

Scores are normal in each class and perfectly calibrated, and the class of each patient is random.
"""

import argparse

from Testing.support.interval_coverage import simulate_coverage

from .timing import print_table

#: The patients, the prevalence, the AUC and the largest number of scans of one patient.
SCENARIOS = (
    (33, 7 / 33, 0.88, 1),
    (96, 45 / 96, 0.95, 1),
    (103, 27 / 103, 0.8, 1),
    (103, 27 / 103, 0.8, 3),
    (266, 85 / 266, 0.91, 1),
)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--cohorts", type=int, default=1000, metavar="N")
    cohort_count = parser.parse_args().cohorts
    results = {
        f"{patient_count} patients, AUC {auc}"
        + (f", up to {scan_count} scans" if scan_count > 1 else ""): simulate_coverage(
            patient_count, prevalence, auc, cohort_count, scan_count, seed=1
        )
        for patient_count, prevalence, auc, scan_count in SCENARIOS
    }
    measures = next(iter(results.values()))
    rows = [(measure, *(f"{coverage[measure]:.1%}" for coverage in results.values())) for measure in measures]
    print_table(("Measure", *results), rows)


if __name__ == "__main__":
    main()
