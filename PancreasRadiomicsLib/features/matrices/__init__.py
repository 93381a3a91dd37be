"""Discretisation into grey levels, and the counting of texture matrices."""
