"""Dialogs that the panel opens."""
