"""Feature extraction for one case or a cohort, from files to tables."""
