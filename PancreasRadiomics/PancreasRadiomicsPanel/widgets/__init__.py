"""Widgets and Qt helpers shared by the sections and the Segment Editor effects."""
