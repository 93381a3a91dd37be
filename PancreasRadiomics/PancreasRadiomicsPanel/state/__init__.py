"""The panel's state: its settings, the selected nodes and the cached results."""
