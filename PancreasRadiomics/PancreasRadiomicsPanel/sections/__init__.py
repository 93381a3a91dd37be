"""The sections of the panel. Each loads one .ui file and displays part of the session."""
