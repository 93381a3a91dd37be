"""Scores, guideline comparisons and case reports, from files or feature tables."""
