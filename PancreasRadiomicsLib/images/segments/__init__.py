"""Segments, and the assignment of roles to them."""
