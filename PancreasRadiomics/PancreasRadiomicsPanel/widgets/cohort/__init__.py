"""Widgets of the Cohort section and of its training and validation steps."""
